import ast
import json
import sys
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from evogrove.engine.forest.dataset.schema import Column, Schema
from evogrove.engine.forest.runtime import encoding, padding, parsing, series_frames, text
from evogrove.engine.forest.runtime.encoding import encode


def dumped(**fields):
    """A schema as an exported model holds it."""
    return json.loads(Schema(target="y", **fields).model_dump_json())


TABLE = dumped(
    layout="table",
    columns=(
        Column(name="size", kind="number", offset=1e9),
        Column(name="city", kind="category", levels=("12", "Oslo")),
        Column(name="new", kind="boolean"),
        Column(name="day", kind="date", offset=19723),
    ),
)
ROWS = {
    "size": [1e9 + 1, None, 1e9 + 3],
    "city": ["Oslo", "unseen", "12.0"],
    "new": [True, None, False],
    "day": [date(2024, 1, 2), None, date(2024, 1, 9)],
}
EXPECTED = [[1, np.nan, 3], [1, np.nan, 0], [1, np.nan, 0], [1, np.nan, 8]]
RECORDS = [dict(zip(ROWS, row, strict=True)) for row in zip(*ROWS.values(), strict=True)]
SERIES = dumped(layout="series", shapes={"series": (1, 3), "mask": (3,)})
WIDTHS = {"full": 4, "pre": 3, "post": 2}
SEGMENTS = dumped(
    layout="segments", shapes={n + end: (w,) for n, w in WIDTHS.items() for end in ("", "_mask")}
)


def test_the_source_stands_alone():
    modules = (encoding, padding, parsing, series_frames, text)
    source = "".join(Path(module.__file__).read_text() for module in modules)
    nodes = list(ast.walk(ast.parse(source)))
    imported = {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}
    imported |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    imported -= {module.__name__ for module in modules}
    assert {name.split(".")[0] for name in imported} - sys.stdlib_module_names == {"numpy"}


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        RECORDS,
        {f" {name.upper()}": cells for name, cells in reversed(ROWS.items())} | {"more": [0] * 3},
        pd.DataFrame(ROWS),
        pd.DataFrame(ROWS).astype({"day": "datetime64[ns]", "new": "boolean", "city": "string"}),
        pl.DataFrame(ROWS),
        pd.DataFrame(ROWS).to_numpy(),
        [list(row.values()) for row in RECORDS],
    ],
)
def test_every_form_of_table(rows):
    inputs = np.array(list(encode(TABLE, rows).values()))
    np.testing.assert_array_equal(inputs, np.float32(EXPECTED), strict=True)


@pytest.mark.parametrize("row", range(3))
@pytest.mark.parametrize("form", [dict, pd.Series])
def test_one_row_as_in_a_batch(row, form):
    inputs = list(encode(TABLE, form(RECORDS[row])).values())
    np.testing.assert_array_equal(inputs, np.float32(EXPECTED)[:, [row]])


@pytest.mark.parametrize(
    ("schema", "rows", "cause"),
    [
        (TABLE, {"size": 1, "new": 1, "day": None}, "lack the column 'city'"),
        (TABLE, RECORDS[0] | {"size": "big"}, "'size' holds 'big'"),
        (TABLE, RECORDS[0] | {"day": "soon"}, "'day' holds 'soon'"),
        (TABLE, ROWS | {"new": [True]}, "one length"),
        (TABLE, np.ones((2, 3)), "4 columns"),
        (SERIES, np.ones((1, 2, 3)), r"not \(1, length\)"),
        (SEGMENTS, [([1, 2], 3)], "boundary 3"),
    ],
)
def test_faults_are_named(schema, rows, cause):
    with pytest.raises(ValueError, match=cause):
        encode(schema, rows)


def test_series_of_any_length():
    with pytest.warns(UserWarning, match="first 3 steps"):
        inputs = encode(SERIES, [[5], [1, np.nan, 3], np.arange(9)])
    assert inputs["series"][:, 0].tolist() == [[5, 0, 0], [1, 2, 3], [0, 1, 2]]
    assert inputs["length"].tolist() == inputs["mask"].sum(1).tolist() == [1, 3, 3]
    assert encode(SERIES, np.array([1, 2]))["series"].tolist() == [[[1, 2, 0]]]


@pytest.mark.parametrize("long", [False, True])
def test_series_as_frames_are_matched_by_channel(long):
    fields = {"channels": ("a", "b")}
    if long:
        columns = [Column(name=name, kind="number") for name in "abt"]
        fields = {"columns": columns[:2], "series_id": "id", "series_time": columns[2]}
    schema = dumped(layout="series", shapes={"series": (2, 2), "mask": (2,)}, **fields)
    series = [{"b": [3, 4], "a": [1, 2]}, {"b": [6], "a": [5]}]
    nested = pd.DataFrame({name: [pd.Series(each[name]) for each in series] for name in "ba"})
    forms = [list(map(pd.DataFrame, series)), list(map(pl.DataFrame, series)), nested]
    if long:
        forms.append([pd.DataFrame(each).rename_axis("t")[::-1] for each in series])
    for rows in forms:
        assert encode(schema, rows)["series"].tolist() == [[[1, 2], [3, 4]], [[5, 0], [6, 0]]]
    with pytest.raises(ValueError, match="'b'"):
        encode(schema, [pd.DataFrame({"a": [1, 2]})])


def test_long_segments_keep_the_steps_nearest_the_boundary():
    with pytest.warns(UserWarning, match="nearest the boundary"):
        inputs = encode(SEGMENTS, (np.arange(10), 5))
    assert [inputs[name][0].tolist() for name in WIDTHS] == [[3, 4, 5, 6], [3, 4, 0], [5, 6]]
    assert [inputs[f"{name}_len"][0] for name in WIDTHS] == [4, 2, 2]


def test_a_column_saved_without_the_newer_fields_reads_numbers_as_written():
    columns = [{"name": "rate", "kind": "number", "unit": "%", "missing": ["-999.0"]}]
    columns += [{"name": "day", "kind": "date", "date_format": "%d/%m/%y %H:%M"}]
    rows = {"rate": ["5%", 0.05, -999], "day": ["02/01/70 12:00", "01/01/69", "01/01/68"]}
    inputs = encode(dumped(layout="table", columns=columns), rows)
    np.testing.assert_array_equal(inputs["rate"], np.float32([5, 0.05, -999]))
    assert inputs["day"].tolist() == [1.5, -365, (date(2068, 1, 1) - date(1970, 1, 1)).days]
