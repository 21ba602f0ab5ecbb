"""These charts show the importance, redundancy and predictions of a best graph's outputs."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from evogrove.engine.forest.dataset.schema import Schema
from evogrove.engine.forest.graph.island_state import Diagnostics, FeatureRow, IslandState
from evogrove.report.charts.figures import Chart, axes, dots, label, line, plain, ranking

_FEATURES = 12
_CLASSES = 30
_OUT_OF_FOLD = "out of fold, on {:,} of the search's rows"


def ranked_features(state: IslandState) -> list[FeatureRow]:
    return sorted(state.diagnostics.features, key=lambda row: -row.importance)


def formula(state: IslandState, id: str) -> str:
    """Return an alternative's body, with `input['age']` shortened to `age`."""
    return re.sub(
        r"input\['([^']*)'\]", r"\1", state.graph.by_id[id].source.partition(":")[2]
    ).strip()


def model_charts(state: IslandState, schema: Schema) -> dict[str, Chart | None]:
    return {
        "importance": _importance(state),
        "redundancy": _redundancy(state.diagnostics),
        "fit": _fit(state.diagnostics, schema),
    }


def _importance(state: IslandState) -> Chart:
    features = ranked_features(state)
    rows = [(f.id, f.importance, formula(state, f.id)) for f in features[:_FEATURES]]
    caption = "Each output's share of the prediction."
    if len(rows) < len(features):
        caption += f" These are the top {len(rows)} of {len(features):,}."
    return ranking("Importance", caption, rows, "accent", tickformat=".0%")


def _heatmap(
    values: Sequence[Sequence[float]], names: Sequence[str], colour: str, tips: list[list[str]]
) -> tuple[dict[str, Any], dict[str, Any]]:
    trace = {
        "type": "heatmap",
        "z": [plain(row) for row in values],
        "zmin": 0,
        "zmax": 1,
        "xgap": 1,
        "ygap": 1,
        "colorscale": [[0, "well"], [1, colour]],
        "colorbar": {"thickness": 8, "outlinewidth": 0},
        "hovertext": tips,
        "hoverinfo": "text",
    }
    ticks = {
        "tickvals": list(range(len(names))),
        "ticktext": [label(name, 16) for name in names],
        "tickfont": {"size": 10 if len(names) <= 20 else 8},
        "showgrid": False,
    }
    return trace, {"xaxis": ticks, "yaxis": ticks | {"autorange": "reversed"}}


def _redundancy(diagnostics: Diagnostics) -> Chart | None:
    ids = diagnostics.correlated[:_FEATURES]
    if len(ids) < 2:
        return None
    values = np.array(diagnostics.correlations)[: len(ids), : len(ids)]
    tips = [
        [f"{label(a)} with {label(b)}: {value:.2f}" for b, value in zip(ids, row, strict=True)]
        for a, row in zip(ids, values, strict=True)
    ]
    trace, layout = _heatmap(np.abs(values).tolist(), ids, "amber", tips)
    caption = "Absolute correlation of the top outputs. Near 1, two say the same."
    return Chart("Redundancy", caption, [trace], layout, height=430)


def _fit(diagnostics: Diagnostics, schema: Schema) -> Chart | None:
    truth, predicted = np.array(diagnostics.truth), np.array(diagnostics.predicted)
    if not len(truth):
        return None
    if not schema.classes:
        return _residuals(truth, predicted, schema.target)
    names = list(map(str, schema.classes))
    if len(names) > 2:
        return _confusion(truth.astype(int), predicted.astype(int), names)
    return _roc(truth == 1, predicted, names[1]) if len(set(truth)) == 2 else None


def roc_curve(positive: np.ndarray, margins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the false and true positive rates at each distinct margin, from (0, 0) to (1, 1)."""
    _, level = np.unique(-margins, return_inverse=True)
    false, true = (np.r_[0, np.bincount(level, side).cumsum()] for side in (~positive, positive))
    return false / false[-1], true / true[-1]


def _roc(positive: np.ndarray, margins: np.ndarray, name: str) -> Chart:
    traces = [
        line("chance", [0, 1], [0, 1], "faint", dash="dash", width=1),
        line("best graph", *roc_curve(positive, margins), "accent")
        | {"fill": "tonexty", "fillcolor": "accent 0.1"},
    ]
    caption = f"For the class “{name}”, {_OUT_OF_FOLD.format(len(margins))}."
    layout = axes("false positive rate", "true positive rate")
    return Chart("ROC curve", caption, traces, layout, height=360)


def _residuals(truth: np.ndarray, predicted: np.ndarray, target: str) -> Chart:
    traces = [dots("", predicted, truth - predicted, "blue 0.5")]
    layout = axes(f"predicted {label(target, 40)}", "actual − predicted", zeroline=True)
    caption = f"Errors {_OUT_OF_FOLD.format(len(truth))}. A pattern is something left to find."
    return Chart("Residuals", caption, traces, layout, height=360)


def _confusion(truth: np.ndarray, predicted: np.ndarray, names: list[str]) -> Chart:
    sizes = np.bincount(truth, minlength=len(names))
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_CLASSES])
    counts = np.array(
        [np.bincount(predicted[truth == c], minlength=len(names))[shown] for c in shown]
    )
    tips = [
        [
            f"{label(names[a])} taken for {label(names[b])}: {n}"
            for b, n in zip(shown, row, strict=True)
        ]
        for a, row in zip(shown, counts, strict=True)
    ]
    shares = counts / np.maximum(sizes[shown, None], 1)
    trace, layout = _heatmap(shares.tolist(), [names[c] for c in shown], "accent", tips)
    for axis, title in (("xaxis", "predicted"), ("yaxis", "actual")):
        layout[axis] = layout[axis] | {"title": {"text": title}}
    caption = f"Shares of each class, {_OUT_OF_FOLD.format(len(truth))}."
    if len(names) > _CLASSES:
        caption += f" The {_CLASSES} commonest of {len(names):,} classes."
    return Chart("Confusion", caption, [trace], layout, height=360)
