from datetime import date, datetime, timedelta

import numpy as np
import pytest

from evogrove.engine.errors import UserError


def swap_marks(text):
    return text.translate(str.maketrans(".,", ",."))


NUMBER_FORMS = {
    "thousands": "{:,.2f}".format,
    "exponent": "{:E}".format,
    "points": lambda v: swap_marks(f"{v:,.2f}"),
    "spaces": lambda v: f"{v:,.2f}".replace(",", "\u202f").replace(".", ","),
    "accounting": lambda v: f"({-v})" if v < 0 else str(v),
    "trailing minus": lambda v: f"{-v}-" if v < 0 else str(v),
    "typographic minus": lambda v: str(v).replace("-", "−"),
    "currency": lambda v: f"{'-' * (v < 0)}${abs(v):,.2f}",
    "unit": "{} kg".format,
    "percent": "{}%".format,
}


@pytest.mark.parametrize("form", NUMBER_FORMS)
def test_numbers_however_written(form, sales, load, save, assert_inputs):
    clean = load(sales)
    written = sales | {"price": list(map(NUMBER_FORMS[form], sales["price"]))}
    data = load(written)
    np.testing.assert_array_equal(data.inputs["price"], np.float32(sales["price"]))
    assert_inputs(written, data)
    assert_inputs(save(written), clean)
    assert_inputs(save(sales), data)


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y"])
def test_dates_however_written(form, sales, load, save, assert_inputs):
    clean = load(sales)
    written = sales | {"day": [day.strftime(form) for day in sales["day"]]}
    data = load(written)
    assert (data.inputs["day"] % 7).tolist() == [day.weekday() for day in sales["day"]]
    assert_inputs(data, clean)
    assert_inputs(written, data)
    assert_inputs(save(written), clean)


def test_day_or_month_first(sales, load, save, assert_inputs):
    days = [date(2024, 1 + n % 12, 1 + n % 5) for n in range(30)]
    written = sales | {"day": [f"{day:%d/%m/%Y}" for day in days]}
    with pytest.raises(UserError, match=r"'01/06/2024' at line 7.*day_first"):
        load(written)
    assert_inputs(load(written, day_first=True), load(sales | {"day": days}))
    turned = [date(2024, day.day, day.month) for day in days]
    assert_inputs(load(written, day_first=False), load(sales | {"day": turned}))


def test_the_training_data_settles_an_open_date(sales, load, save, assert_inputs):
    sales["day"][0] = date(2024, 2, 1)
    sales["day"] = [f"{day:%d/%m/%Y}" for day in sales["day"]]
    first = save({name: cells[:1] for name, cells in sales.items()}, "first.csv")
    assert_inputs(first, load(sales), slice(1))


@pytest.mark.parametrize("mark", ".,")
def test_thousands_or_a_fraction(mark, as_text, load):
    columns = {"a": [f"1{mark}{n}" for n in range(201, 231)], "y": [0, 1] * 15}
    text = as_text(columns, ";")
    with pytest.raises(UserError, match=r"line 2 .*decimal: point"):
        load(text)
    same, other = ("point", "comma") if mark == "." else ("comma", "point")
    assert load(text, decimal=same).inputs["a"][0] == np.float32(1.201)
    assert load(text, decimal=other).inputs["a"][0] == 1201
    settled = load(as_text(columns | {"b": ["0,5"] * 30}, ";"))
    assert settled.inputs["a"][0] == (1201 if mark == "." else np.float32(1.201))


@pytest.mark.parametrize("word", ["", "NA", "n/a", "?", "-", "#DIV/0!", "None", "inf"])
def test_missing_numbers(word, sales, load):
    sales["price"][3] = word
    assert np.flatnonzero(np.isnan(load(sales).inputs["price"])).tolist() == [3]


def test_a_word_among_numbers_is_named_with_its_options(sales, load, assert_inputs):
    sales["price"][3] = "about 12"
    with pytest.raises(UserError, match=r"'about 12'.*line 5.*numbers: \[price\]"):
        load(sales)
    for option in ({"numbers": "price"}, {"missing": ["about 12"]}):
        data = load(sales, **option)
        assert np.flatnonzero(np.isnan(data.inputs["price"])).tolist() == [3]
        assert_inputs(sales, data)
    assert len(load(sales, categories=["price"]).schema.columns[2].levels) == 30
    assert "price" not in load(sales, drop=["price"]).inputs


def test_a_code_for_missing(sales, load):
    sales["stock"][4] = -999
    assert np.flatnonzero(np.isnan(load(sales, missing=[-999]).inputs["stock"])).tolist() == [4]


@pytest.mark.parametrize(
    ("cells", "kind", "levels", "values"),
    [
        (["TRUE", "false", ""], "boolean", (), [1, 0, np.nan]),
        (["N", "Y", "y"], "boolean", (), [0, 1, 1]),
        (["F", "M", "F"], "category", ("F", "M"), [0, 1, 0]),
        (["10", "2", "5more"], "category", ("2", "5more", "10"), [2, 0, 1]),
        (["none", "some", "NA"], "category", ("none", "some"), [0, 1, np.nan]),
        (["none", "unknown", "None"], "category", ("none", "unknown"), [0, 1, 0]),
        (["Oslo", "OSLO", "Lima"], "category", ("Lima", "Oslo"), [1, 1, 0]),
        (["AA", "Aa", "aa"], "category", ("AA", "Aa", "aa"), [0, 1, 2]),
        (["5 kg", "300 g", "5 kg"], "category", ("5 kg", "300 g"), [0, 1, 0]),
    ],
)
def test_kinds(cells, kind, levels, values, sales, load):
    data = load({"a": cells * 10, "y": sales["y"]})
    assert (data.schema.columns[0].kind, data.schema.columns[0].levels) == (kind, levels)
    np.testing.assert_array_equal(data.inputs["a"][:3], values)


def test_float32_keeps_times_and_ids_apart(sales, load, assert_inputs):
    start = datetime(2024, 3, 4, 12)
    columns = {
        "stamp": [1_700_000_000 + n for n in range(30)],
        "when": [start + timedelta(seconds=n) for n in range(30)],
        "account": [9_007_199_254_740_992_000 + n for n in range(30)],
        "order_id": [900_000_000 + n for n in range(30)],
        "id": list(range(30)),
        "name": [f"person {n}" for n in range(30)],
        "shop_id": [2**60 + n % 3 for n in range(30)],
        "y": sales["y"],
    }
    data = load(columns)
    kinds = [column.kind for column in data.schema.columns]
    assert kinds == ["number", "date", "id", "id", "id", "id", "category"]
    assert [len(np.unique(values)) for values in data.inputs.values()] == [30] * 6 + [3]
    assert data.inputs["stamp"].tolist() == data.inputs["id"].tolist() == list(range(30))
    assert data.inputs["when"][0] == 0.5
    assert_inputs(columns, data)


def test_zones_are_brought_to_utc(sales, load):
    data = load({"a": ["2024-01-01T14:00:00+02:00", "2024-01-01T12:00:00Z"] * 15, "y": sales["y"]})
    assert set(data.inputs["a"]) == {0.5}
