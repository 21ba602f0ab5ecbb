"""Removes what a spreadsheet puts around its data: unnamed empty columns, and rows of totals."""

import re
from contextlib import suppress

import numpy as np

from evogrove.engine.forest.runtime.encoding import cell_text, parse_number
from evogrove.tasks.data.formats.grid import is_figure
from evogrove.tasks.data.formats.table import Table

_SUM = r"(?:grand|sub|sous)?[ -]?(?:totals?|totale|totaal|sum|summe|gesamt|ergebnis)"
_MEAN = r"average|mean"
_LONGEST_LABEL = 80
_MOST = 0.75


def tidy(table: Table) -> Table:
    for name, cells in list(table.columns.items()):
        if name.startswith("Unnamed: ") and _blank(cells[:100]) and _blank(cells):
            del table.columns[name]
    if len(table) < 3:
        return table
    totals = np.zeros(len(table), dtype=bool)
    totals[-1] = _ends_in_totals(table)
    sums, means = _labelled_rows(table)
    totals |= _summaries(table, sums & ~totals, totals, average=False)
    totals |= _summaries(table, means & ~totals, totals, average=True)
    return table.without(totals, "of totals")


def _blank(cells: np.ndarray) -> bool:
    return (
        bool(np.isnan(cells).all()) if cells.dtype.kind == "f" else not any(map(cell_text, cells))
    )


def _ends_in_totals(table: Table) -> bool:
    """Tell whether the last row is a word such as Total, found nowhere above, and then figures."""
    last = [(cells, cell_text(cells[-1])) for cells in table.columns.values()]
    last = [(cells, text) for cells, text in last if text not in ("", "nan")]
    if len(last) < 2 or not re.fullmatch(f"({_SUM}|(grand )?({_MEAN})):?", last[0][1].casefold()):
        return False
    figures = all(re.search(r"\d", text) for _, text in last[1:])
    return figures and np.count_nonzero(last[0][0] == last[0][0][-1]) == 1


def _labelled_rows(table: Table) -> list[np.ndarray]:
    """Mark the rows with a label such as North Total, and those with one such as North Average."""
    patterns = [re.compile(rf"(?i)^\W*({word})\b|\b({word})\W*$") for word in (_SUM, _MEAN)]
    either = re.compile("tota|sum|gesamt|ergebnis|average|mean")
    marks = [np.zeros(len(table), dtype=bool) for _ in patterns]
    for cells in (cells for cells in table.columns.values() if cells.dtype.kind == "O"):
        texts = [c for c in set(cells) if isinstance(c, str) and either.search(c.lower())]
        for mark, pattern in zip(marks, patterns, strict=True):
            if labels := {t for t in texts if len(t) <= _LONGEST_LABEL and pattern.search(t)}:
                mark |= np.fromiter(map(labels.__contains__, cells), bool, len(cells))
    return marks


def _summaries(table: Table, labelled: np.ndarray, skip: np.ndarray, average: bool) -> np.ndarray:
    """Mark the labelled rows whose figures are the sums, or the means, of the data beside them.

    A label proves nothing, since Total is also a brand and Average a rating. A column bears the
    labels out if nearly all of their figures summarise the rows back to the last such label, or on
    to the next, or the whole table. Most columns must, or half if three figures show it.
    The rows marked in `skip` are no data.
    """
    rows, data = np.flatnonzero(labelled), ~(labelled | skip)
    if not len(rows):
        return labelled
    edges = np.concatenate([[0], rows, [len(table) - 1]])
    found, votes = np.zeros(len(table), dtype=bool), list[int]()
    for cells in table.columns.values():
        values = _figures(cells, table.decimal)
        known, stated = data & np.isfinite(values), values[rows]
        # A zero, or a value repeated from the row above such as a year, says nothing either way.
        if not (
            telling := np.isfinite(stated) & (stated != 0) & (stated != values[rows - 1])
        ).any():
            continue
        sums, counts = (_spans(each, edges) for each in (np.where(known, values, 0), known))
        expected = sums / np.maximum(counts, 1) if average else sums
        close = np.isclose(stated, expected, rtol=1e-3, atol=0.005) & (counts > 0)
        votes.append(0)
        for side in (0, 1):
            fits = close[side] | close[2]
            tested = fits | (np.isfinite(stated) & (counts[side] > 0))
            shown = telling & (close[2] | (close[side] & (counts[side] > 1)))
            if shown.any() and fits.sum() >= _MOST * tested.sum():
                votes[-1], found[rows[fits | ~tested]] = int(shown.sum()), True
    return found & (2 * np.count_nonzero(votes) + (sum(votes) >= 3) > len(votes))


def _spans(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the sums before each inner edge, after it and over all, as (3, inner edges)."""
    running = values.cumsum()[edges]
    running[0] = 0
    parts = np.diff(running)
    return np.stack([parts[:-1], parts[1:], np.full(len(parts) - 1, running[-1])])


def _figures(cells: np.ndarray, decimal: str) -> np.ndarray:
    """Return a column's numbers, however they are formatted, and NaN for any other cell."""
    if cells.dtype.kind == "f":
        return cells
    known = {}
    for cell in filter(is_figure, set(cells)):
        with suppress(ValueError):
            text, mark = re.sub("[$€£%]", "", cell_text(cell)), "," if decimal == "," else "."
            known[cell] = parse_number(text, mark) if isinstance(cell, str) else float(cell)
    return np.array([known.get(cell, np.nan) for cell in cells])
