"""These charts show the course of a forest run (EvoForest Figures 2 to 4)."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from evogrove.report.charts.figures import (
    Chart,
    axes,
    bars,
    binned,
    clickable,
    dots,
    line,
    stairs,
    time_per_step,
)
from evogrove.report.journal import Journal, JournalStep, Shape
from evogrove.report.palette import ISLAND_COLOURS

_STATUS_COLOURS = {"accepted": "accent", "salvaged": "blue", "rejected": "faint", "failed": "red"}
_STRETCH = 5  # the fewest steps that a rate or a spread is taken over


def island_charts(journal: Journal) -> dict[str, Chart]:
    steps = journal.steps[1:]
    if not steps:
        return {}
    return {
        "islands": _scores_by_island(journal),
        "complexity": _complexity(journal),
        "score-complexity": _score_against_complexity(journal),
        "changes": _changes(steps),
        "acceptance": _acceptance(steps),
        "configurations": _configurations(steps),
        "time": time_per_step(steps),
        **({"discoveries": _discoveries(journal)} if journal.run.record.islands > 1 else {}),
        **_score_statistics(journal),
    }


def _shaped(steps: Sequence[JournalStep]) -> list[tuple[JournalStep, Shape]]:
    return [(step, step.shape) for step in steps if step.shape]


def _colour(island: int) -> str:
    return ISLAND_COLOURS[island % len(ISLAND_COLOURS)]


def _scores_by_island(journal: Journal) -> Chart:
    record, shaped, traces = journal.run.record, _shaped(journal.steps), []
    for island in range(record.islands):
        own = [(step, shape) for step, shape in shaped if step.island == island or not step.index]
        at, scores = [step.index for step, _ in own], [shape.score for _, shape in own]
        trace = stairs(f"island {island}", at, scores, _colour(island), len(journal.steps) - 1)
        traces.append(trace | {"showlegend": 1 < record.islands <= len(ISLAND_COLOURS)})
    caption = "The graph that each island holds, its own or a migrant."
    return Chart("Score by island", caption, traces, axes("step", record.setup.metric))


def _complexity(journal: Journal) -> Chart:
    records, end = _shaped(journal.milestones()), len(journal.steps) - 1
    at = [step.index for step, _ in records]
    traces = [
        stairs(name, at, [getattr(shape, name) for _, shape in records], colour, end)
        for name, colour in (("alternatives", "accent"), ("outputs", "blue"), ("nodes", "amber"))
    ]
    traces[1]["line"]["dash"] = "dot"  # often the same line as the alternatives
    layout = axes("step", "count", rangemode="tozero", whole=True)
    return Chart("Complexity", "The size of the best graph so far.", traces, layout)


def _score_against_complexity(journal: Journal) -> Chart:
    kept = [(step, shape) for step, shape in _shaped(journal.steps) if step.kept]
    sizes, scores = [shape.alternatives for _, shape in kept], [step.score for step, _ in kept]
    trace = dots("", sizes, scores, [_colour(step.island) for step, _ in kept], opacity=0.75)
    return Chart(
        "Score against complexity",
        "Every graph that was kept, in its island's colour.",
        [clickable(trace, (step for step, _ in kept))],
        axes("alternatives", journal.run.record.setup.metric),
    )


def _changes(steps: Sequence[JournalStep]) -> Chart:
    middles, groups, each = binned(steps)
    added = [sum(shape.added for _, shape in _shaped(group)) for group in groups]
    removed = [-sum(shape.removed for _, shape in _shaped(group)) for group in groups]
    traces = [bars("added", middles, added, "accent"), bars("removed", middles, removed, "red")]
    layout = axes("step", "alternatives", whole=True) | {"barmode": "relative"}
    return Chart("Additions and removals", f"What {each} changed, with pruning.", traces, layout)


def _acceptance(steps: Sequence[JournalStep]) -> Chart:
    middles, groups, each = binned(steps, _STRETCH)
    counts = [Counter(step.status for step in group) for group in groups]
    traces = [
        bars(status, middles, [count[status] / count.total() for count in counts], colour)
        for status, colour in _STATUS_COLOURS.items()
        if any(count[status] for count in counts)
    ]
    kept = sum(step.kept for step in steps)
    return Chart(
        "Acceptance",
        f"{kept:,} of {len(steps):,} mutations were kept. Shares of {each}.",
        traces,
        axes("step", "share", tickformat=".0%") | {"barmode": "stack"},
    )


def _configurations(steps: Sequence[JournalStep]) -> Chart:
    middles, groups, each = binned(steps)
    means = [sum(shape.configurations for _, shape in _shaped(g)) / len(g) for g in groups]
    traces = [bars("configurations", middles, means, "violet")]
    layout = axes("step", "configurations a step")
    return Chart("Configurations", f"How many were evaluated, for {each}.", traces, layout)


def _discoveries(journal: Journal) -> Chart:
    counts = Counter(step.island for step in journal.milestones()[1:])
    islands = range(journal.run.record.islands)
    trace = bars("new bests", islands, [counts[i] for i in islands], [_colour(i) for i in islands])
    layout = axes("island", "new bests", whole=True)
    layout["xaxis"]["type"] = "category"
    return Chart("Discoveries by island", "Where each new best was found.", [trace], layout)


def _score_statistics(journal: Journal) -> dict[str, Chart]:
    """Chart the range, gap and variance of the scores in each bin (EvoForest Figure 4b to 4d)."""
    metric = journal.run.record.setup.metric
    middles, groups, each = binned(journal.steps[1:], _STRETCH)
    samples = [np.array([s.score for s in g if s.score is not None] or [np.nan]) for g in groups]
    records = journal.milestones()
    standing = np.searchsorted([s.index for s in records], [g[-1].index for g in groups], "right")
    bests = np.array([step.score for step in records], float)[standing - 1]
    means = np.array([sample.mean() for sample in samples])
    marked = {"mode": "lines+markers", "marker": {"size": 4}}
    spread = [
        line("lowest", middles, [sample.min() for sample in samples], "blue 0.3", width=1),
        line("highest", middles, [sample.max() for sample in samples], "blue 0.3", width=1)
        | {"fill": "tonexty", "fillcolor": "blue 0.12"},
        line("mean", middles, means, "blue") | marked,
    ]
    return {
        "statistics": Chart(
            "Score statistics",
            f"The mean and the range of the scores tried in {each}.",
            [trace | {"showlegend": False} for trace in spread],
            axes("step", metric),
        ),
        "gap": Chart(
            "Gap from best to mean",
            f"How far the mean of {each} lay behind the best so far.",
            [line("gap", middles, np.abs(bests - means), "amber") | marked],
            axes("step", "gap", rangemode="tozero"),
        ),
        "variance": Chart(
            "Score variance",
            f"Among the scores tried in {each}.",
            [line("variance", middles, [sample.var() for sample in samples], "pink") | marked],
            axes("step", "variance", rangemode="tozero"),
        ),
    }
