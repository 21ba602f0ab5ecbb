import numpy as np
import pandas as pd
import polars as pl
import pytest

from evogrove.engine.errors import UserError
from evogrove.tasks.data.loading import dataset_from_memory

FRAMES = [dict, pd.DataFrame, lambda columns: pd.DataFrame(columns).convert_dtypes(), pl.DataFrame]


@pytest.mark.parametrize("make", FRAMES)
def test_frames_read_as_the_file_does(make, sales, load, assert_inputs):
    sales["stock"][2] = sales["city"][3] = sales["day"][4] = None
    sales["new"] = [True, False, None] * 10
    expected = load(sales)
    y = sales.pop("y")
    data = dataset_from_memory(make(sales), y, classify=True)
    assert_inputs(data, expected)
    assert_inputs(make(sales), expected)


def test_a_declared_category_and_numbered_columns(assert_inputs):
    frame = pd.DataFrame({0: pd.Categorical([30, 10, None, 10]), 1: [1.0, 2, 3, 4]})
    data = dataset_from_memory(frame, [1.5, 2, 3, 4], classify=False)
    np.testing.assert_array_equal(data.inputs["0"], [1, 0, np.nan, 0])
    assert_inputs(frame, data)


def test_an_array_keeps_every_row_and_column(assert_inputs):
    rows = np.array([[0, np.nan, 5], [1, np.nan, 5], [0, np.nan, 5]])
    data = dataset_from_memory(rows, ["yes", "NA", "yes"], classify=True)
    assert list(data.inputs) == ["x0", "x1", "x2"]
    assert (data.schema.classes, data.target.tolist()) == (("NA", "yes"), [1, 0, 1])
    assert_inputs(dataset_from_memory(rows.tolist(), [1, 0, 1], classify=True), data)
    assert_inputs(rows, data)


@pytest.mark.parametrize("rows", [np.ones((2, 1, 3)), [np.ones(3), np.ones(2)], [[1, 1, 1], [1]]])
def test_series(rows, assert_inputs):
    data = dataset_from_memory(rows, [0.5, 1.5], classify=False)
    assert data.inputs["series"].shape == (2, 1, 3)
    assert data.inputs["length"].tolist() == [np.shape(row)[-1] for row in rows]
    assert_inputs(rows, data)


@pytest.mark.parametrize(
    ("rows", "y", "cause"),
    [
        (np.ones((3, 2)), [0, 1], "3 rows and y has 2"),
        (np.ones((2, 2)), [1, 1], "one class only"),
        (np.ones((2, 2)), ["a", None], "NaN or infinite at row 1"),
        (np.ones(2), [0, 1], r"shape \(2,\)"),
        ([np.ones((2, 3)), np.ones((1, 3))], [0, 1], "Series 2 has shape"),
        (pd.DataFrame(np.ones((2, 2)), columns=["a", "a"]), [0, 1], "distinct names"),
    ],
)
def test_faults_are_named(rows, y, cause):
    with pytest.raises(UserError, match=cause):
        dataset_from_memory(rows, y, classify=True)


def test_unused_columns_are_named_for_files_and_frames(sales, load):
    sales |= {"ref": [f"k{n}x" for n in range(30)], "same": [4] * 30, "blank": [None] * 30}
    sales["ticked"] = [1, None] * 15
    from_file, y = load(sales), sales.pop("y")
    for data in (from_file, dataset_from_memory(pd.DataFrame(sales), y, classify=True)):
        unused = [note.split("'")[1:-1] for note in data.notes if "does not use" in note]
        assert sorted(unused) == [["blank"], ["ref"], ["same"]]
