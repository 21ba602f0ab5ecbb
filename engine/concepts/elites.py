"""Keeps the best program of each niche a possible parent (MAP-Elites; Mouret and Clune, 2015)."""

import numpy as np

from evogrove.engine.concepts.history import History, top

MAX_AXES = 3
BINS = 4


def cells(history: History, rows: np.ndarray) -> np.ndarray | None:
    """Return each row's cell in a grid over the scorer's extra metrics, or None if none varies.

    The axes are the first metrics that vary. The bins divide a metric's distinct values evenly,
    so that neither its scale nor a crowd of equal values matters. A missing value has its own bin.
    """
    grid, axes = np.zeros(len(rows), np.intp), 0
    for column in history.metrics.values():
        values = column.values[rows]
        known = ~np.isnan(values)
        distinct = np.unique(values[known])
        if len(distinct) < 2:
            continue
        edges = distinct[np.arange(1, BINS) * len(distinct) // BINS]
        grid = grid * (BINS + 1) + np.where(known, np.searchsorted(edges, values, "right"), BINS)
        if (axes := axes + 1) == MAX_AXES:
            break
    return grid if axes else None


def draw_elite(history: History, rows: np.ndarray, rng: np.random.Generator) -> int:
    """Draw a niche uniformly, and return its best row. A niche is a cell, or else a concept."""
    if (grid := cells(history, rows)) is not None:
        niche = rows[grid == rng.choice(np.flatnonzero(np.bincount(grid)))]
    else:
        places, nodes = history.entries(rows)
        niche = rows[places[nodes == rng.choice(np.flatnonzero(np.bincount(nodes)))]]
    return int(niche[top(history.scores[niche], 1)[0]])
