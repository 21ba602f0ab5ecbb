import subprocess
import sys
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_digits

from evogrove.engine.errors import UserError
from evogrove.engine.forest.dataset.schema import Schema
from evogrove.tasks.data.loading import DATA_SUFFIXES, load_dataset, read_rows
from evogrove.tasks.data.settings import DataSettings


def test_importing_is_cheap():
    code = "import sys, evogrove.tasks.data.loading; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pyarrow", "sklearn", "scipy", "torch", "pandas"} & set(modules)


def test_digits():
    data, expected = load_dataset("digits"), load_digits()
    assert data.schema.classes == tuple(range(10)) and len(data.inputs) == 64
    np.testing.assert_array_equal(data.inputs["pixel_2_5"], expected.images[:, 2, 5])
    np.testing.assert_array_equal(data.target, expected.target)


@pytest.mark.parametrize(
    ("task", "target", "options", "cause"),
    [
        ("digit", "", {}, "There is digits"),
        ("digits", "y", {}, "leave the target out"),
        ("digits", "", {"rows": 100}, "rows does not apply"),
        ("structural-break", "", {"drop": ["pre"]}, "drop does not apply"),
    ],
)
def test_mistakes_with_built_in_data(task, target, options, cause):
    with pytest.raises(UserError, match=cause):
        load_dataset(task, target, settings=DataSettings(**options))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rows": 100}, "rows does not apply"),
        ({"sheet": "a"}, "sheet does not apply"),
        ({"drop": ["cty"]}, "in option drop.*nearest: 'city'"),
        ({"drop": ["y"]}, "names the target"),
        ({"drop": ["city", "day", "price", "stock"]}, "no column with values"),
        ({"group": "city"}, "3 groups"),
        ({"time": "city"}, "should hold times"),
    ],
)
def test_mistakes_with_options(options, cause, sales, load):
    with pytest.raises(UserError, match=cause):
        load(sales, **options)


@pytest.mark.parametrize("suffix", [*sorted(DATA_SUFFIXES), ".pdf"])
@pytest.mark.parametrize("content", [b"", b"PK\x03\x04" + bytes(range(256))])
def test_junk_is_a_plain_error(suffix, content, save, load):
    with pytest.raises(UserError, match="junk"):
        load(save(content, f"junk{suffix}"), "")


def test_groups_and_times(sales, load):
    data = load(sales | {"shop": [f"s{n % 6}" for n in range(30)]}, group="shop", time="day")
    assert "shop" not in data.inputs and "day" in data.inputs
    assert data.groups.tolist() == [n % 6 for n in range(30)]
    assert data.times.tolist() == [(day - date(1970, 1, 1)).days for day in sales["day"]]


def test_a_test_file_is_matched_by_name_and_learns_nothing(sales, load, save, as_text):
    test = {"y": ["no", "yes"], "STOCK": [1, 2], "price": ["1.000,5", "2,5"]}
    test |= {"day": ["31.01.2024"] * 2, "city": ["oslo", "Lima"]}
    data = load(sales, test=save(as_text(test, ";"), "test.csv"))
    assert data.test_rows == 2 and data.schema == load(sales).schema
    assert data.target[-2:].tolist() == [0, 1]
    assert data.inputs["price"][-2:].tolist() == [1000.5, 2.5]
    np.testing.assert_array_equal(data.inputs["city"][-2:], [1, np.nan])
    del test["day"]
    with pytest.raises(UserError, match=r"test\.csv has no column 'day'"):
        load(sales, test=save(test, "test.csv"))


def test_rows_to_predict(sales, load, save, assert_inputs):
    data = load(sales)
    schema = Schema.model_validate_json(data.schema.model_dump_json())
    assert schema == data.schema
    new = {name: sales[name] for name in ("stock", "price", "day", "city")}
    assert_inputs(save(new | {"remark": ["x"] * 30}, "new.csv"), data)
    with pytest.raises(UserError, match=r"'soon'.*line 2"):
        read_rows(save(new | {"price": ["soon"] * 30}), schema)
    del new["price"]
    with pytest.raises(UserError, match="no column 'price'"):
        read_rows(save(new), schema)


def test_one_column_to_predict_keeps_its_missing_rows(sales, load, save):
    schema = load(sales, drop=["city", "day", "stock"]).schema
    rows = read_rows(save('price\n1,5\n""\n2,25\n'), schema).rows
    np.testing.assert_array_equal(rows["price"], [1.5, np.nan, 2.25])


def test_parquet(sales, load, tmp_path, assert_inputs):
    sales["stock"][2] = sales["city"][3] = sales["day"][4] = None
    sales |= {"Price": [n % 2 == 0 for n in range(29)] + [None], 'a" --': sales["stock"]}
    sales["id"] = [None, *range(2**60, 2**60 + 29)]
    folder = tmp_path / "city=Rome"
    folder.mkdir()
    frame = pl.DataFrame(sales)
    frame.write_parquet(folder / "plain.parquet")
    path = (folder / "plain.parquet").rename(folder / "it's [a]*.parquet")
    frame.head(12).write_parquet(folder / "it's ab.parquet")
    data = load(path)
    assert_inputs(data, load(sales))
    assert_inputs(path, data)
    assert_inputs(frame, data)


def test_parquet_from_pandas(sales, load, tmp_path, assert_inputs):
    frame = pd.DataFrame(sales, index=np.arange(30) ** 2).astype({"city": "category"})
    frame["day"] = pd.to_datetime(frame["day"]).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    frame.assign(tags=[[1]] * 30).to_parquet(tmp_path / "a.parquet")
    data = load(tmp_path / "a.parquet")
    assert_inputs(data, load(sales))
    assert any("Left out column 'tags'" in note for note in data.notes)


def write_workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, columns in sheets.items():
        sheet = book.create_sheet(name)
        for row in [["A title"], [], list(columns), *zip(*columns.values(), strict=True)]:
            sheet.append([None, *row])
    book.save(path)
    return path


def test_workbooks(sales, load, tmp_path, assert_inputs):
    path = write_workbook(tmp_path / "a.xlsx", About={"by": ["Ann"]}, Sales=sales)
    data = load(path)
    assert_inputs(data, load(sales))
    assert_inputs(path, data)
    write_workbook(path, Old=sales | {"stock": [0] * 30}, New=sales)
    with pytest.raises(UserError, match=r"'Old', 'New'.*sheet: Old"):
        load(path)
    assert_inputs(load(path, sheet="new"), data)


def test_numbers_typed_as_text_in_a_workbook(sales, load, tmp_path, assert_inputs):
    typed = {"price": [str(value).replace(".", ",") for value in sales["price"]]}
    typed["stock"] = [f"{value:,}".replace(",", ".") for value in sales["stock"]]
    assert_inputs(load(write_workbook(tmp_path / "a.xlsx", Sales=sales | typed)), load(sales))


def test_every_reference_table_loads_whole(shared_data, load, assert_inputs):
    paths = sorted(shared_data.glob("tables/*.csv"))
    assert paths
    for path in paths:
        frame = pd.read_csv(path)
        data = load(path, frame.columns[-1])
        labels = (
            np.array(data.schema.classes)[data.target.astype(int)]
            if data.schema.classes
            else data.target
        )
        assert labels.tolist() == frame.iloc[:, -1].tolist()
        assert not any("Warning" in note for note in data.notes)
        assert_inputs(frame, data)


def test_every_reference_series_loads_whole(shared_data, load, assert_inputs):
    paths = sorted(shared_data.glob("series/*_TRAIN.*"))
    assert paths
    for path in paths:
        test = path.with_name(path.name.replace("TRAIN", "TEST"))
        data = load(path, "", test)
        lines = [line for line in test.read_text().splitlines() if line[:1] not in ("", "#", "@")]
        assert data.test_rows == len(lines) and data.schema.classes
        assert_inputs(test, data, slice(-len(lines), None))
