"""A forest island's diagnostics as tables, and its graph, cut to fit a result."""

from collections.abc import Callable
from typing import Any

import toon_format

from evogrove.engine.forest.graph.annotation import annotate
from evogrove.engine.forest.graph.island_state import FeatureRow, IslandState
from evogrove.engine.forest.graph.structure import OUTPUT
from evogrove.server.budget import tokens

Shown = Callable[[float], float | None]
REPORT_TOKENS = 8_500


def _rounded(value: Any, digits: int = 3) -> Any:
    return float(f"{value:.{digits}g}") if isinstance(value, float) else value


def _feature(row: FeatureRow) -> dict[str, Any]:
    figures = {name: round(v, 3) if type(v) is float else v for name, v in vars(row).items()}
    del figures["uses"]
    return figures | {"shap": _rounded(row.shap)}


def _nodes(state: IslandState, shown: Shown) -> list[dict[str, Any]]:
    """Return a row for each alternative of an inner node, summing up the outputs that use it."""
    users: dict[str, list[FeatureRow]] = {}
    for row in state.diagnostics.features:
        for id in row.uses:
            users.setdefault(id, []).append(row)
    rows = []
    for alternative in state.graph.alternatives:
        if alternative.node != OUTPUT:
            record, own = state.records[alternative.id], users.get(alternative.id, [])
            rows.append(
                {
                    "id": alternative.id,
                    "chosen": alternative.id in state.population[0].values(),
                    "age": state.steps - record.born,
                    "trials": record.trials,
                    "mean_score": _rounded(shown(record.mean), 5) if record.trials else None,
                    "best_score": _rounded(shown(record.best), 5) if record.trials else None,
                    "outputs": len(own),
                    "importance": round(sum(row.importance for row in own), 3),
                    "standalone": round(max((row.standalone for row in own), default=0), 3),
                    "residual_corr_sq": round(
                        max((row.residual_corr_sq for row in own), key=abs, default=0), 3
                    ),
                    "stability": round(sum(row.stability for row in own) / max(1, len(own)), 3),
                }
            )
    return sorted(rows, key=lambda row: (-row["importance"], row["age"]))


def report(state: IslandState, shown: Shown, context: dict[str, Any]) -> dict[str, Any]:
    """Tabulate as many of the most important rows as fit, with a few of the least important."""
    diagnostics = state.diagnostics
    features = [_feature(r) for r in sorted(diagnostics.features, key=lambda r: -r.importance)]
    nodes = _nodes(state, shown)
    context = context | {
        "score": _rounded(shown(state.score), 6),
        "fold_scores": [_rounded(shown(score), 4) for score in diagnostics.fold_scores],
        "alphas": [_rounded(alpha) for alpha in diagnostics.alphas],
        "outputs": len(features),
        "columns": sum(row.width for row in diagnostics.features),
        "configurations": len(state.population),
    }
    count = min(200, max(len(features), len(nodes)))
    while True:
        weakest = count // 5 if len(features) > count else 0
        left_out = features[count - weakest : len(features) - weakest]
        result = context | {
            "features": features[: count - weakest] + features[len(features) - weakest :],
            "nodes": nodes[:count],
        }
        if left_out or nodes[count:]:
            result["left_out"] = {
                "features": len(left_out),
                "their_importance": round(sum(row["importance"] for row in left_out), 3),
                "nodes": len(nodes[count:]),
            }
        if count <= 1 or tokens(toon_format.encode(result)) <= REPORT_TOKENS:
            return result
        count = count * 5 // 6


def graph_within(state: IslandState, shown: Shown, budget: int) -> tuple[str, int]:
    """Return the annotated graph in `budget` tokens, and how many alternatives were left out.

    The most important outputs stay, with the nodes that they use.
    """
    text, graph = annotate(state, shown), state.graph
    if tokens(text) <= budget:
        return text, 0
    rows = sorted(state.diagnostics.features, key=lambda row: -row.importance)
    kept: set[str] = set()
    budget -= tokens(annotate(state, shown, ()))
    for id in dict.fromkeys([*(i for row in rows for i in (*row.uses, row.id)), *graph.by_id]):
        cost = tokens(graph.by_id[id].source) + 2 * tokens(id) + 36
        if cost <= budget:
            kept.add(id)
            budget -= cost
    return annotate(state, shown, kept), len(graph.by_id) - len(kept)
