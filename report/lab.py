"""These are the lab's plots. Each function returns a figure, and none needs a display."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from evogrove.engine.lab.comparison import Agreement, Comparison, Estimate, estimate, utility_grid
from evogrove.engine.lab.trace import Trace


def best_scores(comparison: Comparison) -> Figure:
    """Plot each policy's mean best score by step (CCTS Figure 4)."""
    figure, [axes] = _panels(1, 7)
    for index, (policy, traces) in enumerate(comparison.traces.items()):
        _by_step(axes, comparison.curve(policy), index, f"{policy} ({len(traces)})")
    axes.set(title="Best score so far, with 95% intervals", xlabel="step", ylabel="mean best score")
    axes.legend(title="policy (runs)")
    return figure


def final_scores(comparison: Comparison) -> Figure:
    """Plot the distribution of each policy's final best scores (CCTS Figure 5)."""
    figure, [axes] = _panels(1, 7)
    for index, policy in enumerate(comparison.traces):
        finals = comparison.best(policy)[:, -1]
        finals = finals[~np.isnan(finals)]
        if len(np.unique(finals)) > 2:
            violin = axes.violinplot(finals, [index], showextrema=False)
            for body in np.ravel(np.array(violin["bodies"], object)):
                body.set(facecolor=f"C{index}", alpha=0.3)
        spread = np.random.default_rng(0).uniform(-0.08, 0.08, len(finals))
        axes.scatter(index + spread, finals, s=8, color=f"C{index}", alpha=0.6)
        axes.errorbar(index, *comparison.final(policy), color="black", marker="o", capsize=5)
    labels = [policy.replace(" ", "\n") for policy in comparison.traces]
    axes.set_xticks(range(len(labels)), labels)
    axes.set(
        title=f"Best score after {comparison.steps} steps, with the mean and its 95% interval",
        ylabel="best score",
    )
    return figure


def concept_growth(comparison: Comparison) -> Figure:
    """Plot the concepts discovered, and those in the new program, by step (CCTS Figure 14)."""
    figure, panels = _panels(2)
    for index, policy in enumerate(comparison.traces):
        for axes, counts in zip(panels, comparison.growth(policy), strict=True):
            _by_step(axes, counts, index, policy)
    for axes, title in zip(panels, ("Discovered so far", "In the new program"), strict=True):
        axes.set(title=title, xlabel="step", ylabel="concepts", ylim=(0, None))
    panels[0].legend()
    return figure


def teacher_student(agreements: Mapping[str, Agreement]) -> Figure:
    """Plot learned utilities against true log odds (CCTS Figure 6, right) and true utilities."""
    figure, panels = _panels(len(agreements), 4, rows=2)
    for index, (policy, found) in enumerate(agreements.items()):
        teachers = {"teacher's log odds (Eq. 35)": found.log_odds, "true utility": found.utility}
        for axes, (label, teacher) in zip(
            panels[index :: len(agreements)], teachers.items(), strict=True
        ):
            axes.scatter(teacher, found.student, s=6, alpha=0.35, color=f"C{index}", linewidths=0)
            title = f"{policy}: r = {found.correlation(teacher):.2f}"
            axes.set(title=title, xlabel=label, ylabel="student's utility")
    return figure


def utility_heat_map(groups: Mapping[str, Sequence[Trace]]) -> Figure:
    """Plot utility by concept and run (CCTS Figure 11). Runs must share a task or a teacher."""
    figure, panels = _panels(len(groups), 6, height=7)
    colours = colormaps["RdBu_r"].with_extremes(bad="0.75")
    for axes, (policy, traces) in zip(panels, groups.items(), strict=True):
        paths, grid = utility_grid(traces)
        axes.grid(False)
        axes.set(title=policy, xlabel="runs, best first (grey: never met)", xticks=[])
        labels = [path if len(path) <= 36 else f"…{path[-35:]}" for path in paths]
        axes.set_yticks(range(len(paths)), labels, fontsize=8, parse_math=False)
        if paths:
            reach = np.nanmax(np.abs(grid)) or 1
            image = axes.imshow(grid, cmap=colours, vmin=-reach, vmax=reach, aspect="auto")
            figure.colorbar(image, label="utility")
    return figure


def exploit_sweep(
    finals: Mapping[str, np.ndarray], branchings: Sequence[float], shares: Sequence[float]
) -> Figure:
    """Plot final scores, each of shape (branchings, shares, seeds), as in CCTS Figure 8."""
    figure, panels = _panels(len(finals), 4.5)
    for axes, (policy, scores) in zip(panels, finals.items(), strict=True):
        for index, branching in enumerate(branchings):
            _band(axes, np.array(shares), estimate(scores[index].T), index, f"{branching:g}")
        axes.set(title=policy, xlabel="p_exploit", ylabel="mean final best score")
    for axes in panels[1:]:
        axes.sharey(panels[0])
    panels[0].autoscale()
    panels[0].legend(title="branching ratio", ncols=len(branchings))
    return figure


def exploit_shares(comparison: Comparison) -> Figure:
    """Plot the final scores of real runs against their `p_exploit` (CCTS Figure 15)."""
    figure, [axes] = _panels(1, 7)
    for policy, traces in comparison.traces.items():
        final = comparison.final(policy)
        axes.errorbar(traces[0].p_exploit, *final, marker="o", capsize=5, label=policy)
    axes.set(
        title=f"Mean best score after {comparison.steps} steps, with 95% intervals",
        xlabel="p_exploit",
        ylabel="best score",
    )
    axes.legend()
    return figure


def _panels(
    columns: int, width: float = 5, rows: int = 1, height: float = 4.2
) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width * columns, height * rows), dpi=120, layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False).flat)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    return figure, panels


def _by_step(axes: Axes, values: Estimate, colour: int, label: str) -> None:
    _band(axes, np.arange(1, len(values.mean) + 1), values, colour, label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _band(axes: Axes, x: np.ndarray, values: Estimate, colour: int, label: str) -> None:
    mean, margin = values
    axes.plot(x, mean, color=f"C{colour}", label=label, marker="o" if len(x) < 10 else "")
    axes.fill_between(x, mean - margin, mean + margin, color=f"C{colour}", alpha=0.15, linewidth=0)
