"""This module builds plotly.js figures, and the charts that every kind of run has.

A colour is a role in the palette, perhaps with an opacity, such as "accent 0.3". A point's
`customdata` is the submission that a click on it opens. A `whole` axis has no fractional ticks.
"""

import html
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from evogrove.report.journal import Journal, JournalStep, shorten

Trace = dict[str, Any]
Values = Iterable[float | None]
MOST_DOTS = 2000  # drawn at once; the others still respond to the pointer
THINNED = " Zoom in to see every point."
_BINS = 50


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    traces: list[Trace]
    layout: dict[str, Any] = field(default_factory=dict)
    height: int = 260
    width: int = 0  # below this many pixels, it scrolls


def label(text: str, length: int = 60) -> str:
    """Shorten and escape text from outside, since plotly reads HTML tags in its strings."""
    return html.escape(shorten(text, length), quote=False)


def plain(values: Values) -> list[float | None]:
    """Round the values to 12 digits for JSON, with None for any that is not finite."""
    return [float(f"{v:.12g}") if v is not None and math.isfinite(v) else None for v in values]


def axes(x: str, y: str, **y_settings: Any) -> dict[str, Any]:
    counted = x in ("step", "generation", "alternatives")
    return {
        "xaxis": {"title": {"text": x}, "whole": counted},
        "yaxis": {"title": {"text": y}, **y_settings},
    }


def line(name: str, x: Values, y: Values, colour: str, **style: Any) -> Trace:
    drawn = {"color": colour, "width": 2, **style}
    return {"name": name, "x": plain(x), "y": plain(y), "mode": "lines", "line": drawn}


def stairs(name: str, x: Sequence[int], y: Sequence[float | None], colour: str, end: int) -> Trace:
    """Return a step line, on which each value holds until it changes and the last until `end`."""
    changes = [i for i in range(len(y)) if i == 0 or y[i] != y[i - 1]]
    xs, ys = [x[i] for i in changes], [y[i] for i in changes]
    # plotly leaves a margin only around markers, and would hide a rise at the last step.
    margin = {"mode": "lines+markers", "marker": {"opacity": 0, "maxdisplayed": 1}}
    return line(name, [*xs, end], ys + ys[-1:], colour, shape="hv") | margin


def dot_size(count: int) -> int:
    return 7 if count < 150 else 5 if count < 2000 else 3


def dots(name: str, x: Values, y: Values, colour: Any, **style: Any) -> Trace:
    xs = plain(x)
    marker = {"color": colour, "size": dot_size(len(xs)), "maxdisplayed": MOST_DOTS, **style}
    return {"name": name, "x": xs, "y": plain(y), "mode": "markers", "marker": marker}


def clickable(trace: Trace, steps: Iterable[JournalStep]) -> Trace:
    """Return the trace with each point linked to a step, which a click then opens."""
    return trace | {"customdata": [step.number for step in steps]}


def bars(name: str, x: Values, y: Values, colour: Any) -> Trace:
    return {"type": "bar", "name": name, "x": plain(x), "y": plain(y), "marker": {"color": colour}}


def ranking(
    title: str, caption: str, rows: Sequence[tuple[str, float, str]], colour: str, **x_axis: Any
) -> Chart:
    """Return horizontal bars, top down, from rows of (name, value, note above the bar)."""
    places = list(range(len(rows)))
    trace = bars("", [value for _, value, _ in rows], places, colour)
    notes = {
        "x": [0] * len(rows),
        "y": [place - 0.4 for place in places],
        "mode": "text",
        "text": [label(note, 70) for *_, note in rows],
        "textposition": "middle right",
        "textfont": {"color": "text"},
        "hoverinfo": "skip",
    }
    names = {"tickvals": places, "ticktext": [label(name, 28) + " " for name, *_ in rows]}
    layout = {
        "xaxis": {"rangemode": "nonnegative", **x_axis},
        "yaxis": names | {"range": [len(rows) - 0.6, -0.8], "showgrid": False},
        "showlegend": False,
    }
    traces = [trace | {"orientation": "h", "width": 0.25, "hoverinfo": "x"}, notes]
    return Chart(title, caption, traces, layout, height=50 + 32 * len(rows))


def binned(
    steps: Sequence[JournalStep], least: int = 1
) -> tuple[list[float], list[Sequence[JournalStep]], str]:
    """Bin the steps, at least `least` to a bin. Return the centres, bins, and words for a bin."""
    count = max(len(steps) // max(least, math.ceil(len(steps) / _BINS)), 1)
    edges = [len(steps) * part // count for part in range(count + 1)]
    groups = [steps[start:end] for start, end in pairwise(edges)]
    middles = [(group[0].index + group[-1].index) / 2 for group in groups]
    about = "about " * (len(steps) % count > 0)
    stretch = f"each stretch of {about}{round(len(steps) / count):,} steps"
    return middles, groups, "each step" if count == len(steps) else stretch


def progress(journal: Journal) -> Chart:
    """Chart every score and the best so far (CCTS Figure 4 for one run, EvoForest Figure 2a)."""
    setup, end = journal.run.record.setup, len(journal.steps) - 1
    best_known = journal.run.search.best_known
    scored = [step for step in journal.steps if step.score is not None]
    records = journal.milestones()
    at, bests = [step.index for step in records], [step.score for step in records]
    traces = [
        clickable(
            dots("tried", [s.index for s in scored], [s.score for s in scored], "blue 0.45"), scored
        ),
        stairs("best so far", at, bests, "accent", end) | {"hoverinfo": "skip"},
        clickable(dots("new best", at, bests, "accent"), records) | {"showlegend": False},
    ]
    if best_known is not None:
        traces.append(line("best known", [0, end], [best_known] * 2, "amber", dash="dash"))
    scores = [step.score for step in scored if step.score is not None]
    view, hidden = score_view(scores, [v for v in (*bests, best_known) if v is not None])
    caption = f"{'Lower' if setup.minimise else 'Higher'} is better."
    caption += THINNED * (len(scored) > MOST_DOTS)
    if hidden:
        caption += f" Outliers out of view: {hidden:,}."
    layout = axes("step", setup.metric, **({"range": view} if hidden else {}))
    return Chart("Progress", caption, traces, layout, height=360)


def score_view(scores: list[float], needed: list[float]) -> tuple[list[float | None], int]:
    """Return an axis range that outliers do not flatten, and how many scores fall outside it."""
    if len(scores) < 8 or not needed:
        return [], 0
    core = [*map(float, np.quantile(scores, [0.15, 0.85], method="nearest")), *needed]
    reach = max(core) - min(core)
    seen = needed + [s for s in scores if min(core) - reach <= s <= max(core) + reach]
    margin = (max(seen) - min(seen)) / 20
    hidden = len(scores) + len(needed) - len(seen)
    return plain([min(seen) - margin, max(seen) + margin]), hidden if margin else 0


def concept_growth(journal: Journal) -> Chart | None:
    """Chart the tree's size by step (CCTS Figure 14). Merged concepts count as one throughout."""
    guide = journal.run.guide
    steps = journal.steps
    if guide.history.differences:
        steps = [step for step in steps[1:] if step.shape]
    if not len(guide.tree) or not steps:
        return None
    nodes, starts = guide.history.active()
    _, firsts = np.unique(nodes, return_index=True)
    rows = np.searchsorted(starts, firsts[1:], side="right") - 1  # the first node is the root
    totals = np.bincount(rows, minlength=len(steps)).cumsum()[: len(steps)].tolist()
    trace = stairs("concepts", [s.index for s in steps], totals, "violet", len(journal.steps) - 1)
    return Chart(
        "Concept growth",
        "The size of the tree. A flat stretch brought no new idea.",
        [trace | {"fill": "tozeroy", "fillcolor": "violet 0.12"}],
        axes("step", "concepts", rangemode="tozero", whole=True),
    )


def time_per_step(steps: Sequence[JournalStep]) -> Chart:
    """Chart the mean evaluation time by step (EvoForest Figure 3d)."""
    middles, groups, each = binned(steps)
    means = [sum(step.seconds for step in group) / len(group) for group in groups]
    return Chart(
        "Time per step",
        f"Evaluation alone, for {each}.",
        [bars("seconds", middles, means, "cyan")],
        axes("step", "seconds a step"),
    )
