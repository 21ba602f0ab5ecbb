"""A row of data has one of three layouts, and each layout has a class."""

from evogrove.engine.forest.dataset.schema import Schema


class Layout:
    """A layout says which inputs a graph gets for each row."""

    has_columns = False  # whether each input is one named column of the user's table
    has_boundary = False  # whether each row is a series with a point at which it may change
    parts: tuple[tuple[str, str, str], ...] = ()
    """Each series in a row has lambda text for its values, mask and length, which broadcast."""


class TableLayout(Layout):
    """A table gives one input of shape (rows,) for each column."""

    has_columns = True


class SeriesLayout(Layout):
    """Series give `series` (rows, channels, steps), `mask` (rows, steps) and `length` (rows,).

    Gaps are interpolated. If the training data has any, `observed` (rows, channels, steps) is 0
    at them.
    """

    parts = (("input['series']", "input['mask'][:, None]", "input['length'][:, None]"),)


class SegmentsLayout(Layout):
    """Series with a boundary give `full`, `pre` and `post`, each with its `_mask` and `_len`."""

    has_boundary = True
    parts = tuple(
        (f"input['{side}']", f"input['{side}_mask']", f"input['{side}_len']")
        for side in ("pre", "post")
    )


TABLE, SERIES, SEGMENTS = TableLayout(), SeriesLayout(), SegmentsLayout()


def layout_of(schema: Schema) -> Layout:
    return {"table": TABLE, "series": SERIES, "segments": SEGMENTS}[schema.layout]
