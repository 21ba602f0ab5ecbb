"""A cell means the same in a file, a workbook and a frame, in training and at prediction."""

import runpy
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from evogrove.engine.errors import UserError
from evogrove.engine.forest.runtime.encoding import encode
from evogrove.estimators import EvoForestRegressor
from evogrove.tasks.data.loading import dataset_from_memory, read_rows

ROWS = 120
STEPS = np.random.default_rng(0).permutation(ROWS).tolist()
NOISE = np.random.default_rng(1).normal(size=ROWS).round(3).tolist()
MOMENTS = [datetime(2024, 1, 1) + timedelta(minutes=4001 * n) for n in STEPS]


@pytest.fixture
def train(load):
    """Load a file whose one input, `a` unless it is named, holds the cells."""
    return lambda cells, name="a", **options: load({name: cells, "y": NOISE}, **options)


@pytest.fixture
def later(save):
    """Return the input for new cells, having checked that a file and its frame agree on it."""

    def read(data, cells):
        name, schema = data.schema.columns[0].name, data.schema.model_dump()
        path = save({name: cells, "other": range(len(cells))}, "new.csv")
        values = encode(schema, read_rows(path, data.schema).rows)[name]
        np.testing.assert_allclose(encode(schema, pd.read_csv(path))[name], values, rtol=1e-6)
        return values

    return read


@pytest.mark.parametrize(
    ("form", "cells", "expected"),
    [
        ("{:.1%}", [0.05, 0.2, 20], [5, 20, 20]),
        ("{:.1%}", [3, 20], [3, 20]),
        ("{:.1%}", ["0.5%"], [0.5]),
        ("{:.1%}", ["5%", 0.2, ""], [5, 20, np.nan]),
        ("{:.3f}", ["5%", "0.5%", "150%"], [0.05, 0.005, 1.5]),
        ("{:.1%} ", ["5 %"], [5]),
    ],
)
def test_percentages_keep_the_scale_of_training(form, cells, expected, train, later):
    data = train([form.format(n / 300) for n in STEPS])
    np.testing.assert_allclose(later(data, cells), expected, rtol=1e-6)
    alone = [later(data, [cell])[0] for cell in cells if cell]
    np.testing.assert_allclose(alone, expected[: len(alone)], rtol=1e-6)


def test_a_percentage_that_fits_both_scales_gets_a_warning(train, later):
    data = train([f"{n / 300:.1%}" for n in STEPS])
    for others in ([], [20, 30], [0.1, 0.2]):
        with pytest.warns(UserWarning, match="read 0.35 as 35%"):
            assert later(data, [0.35, *others])[0] == 35


def test_a_sign_added_to_percentages_changes_nothing(train, later):
    assert later(train([n / 3 for n in STEPS]), ["5%", "90%"]).tolist() == [5, 90]
    with pytest.warns(UserWarning, match="read 2% as 2"):
        later(train([n / 40 for n in STEPS]), ["2%"])


def test_a_workbook_of_fractions_matches_a_file_of_percentages(train, tmp_path):
    data = train([f"{n % 40}%" for n in STEPS])
    pd.DataFrame({"a": [0.05, 0.35]}).to_excel(path := tmp_path / "new.xlsx", index=False)
    for rows in (read_rows(path, data.schema).rows, pd.read_excel(path, engine="openpyxl")):
        assert encode(data.schema.model_dump(), rows)["a"].tolist() == [5, 35]


def test_the_level_none_survives_pandas(train, later):
    assert later(train(["None", "Brick", "Stone"] * 40), ["None", "Brick"]).tolist() == [1, 0]


@pytest.mark.parametrize(("extra", "code"), [("None", 1), ("", np.nan)])
def test_nan_is_the_commoner_of_none_and_a_blank(extra, code, train, save):
    data = train(["None", "Brick", "", extra] * 30)
    path, schema = save({"a": ["None", "Brick", ""], "b": [1, 2, 3]}), data.schema.model_dump()
    for rows in (read_rows(path, data.schema).rows, pd.read_csv(path, keep_default_na=False)):
        np.testing.assert_array_equal(encode(schema, rows)["a"], [1, 0, np.nan])
    with pytest.warns(UserWarning, match="keep_default_na=False"):
        np.testing.assert_array_equal(encode(schema, pd.read_csv(path))["a"], [code, 0, code])
    with pytest.warns(UserWarning, match="keep_default_na=False"):
        np.testing.assert_array_equal(
            encode(schema, {"a": [np.nan, "None"], "b": [1, 2]})["a"], [code, 1]
        )


@pytest.mark.parametrize(("yes", "no"), [("Yes", "No"), ("TRUE", "FALSE"), (1, 0)])
def test_a_blank_beside_yes_is_no(yes, no, train, later):
    assert later(train([yes, ""] * 60), [yes, "", no]).tolist() == [1, 0, 0]


@pytest.mark.parametrize("form", ["%d/%m/%y", "%d/%m/%Y"])
def test_short_years_fall_in_the_century_of_the_data(form, train, later):
    days = [date(1945, 1, 20) + timedelta(180 * n) for n in STEPS]
    data, clean = train([f"{day:{form}}" for day in days]), train(days)
    np.testing.assert_array_equal(data.inputs["a"], clean.inputs["a"])
    expected = later(clean, ["1940-06-15", "1968-06-15", "2010-06-15"])
    np.testing.assert_array_equal(later(data, ["15/06/40", "15/06/68", "15/06/10"]), expected)


def test_a_short_year_is_refused_after_two_centuries_of_dates(train, later):
    with pytest.raises(UserError, match="either of two centuries"):
        later(train([date(1850 + n, 1, 20) for n in STEPS]), ["15/06/55"])


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S UTC",
        "%m/%d/%Y, %H:%M",
        "%b %d, %Y, %I:%M %p",
        "%d/%m/%Y %H:%M:%S +0000",
        "%A, %B %d, %Y %I:%M %p",
        "%y-%m-%d %H:%M",
    ],
)
def test_timestamps_however_written(form, train, later):
    cells = [f"{moment:{form}}" for moment in MOMENTS]
    data = train(cells)
    np.testing.assert_array_equal(data.inputs["a"], train(MOMENTS).inputs["a"])
    np.testing.assert_array_equal(later(data, cells[:1]), data.inputs["a"][:1])


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y", "%Y%m%d", "%b-%y"])
def test_months_need_no_option(form, train, later):
    months = [date(2010 + n // 12, 1 + n % 12, 1) for n in STEPS]
    data = train([f"{month:{form}}" for month in months])
    np.testing.assert_array_equal(data.inputs["a"], train(months).inputs["a"])
    np.testing.assert_array_equal(later(data, [f"{months[0]:{form}}"]), data.inputs["a"][:1])


@pytest.mark.parametrize(
    ("write", "value"),
    [
        (lambda n: f"{n // 6:02}:{n % 6}0:00", lambda n: 600 * n),
        (lambda n: f"{n // 6}h {n % 6}0m", lambda n: 600 * n),
        (lambda n: f"{n}:30" if n < 60 else f"1:{n - 60:02}:30", lambda n: 60 * n + 30),
        (lambda n: f"${n}0K" if n < 100 else f"${n / 100}M", lambda n: 1e4 * n),
        (lambda n: f"{n}00" if n < 10 else f"{n / 10}k", lambda n: 100 * n),
        (lambda n: f"{n}00 g" if n < 10 else f"{n / 10} kg", lambda n: n / 10),
        (lambda n: f"{32 + 1.8 * n:.1f} °F" if n % 5 == 1 else f"{n} °C", lambda n: n),
        (lambda n: f"{n} year{'s' * (n != 1)}", lambda n: n),
        (lambda n: f"{n}0 sq ft", lambda n: 10 * n),
        (lambda n: "<20" if n < 20 else n, lambda n: max(n, 19.998)),
        (lambda n: "######" if n > 90 else n, lambda n: np.nan if n > 90 else n),
        (lambda n: "pending" if n > 90 else n, lambda n: np.nan if n > 90 else n),
        (lambda n: -999 if n > 90 else n, lambda n: np.nan if n > 90 else n),
        (lambda n: 9999 if n > 90 else n, lambda n: np.nan if n > 90 else n),
        (lambda n: min(n, 99), lambda n: min(n, 99)),
        (lambda n: f"{n}e42", lambda n: n / 10),
        (lambda n: f"{n}e-60", lambda n: n / 10),
    ],
)
def test_numbers_are_read_whatever_stands_beside_them(write, value, train, later):
    cells, expected = list(map(write, STEPS)), list(map(value, STEPS))
    data = train(cells)
    np.testing.assert_allclose(data.inputs["a"], expected, rtol=1e-6)
    for row in (STEPS.index(1), STEPS.index(110)):
        np.testing.assert_allclose(later(data, [cells[row]]), expected[row], rtol=1e-6)


def test_a_unit_first_met_in_a_new_file_is_converted(train, save):
    data = train([f"{n / 10} kg" for n in STEPS])
    assert read_rows(save({"a": ["500 g", "2 kg"]}), data.schema).rows["a"].tolist() == [0.5, 2]


def test_a_unit_that_does_not_convert_is_refused_with_a_remedy(train, later):
    cells = [f"{n} {'km/kg' if n < 4 else 'kmpl'}" for n in STEPS]
    with pytest.raises(UserError, match=r"km/kg.*numbers: \[a\]"):
        train(cells)
    data = train(cells, numbers=["a"])
    np.testing.assert_array_equal(data.inputs["a"], [np.nan if n < 4 else n for n in STEPS])
    with pytest.warns(UserWarning, match="'77 km/kg'.*missing"):
        np.testing.assert_array_equal(later(data, ["77 km/kg", "7 kmpl"]), [np.nan, 7])
    with pytest.raises(UserError, match="none of its cells is a number"):
        train(["red", "green"] * 60, numbers=["a"])


@pytest.mark.parametrize("code", ["-7", "-7.0"])
@pytest.mark.parametrize("form", ["{:.1f}", "{:.2f} kg"])
def test_a_number_for_missing_matches_however_it_is_written(code, form, train):
    data = train([form.format(-7 if n < 9 else n) for n in STEPS], missing=[code, "void"])
    assert np.isnan(data.inputs["a"]).sum() == 9
    assert "Option missing lists 'void', which no cell holds." in data.notes


@pytest.mark.parametrize(
    ("name", "write", "kind"),
    [
        ("a", lambda n: f"{37 * n:04}", "category"),
        ("a", lambda n: 10_007 + 3_571 * n, "category"),
        ("postCode", lambda n: 2000 + n, "category"),
        ("lines_of_code", lambda n: 2000 + n, "number"),
        ("a", lambda n: f"{n:02}", "number"),
        ("a", lambda n: f"{n:02}30", "number"),
        ("a", lambda n: 20_000 + 2_500 * n, "number"),
        ("a", lambda n: 101_300 + n, "number"),
        ("a", lambda n: 45_001 + 31 * n, "number"),
    ],
)
def test_codes_are_categories_and_measurements_are_not(name, write, kind, train, later):
    cells = [write(n % 20) for n in STEPS]
    data = train(cells, name)
    assert data.schema.columns[0].kind == kind
    np.testing.assert_array_equal(later(data, cells), data.inputs[name])
    assert train(cells, name, numbers=[name]).schema.columns[0].kind == "number"


def test_a_frame_with_an_open_date_is_read_and_told():
    cells = [f"{1 + n % 12}/{1 + n % 5}/2024" for n in STEPS]
    data = dataset_from_memory(pd.DataFrame({"a": cells}), NOISE, classify=False)
    assert data.schema.columns[0].kind == "date"
    assert any("'a'" in note and "read month first" in note for note in data.notes)


@pytest.mark.filterwarnings("ignore:Column")
def test_an_estimator_and_its_export_use_untidy_columns(tmp_path):
    parts = np.random.default_rng(2).integers(1, 100, (4, ROWS))
    frame = pd.DataFrame(
        {
            "typo": ["see note", *map(str, parts[0, 1:])],
            "month": [f"01/{1 + n % 12:02}/{2010 + n // 12}" for n in parts[1]],
            "span": [f"{n // 60}h {n % 60}m" for n in parts[2]],
            "huge": parts[3] * 1e42,
        }
    )
    y = parts.sum(0)
    fitted = EvoForestRegressor(steps=0).fit(frame[:90], y[:90])
    assert fitted.score(frame[90:], y[90:]) > 0.98
    model = runpy.run_path(str(fitted.export(tmp_path)[0]))["model"]
    np.testing.assert_allclose(model.predict(frame), fitted.predict(frame), rtol=1e-5)
