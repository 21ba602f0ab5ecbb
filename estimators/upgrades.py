"""Brings what an earlier version pickled into today's form."""

from dataclasses import replace

import numpy as np

from evogrove.engine.forest.export import FittedGraph


def upgraded(fitted: FittedGraph) -> FittedGraph:
    """Convert the boosted trees of version 0.1, which were complete and stored level by level."""
    old = {
        name: state for name, state in fitted.states.items() if {"cut", "values"} <= state.keys()
    }
    return replace(fitted, states=fitted.states | {name: _flat_trees(s) for name, s in old.items()})


def _flat_trees(state: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each old tree had a value for every target in its leaves, and becomes one tree for each."""
    _, ensembles, leaves, targets = state["values"].shape
    count, size = len(state["cut"]) * targets, 2 * leaves - 1
    root, node = size * np.arange(count), np.arange(size)[:, None]
    child = np.where(node < leaves - 1, 2 * node + [1, 2], node) + root[:, None, None]

    def by_node(splits: np.ndarray) -> np.ndarray:
        return np.pad(splits.repeat(targets, 0), ((0, 0), (0, leaves))).ravel()

    values = state["values"].swapaxes(2, 3).reshape(count, leaves)
    return {
        "root": root.astype(np.int32),
        "child": child.reshape(-1, 2).astype(np.int32),
        "column": by_node(state["column"]).astype(np.int32),
        "cut": by_node(state["cut"]),
        "mask": np.zeros(count * size, np.int64),
        "value": np.pad(values, ((0, 0), (leaves - 1, 0))).ravel(),
        "slot": np.arange(count) % (ensembles * targets),
        "start": np.tile(state["start"], (ensembles, 1)),
        "levels": np.empty((0, 1), np.float32),
        "classes": state["classes"],
    }
