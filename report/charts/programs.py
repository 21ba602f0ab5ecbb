"""These are the charts of a program run."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from evogrove.report.charts.figures import (
    MOST_DOTS,
    THINNED,
    Chart,
    axes,
    clickable,
    dot_size,
    dots,
    line,
    ranking,
)
from evogrove.report.journal import Journal, JournalStep

_TIERS = {"lower half": "muted 0.7", "upper half": "blue", "top tenth": "accent"}


def tree_places(steps: Sequence[JournalStep]) -> dict[int, tuple[int, float]]:
    """Return each program's position: its generation, and the middle row of its leaves.

    A parent comes before its children in `steps`, so no recursion is needed.
    """
    leaves: Counter[int | None] = Counter()
    for step in reversed(steps):
        leaves[step.number] = leaves[step.number] or 1
        leaves[step.parent] += leaves[step.number]
    places: dict[int, tuple[int, float]] = {}
    next_row: dict[int | None, int] = {None: 0}
    for step in steps:
        first = next_row[step.number] = next_row[step.parent]
        next_row[step.parent] += leaves[step.number]
        generation = 0 if step.parent is None else places[step.parent][0] + 1
        places[step.number] = generation, first + (leaves[step.number] - 1) / 2
    return places


def _tour(steps: Sequence[JournalStep]) -> list[JournalStep]:
    """Walk down each branch and back, so that the tree is one line, which draws far faster."""
    children: dict[int | None, list[JournalStep]] = {}
    for step in steps:
        children.setdefault(step.parent, []).append(step)
    tour, path = [], [steps[0]]
    while path:
        tour.append(path[-1])
        if waiting := children.get(path[-1].number):
            path.append(waiting.pop())
        else:
            path.pop()
    return tour


def _tiers(steps: Sequence[JournalStep], minimise: bool) -> list[list[JournalStep]]:
    scored = [step for step in steps if step.score is not None]
    merits = np.array([step.score for step in scored], float) * (-1 if minimise else 1)
    cuts = np.quantile(merits, [0.5, 0.9], method="higher") if scored else merits
    tiers = np.searchsorted(cuts, merits, side="right")
    return [[scored[i] for i in np.flatnonzero(tiers == tier)] for tier in range(len(_TIERS))]


def lineage(journal: Journal) -> Chart:
    places = tree_places(journal.steps)

    def at(steps: Sequence[JournalStep]) -> tuple[list[float], list[float]]:
        return [places[s.number][0] for s in steps], [places[s.number][1] for s in steps]

    failed = [step for step in journal.steps if step.score is None]
    tiers = _tiers(journal.steps, journal.run.record.setup.minimise)
    best = journal.milestones()[-1:]
    path = [step for last in best for step in journal.ancestry(last)]
    style: dict[str, Any] = {"size": dot_size(len(journal.steps)), "maxdisplayed": MOST_DOTS // 4}
    traces = [
        line("", *at(_tour(journal.steps)), "faint", width=0.8, simplify=False)
        | {"hoverinfo": "skip", "showlegend": False},
        line("path to the best", *at(path), "amber") | {"hoverinfo": "skip", "showlegend": False},
        clickable(dots("failed", *at(failed), "red 0.6", symbol="x", **style), failed),
        *(
            clickable(dots(name, *at(tier), colour, **style), tier)
            for (name, colour), tier in zip(_TIERS.items(), tiers, strict=True)
        ),
        clickable(dots("best", *at(best), "amber", symbol="star", size=15), best),
    ]
    return Chart(
        "Lineage",
        "Each program is joined to its parent. The path to the best is amber. Click one to read it."
        + THINNED * (max(map(len, [failed, *tiers])) > MOST_DOTS // 4),
        traces,
        axes("generation", "", visible=False, autorange="reversed"),
        height=480,
    )


def failures(steps: Sequence[JournalStep]) -> Chart | None:
    counts = Counter(step.failure for step in steps if step.failure)
    if not counts:
        return None
    return ranking(
        "Failures by cause",
        f"{counts.total():,} of {len(steps):,} programs gave no score.",
        [(kind, count, f"{count:,}") for kind, count in counts.most_common()],
        "red",
        visible=False,
    )


def common_failures(steps: Sequence[JournalStep], limit: int = 6) -> list[tuple[int, JournalStep]]:
    """Group failures by message, ignoring numbers. Return the top counts and latest steps."""
    digits = str.maketrans("", "", "0123456789.-+e")
    groups: dict[tuple[str, str], list[JournalStep]] = {}
    for step in steps:
        if step.failure:
            groups.setdefault((step.failure, step.cause.translate(digits)), []).append(step)
    largest = sorted(groups.values(), key=len, reverse=True)[:limit]
    return [(len(group), group[-1]) for group in largest]
