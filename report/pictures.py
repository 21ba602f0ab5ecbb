"""This module draws PNG pictures of a run, for a chat."""

import threading
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO

import anyio
import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from evogrove.engine.errors import UserError
from evogrove.engine.forest.graph.island_state import IslandState
from evogrove.engine.runs.run import Run
from evogrove.engine.sandbox import Sandbox
from evogrove.report.charts.figures import score_view
from evogrove.report.charts.model import formula, ranked_features
from evogrove.report.drawing import draw_best
from evogrove.report.journal import shorten
from evogrove.report.kinds import view_of
from evogrove.report.outline import Branch, Outline, outline
from evogrove.report.palette import PALETTES, matplotlib_style

_CONCEPTS = 40
_FEATURES = 12
_COLOURS = PALETTES["light"]
_STYLED = threading.Lock()  # matplotlib's style is global


async def progress_picture(run: Run) -> bytes:
    scores = await run.store.scores(run.id)
    return await _png(partial(_progress, run, scores), 4.2)


async def concepts_picture(run: Run) -> bytes:
    tree = outline(run.guide, _CONCEPTS)
    if not tree.roots:
        raise UserError("The tree is empty. It grows from the `concepts` of each submission.")
    return await _png(partial(_concepts, tree, len(run.guide.tree)), 1.2 + 0.24 * tree.shown)


async def best_picture(run: Run, sandbox: Sandbox) -> bytes:
    if (state := await view_of(run).best_graph()) is None:
        [png] = await draw_best(run, sandbox, ["light"])
        return png
    rows = min(len(state.diagnostics.features), _FEATURES)
    return await _png(partial(_outputs, state), 1.2 + 0.4 * rows)


async def _png(paint: Callable[[Axes], None], height: float) -> bytes:
    def render() -> bytes:
        with _STYLED, matplotlib.rc_context(matplotlib_style("light")):  # type: ignore[arg-type]
            figure = Figure(figsize=(8, height), dpi=120, layout="constrained")
            axes = figure.subplots()
            axes.spines[["top", "right"]].set_visible(False)
            paint(axes)
            png = BytesIO()
            figure.savefig(png, format="png")
        return png.getvalue()

    return await anyio.to_thread.run_sync(render)


def _progress(run: Run, history: list[tuple[float | None, bool]], axes: Axes) -> None:
    setup, known = run.record.setup, run.search.best_known
    scores = np.array([score for score, _ in history], float)
    bests = np.fmax.accumulate(np.where([kept for _, kept in history], scores, np.nan))
    if setup.minimise:
        scores, bests = -scores, -bests
    steps, size = np.arange(len(scores)), 5 if len(scores) < 300 else 2
    axes.plot(steps, scores, "o", color=_COLOURS["blue"], alpha=0.45, ms=size, mew=0, label="tried")
    axes.step(steps, bests, where="post", color=_COLOURS["accent"], lw=2, label="best so far")
    needed = bests[np.isfinite(bests)].tolist()
    if known is not None:
        axes.axhline(known, color=_COLOURS["amber"], ls="--", label="best known")
        needed.append(known)
    view, hidden = score_view(scores[np.isfinite(scores)].tolist(), needed)
    if hidden:
        axes.set_ylim(*view)
    better = "lower" if setup.minimise else "higher"
    axes.set(xlabel="step", ylabel=f"{setup.metric} ({better} is better)")
    axes.set_title(run.id, loc="left")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(axis="y")
    axes.legend(ncols=3, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, fontsize=9)


def _concepts(tree: Outline, total: int, axes: Axes) -> None:
    shades = LinearSegmentedColormap.from_list(
        "", [_COLOURS[c] for c in ("red", "faint", "accent")]
    )

    def walk(branches: list[Branch], depth: int) -> Iterator[tuple[Branch, int]]:
        for branch in branches:
            yield branch, depth
            yield from walk(branch.children, depth + 1)

    rows = list(walk(tree.roots, 0))
    for place, (branch, _) in enumerate(rows):
        row = branch.row
        colour = shades(0.5 + np.sign(row.utility) * branch.strength / 2)
        axes.barh(place, row.utility, xerr=row.uncertainty, color=colour, ecolor=_COLOURS["muted"])
    names = [f"{'  ' * depth}{shorten(b.name, 30)} ({b.row.count})" for b, depth in rows]
    width = max(map(len, names))
    axes.set_yticks(range(len(rows)), [name.ljust(width) for name in names], family="monospace")
    axes.tick_params(axis="y", length=0, labelsize=9, labelcolor=_COLOURS["text"])
    axes.axvline(0, color=_COLOURS["faint"], lw=1)
    axes.set(xlabel="utility ± one standard deviation", ylim=(len(rows) - 0.4, -0.6))
    axes.set_title(f"{len(rows)} of {total:,} concepts (uses)", loc="left")


def _outputs(state: IslandState, axes: Axes) -> None:
    features = ranked_features(state)
    top = features[:_FEATURES]
    for place, row in enumerate(top):
        axes.barh(place, row.importance, height=0.3, color=_COLOURS["accent"])
        body = shorten(formula(state, row.id), 95)
        axes.text(0, place - 0.22, f" {body}", family="monospace", fontsize=8, in_layout=False)
    axes.set_yticks(range(len(top)), [row.id for row in top])
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel="importance", ylim=(len(top) - 0.5, -0.8))
    axes.set_title(f"The top {len(top)} of the best graph's {len(features)} outputs", loc="left")
