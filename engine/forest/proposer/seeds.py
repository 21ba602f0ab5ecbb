"""This module writes the graph that a run starts from, as a mutation of the empty graph."""

from evogrove.engine.forest.dataset.layouts import SEGMENTS, SERIES, layout_of
from evogrove.engine.forest.dataset.storage import DataSummary
from evogrove.engine.forest.graph.mutation import Mutation
from evogrove.engine.forest.proposer import expressions, series_text
from evogrove.engine.forest.proposer.series_text import SEGMENT_NODES, Bank, contrast, lagged

MAX_SEPARATE = 40
"""With more columns than this, each kind goes into one wide output."""


def seed_mutation(about: DataSummary, linear: bool) -> Mutation:
    layout = layout_of(about.data_schema)
    if layout.has_columns:
        return Mutation(add={"output": tuple(_table(about, linear))})
    if linear:
        return Mutation(add={"output": tuple(series_text.moments(about))})
    return {SERIES: _series, SEGMENTS: _segments}[layout](about)


def _series(about: DataSummary) -> Mutation:
    """Return a broad seed graph, because a few dozen series are too few to select features on."""
    bank = Bank.of(about)
    nodes = bank.nodes | {
        "responses": (f"lambda x: fit.convolve(x, {bank.size(5000)})",),
        "slope_responses": (f"lambda slope: fit.convolve(slope, {bank.size(5000)}, seed=1)",),
        "matches": (f"lambda x: fit.shapelets(x, {bank.size(2000)})",),
    }
    # The moments share an output with other columns. Alone, each would weigh as much as a bank.
    moments = ", ".join(text.partition(": ")[2] for text in series_text.moments(about))
    steps = min(bank.steps, max(4, 128 // bank.channels))
    outputs = [
        "lambda responses: responses[:, 0]",
        "lambda responses: responses[:, 1]",
        "lambda slope_responses: slope_responses[:, 0]",
        "lambda matches: matches[:, 0]",
        "lambda matches: matches[:, 2]",
        "lambda responses, slope_responses, matches: "
        "torch.cat([responses[:, 2], slope_responses[:, 2], matches[:, 1]], 1)",
        f"lambda x: fit.compete(x, {bank.size(32)})",
        f"lambda slope: fit.compete(slope, {bank.size(32)}, seed=1)",
        f"lambda levels: fit.leaves(levels, {bank.size(384)}, 3)",
        f"lambda changes: fit.leaves(changes, {bank.size(384)}, 3, seed=1)",
        f"lambda input, x: torch.cat([{moments}, input['length'][:, None], "
        f"F.adaptive_avg_pool1d(x, {steps}).flatten(1)], 1)",
    ]
    if bank.share > 0.25:
        outputs.append("lambda x: fit.msrf(x)")
    return Mutation(add={**nodes, "output": tuple(outputs)})


def _segments(about: DataSummary) -> Mutation:
    statistics = ["x", "x.abs().clamp(max=4)", lagged("x.tanh()", 1), lagged("x.tanh()", 2)]
    nodes = {label: text for label, text in SEGMENT_NODES.items() if label != "@near_contrast"}
    return Mutation(add={**nodes, "output": tuple(map(contrast, statistics))})


def _table(about: DataSummary, linear: bool) -> list[str]:
    numbers, categories = expressions.numbers(about), expressions.categories(about)
    gappy = [] if linear else expressions.gappy(about)
    if not numbers and not categories:
        numbers = [summary.name for summary in about.inputs]
    if len(numbers) + len(categories) <= MAX_SEPARATE:
        return [
            *(f"lambda input: input[{name!r}]" for name in numbers),
            *(f"lambda input: fit.one_hot(input[{name!r}])" for name in categories),
            *(f"lambda input: input[{name!r}].isnan()" for name in gappy),
        ]
    groups = (
        (numbers, "torch.stack([input[c] for c in {}], 1)"),
        (categories, "torch.cat([fit.one_hot(input[c]) for c in {}], 1)"),
        (gappy, "torch.stack([input[c].isnan() for c in {}], 1)"),
    )
    return [
        "lambda input: " + form.format(part)
        for names, form in groups
        for part in expressions.name_lists(about, names)
    ]
