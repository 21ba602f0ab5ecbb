"""This module writes the graph that a run starts from, as a mutation of the empty graph."""

from evogrove.engine.forest.dataset.layouts import SEGMENTS, SERIES, layout_of
from evogrove.engine.forest.dataset.storage import DataSummary
from evogrove.engine.forest.graph.mutation import Mutation
from evogrove.engine.forest.proposer import series_text
from evogrove.engine.forest.proposer.series_text import SEGMENT_NODES, Bank, contrast, lagged
from evogrove.engine.forest.proposer.table_seed import table_outputs


def seed_mutation(about: DataSummary, linear: bool) -> Mutation:
    layout = layout_of(about.data_schema)
    if layout.has_columns:
        return Mutation(add={"output": tuple(table_outputs(about, linear))})
    if linear:
        return Mutation(add={"output": tuple(series_text.moments(about))})
    return {SERIES: _series, SEGMENTS: _segments}[layout](about)


def _series(about: DataSummary) -> Mutation:
    """Return a broad seed graph, because a few dozen series are too few to select features on."""
    bank = Bank.of(about)
    nodes = bank.nodes | {
        "responses": (f"lambda x: fit.convolve(x, {bank.size(2500)})",),
        "slope_responses": (f"lambda slope: fit.convolve(slope, {bank.size(2500)}, seed=1)",),
        "matches": (f"lambda x: fit.shapelets(x, {bank.size(1000)})",),
    }
    moments = ", ".join(text.partition(": ")[2] for text in series_text.moments(about))
    steps = min(bank.steps, max(4, 128 // bank.channels))
    raw = f"{moments}, input['length'][:, None], F.adaptive_avg_pool1d(x, {steps}).flatten(1)"
    some_changes = f"changes[:, fit.normal(changes.shape[1]).argsort()[:{bank.size(2000)}]]"
    outputs = [
        "lambda responses: responses[:, 0]",
        "lambda responses: responses[:, 1]",
        "lambda responses: responses[:, 2]",
        "lambda slope_responses: slope_responses[:, 0]",
        "lambda matches: matches[:, 0]",
        "lambda matches: matches[:, 2]",
        "lambda slope_responses, matches: torch.cat([slope_responses[:, 2], matches[:, 1]], 1)",
        f"lambda x: fit.compete(x, {bank.size(16)})",
        f"lambda slope: fit.compete(slope, {bank.size(16)}, seed=1)",
        f"lambda levels: fit.leaves(levels, {bank.size(384)}, 3)",
    ]
    # Each output weighs the same in the readout. The banks say little of length, or of how channels
    # lie to each other, so only where those vary do the raw values earn an output of their own.
    if bank.channels > 1 or bank.stretched:
        outputs += [
            f"lambda input, x: torch.cat([{raw}], 1)",
            f"lambda changes: fit.rank({some_changes})",
        ]
    else:
        outputs.append(f"lambda input, x, changes: torch.cat([{raw}, fit.rank({some_changes})], 1)")
    return Mutation(add={**nodes, "output": tuple(outputs)})


def _segments(about: DataSummary) -> Mutation:
    statistics = ["x", "x.abs().clamp(max=4)", lagged("x.tanh()", 1), lagged("x.tanh()", 2)]
    nodes = {label: text for label, text in SEGMENT_NODES.items() if label != "@near_contrast"}
    return Mutation(add={**nodes, "output": tuple(map(contrast, statistics))})
