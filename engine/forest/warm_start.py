"""Carry a graph from one run, or one set of data, to another."""

import textwrap
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from evogrove.engine.forest.dataset.layouts import layout_of
from evogrove.engine.forest.dataset.schema import Dataset, Schema
from evogrove.engine.forest.graph import configurations
from evogrove.engine.forest.graph.annotation import annotate
from evogrove.engine.forest.graph.island_state import IslandState, Verdict
from evogrove.engine.forest.graph.mutation import Mutation, parse_mutation
from evogrove.engine.forest.runtime.text import texts_of, with_texts

_LISTED = 8


def graph_in_force(state: IslandState, shown: Callable[[float], float | None]) -> str:
    """Return the best configuration as YAML, without the alternatives that lost."""
    chosen = configurations.resolve(state.graph, state.population[0]).values()
    return annotate(state, shown, {*chosen, *(output.id for output in state.graph.outputs)})


def graph_as_seed(text: str) -> Mutation:
    """Parse a graph's YAML as the mutation that builds it from the empty graph."""
    return parse_mutation("add:\n" + textwrap.indent(textwrap.dedent(text), "  "))


def lost_parts(verdict: Verdict) -> list[str]:
    """Return a sentence for each part of a starting graph that does not run on the new data."""
    return [
        f"Left out of the starting graph: {fate.source[:120] or fate.id} {fate.reason}."
        for fate in verdict.fates
        if fate.outcome == "failed"
    ]


def start_notes(run_id: str, other_rows: bool, verdict: Verdict) -> list[str]:
    """Return what the user must know about a run that began with the graph of `run_id`."""
    note = f"It started from the best graph of run {run_id}."
    if other_rows:
        note += (
            " That graph was chosen on other data. If any of those rows are in this holdout, its "
            "score is too high."
        )
    lost = lost_parts(verdict)
    more = [f"So were {len(lost) - _LISTED} more parts."] if len(lost) > _LISTED else []
    return [note, *lost[:_LISTED], *more]


def coded_like(dataset: Dataset, earlier: Schema) -> Dataset:
    """Give a table's columns their `earlier` codes, scales and offsets, which lambdas rely on."""
    if not layout_of(dataset.schema).has_columns:
        return dataset
    known = {(column.name, column.kind): column for column in earlier.columns}
    inputs, columns = dict(dataset.inputs), []
    for column in dataset.schema.columns:
        old, values = known.get((column.name, column.kind), column), inputs[column.name]
        if old.levels != column.levels:
            codes = {name: i for i, name in enumerate(dict.fromkeys(old.levels + column.levels))}
            recoded = np.array([*(codes[name] for name in column.levels), np.nan], np.float32)
            values = recoded[np.nan_to_num(values, nan=-1).astype(int)]
            column = column.model_copy(update={"levels": tuple(codes)})
        if (old.scale, old.offset) != (column.scale, column.offset):
            factor = column.scale / old.scale
            moved = values.astype(np.float64) * factor + (column.offset * factor - old.offset)
            # Values that the earlier scale would put beyond float32 keep their own.
            if factor == 1 or 1e-30 < np.nanmax(np.abs(moved), initial=0) < 1e30:
                values = moved.astype(np.float32)
                column = column.model_copy(update={"scale": old.scale, "offset": old.offset})
        inputs[column.name] = with_texts(values, texts_of(inputs[column.name]))
        columns.append(column)
    schema = dataset.schema.model_copy(update={"columns": tuple(columns)})
    return replace(dataset, schema=schema, inputs=inputs)
