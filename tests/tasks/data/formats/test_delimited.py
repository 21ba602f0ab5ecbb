import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from evogrove.engine.errors import UserError
from evogrove.tasks.data.formats import columnar, delimited, grid
from evogrove.tasks.data.settings import DataSettings


def insert(text, at, line):
    lines = text.splitlines()
    return "\n".join([*lines[:at], line, *lines[at:]]) + "\n"


SAVED_FORMS = {
    "byte-order mark": lambda t: t.encode("utf-8-sig"),
    "UTF-16": lambda t: t.replace(",", "\t").encode("utf-16"),
    "CRLF": lambda t: t.replace("\n", "\r\n"),
    "CR": lambda t: t.replace("\n", "\r"),
    "mixed line ends": lambda t: t.replace("\n", "\r\n", 7),
    "semicolons": lambda t: t.replace(",", ";"),
    "bars": lambda t: t.replace(",", "|"),
    "decimal commas": lambda t: t.replace(",", ";").replace(".", ","),
    "declared separator": lambda t: "sep=;\n" + t.replace(",", ";"),
    "spaces": lambda t: t.replace(",", " , "),
    "all quoted": lambda t: '"' + t.replace(",", '", "').replace("\n", '"\n"')[:-1],
    "title": lambda t: "Sales, by city\n\n" + t,
    "padded title": lambda t: "Sales,,,,\n,,,,\nExported by,Ann,,,\n" + t,
    "group names": lambda t: "Where,When,Goods,Goods,Outcome\n" + t,
    "units": lambda t: insert(t, 1, ",,EUR,pieces,"),
    "dashes for units": lambda t: insert(t, 1, ",,-,-,"),
    "empty rows": lambda t: insert(insert(t, 5, ",,,,"), 9, "  ") + ",,,,\n\n",
    "empty last column": lambda t: t.replace("\n", ",\n"),
    "header again": lambda t: insert(t, 12, t.splitlines()[0]),
    "totals": lambda t: t + "Total,,123.5,4000,\n",
    "footer": lambda t: t + "\nSource: the shop\n",
    "code fence": lambda t: f"```csv\n{t}```\n",
    "separate accents": lambda t: t.replace("ã", "a\u0303", 2),
    "no-break space": lambda t: t.replace("New York", "New\xa0York", 2),
}


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(
    form, large, sales, as_text, load, save, assert_inputs, monkeypatch, recwarn
):
    clean = load(sales)
    if large:
        monkeypatch.setattr(delimited, "LARGE_BYTES", 0)
    path = save(SAVED_FORMS[form](as_text(sales)), "saved [1].CSV")
    data = load(path)
    assert_inputs(data, clean)
    assert_inputs(path, clean)
    np.testing.assert_array_equal(data.inputs["price"], np.float32(sales["price"]))


@pytest.mark.parametrize("form", ["units", "totals", "footer", "header again", "empty rows"])
def test_what_is_left_out_is_told(form, sales, as_text, load, save, assert_inputs):
    path = save(SAVED_FORMS[form](as_text(sales)))
    data = load(path)
    assert any(note.startswith("Left out") for note in data.notes)
    with pytest.warns(UserWarning, match="Left out"):
        assert_inputs(path, data)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("Oslo,2024-01-01,1,5,3,no", "6 cells on line 8"),
        ("Oslo,2024-01-01,no", "3 cells on line 8"),
        ("a remark", "1 cell on line 8"),
        ('Oslo,2024-01-01,1,5,"no', "quote is never closed"),
    ],
)
def test_a_broken_line_is_refused(line, cause, sales, as_text, load):
    with pytest.raises(UserError, match=cause):
        load(insert(as_text(sales), 7, line))


@pytest.mark.parametrize(("text", "cause"), [("", "is empty"), ("a,y\n", "no rows of data")])
def test_a_file_without_data_is_refused(text, cause, load):
    with pytest.raises(UserError, match=cause):
        load(text)


def test_another_encoding_is_named_once(sales, as_text, load, save, assert_inputs):
    path = save(as_text(sales).encode("cp1252"), "windows.csv")
    with pytest.raises(UserError, match="encoding: cp1252"):
        load(path)
    with pytest.raises(UserError, match="Option encoding cannot be"):
        load(path, encoding="klingon")
    data = load(path, encoding="cp1252")
    assert data.schema.columns[0].levels == ("New York", "Oslo", "São Paulo")
    assert_inputs(path, data)


def test_a_file_without_a_header(sales, as_text, load):
    text = as_text(sales).split("\n", 1)[1]
    with pytest.raises(UserError, match="header_row: 0"):
        load(text, "outcome")
    data = load(text, "column5", header_row=0)
    np.testing.assert_array_equal(data.inputs["column4"], sales["stock"])


def test_a_value_of_the_target_is_not_taken_for_a_header(load):
    with pytest.raises(UserError, match="no column 'low'"):
        load({"a": ["p", "q", "r"] * 10, "y": ["high", "low"] * 15}, "low")


def test_any_column_names(load):
    names = ['a"); DROP TABLE body; --', "", "x", "x", "X", "数 量", "two\nlines"]
    header = ",".join('"' + name.replace('"', '""') + '"' for name in names)
    body = "".join(
        ",".join(str(n * 7 % 11 + k) for k in range(7)) + f",{n % 2}\n" for n in range(30)
    )
    data = load(f"{header},y\n{body}")
    assert list(data.inputs) == [names[0], "Unnamed: 1", "x", "x.1", "X", "数 量", "two lines"]
    assert [values[0] for values in data.inputs.values()] == list(range(7))


def test_row_names_as_r_writes_them(load):
    data = load('"a","y"\n' + "".join(f'"{n}",{n * 7 % 11},{n % 2}\n' for n in range(1, 31)))
    assert data.inputs["a"][:3].tolist() == [7, 3, 10]


@pytest.mark.parametrize("large", [False, True])
def test_text_far_down_a_column_keeps_the_earlier_cells_as_written(large, load, monkeypatch):
    monkeypatch.setattr(grid, "BLOCK_CELLS", 1)
    monkeypatch.setattr(delimited, "LARGE_BYTES", 0 if large else 10**9)
    data = load({"code": ["007", "7", "12"] * 100 + ["A1"] * 60, "y": [0, 1] * 180})
    assert set(data.schema.columns[0].levels) == {"007", "7", "12", "A1"}


@settings(derandomize=True, max_examples=25, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    rows=st.lists(
        st.tuples(
            st.floats(-1e15, 1e15) | st.sampled_from(["", "NA", "nan"]),
            st.text('ab ,;"\n\\é', max_size=5).map("x{}".format) | st.sampled_from(["NA", ""]),
            st.integers(0, 9),
        ),
        min_size=3,
        max_size=12,
    )
)
def test_duckdb_reads_what_the_csv_module_reads(rows, save, monkeypatch):
    rows = [(1.5, "x", 1), (2.5, "x", 2), *rows]
    path = save(dict(zip("abc", zip(*rows, strict=True), strict=True)))
    monkeypatch.setattr(grid, "HEAD_ROWS", 3)
    tables = []
    for limit in (0, 10**9):
        monkeypatch.setattr(delimited, "LARGE_BYTES", limit)
        tables.append(delimited.read_delimited(path, grid.Request(), DataSettings()))
    quick, general = tables
    assert (quick.place_word, general.place_word) == ("data row", "line")
    for name, cells in general.columns.items():
        found = quick.columns[name]
        np.testing.assert_array_equal([c or "" for c in found] if name == "b" else found, cells)


def test_duckdb_loads_no_extension(save):
    with columnar._connect(save("a\n1\n")) as (connection, _):
        for name in ("autoinstall_known_extensions", "autoload_known_extensions"):
            assert connection.execute("SELECT current_setting(?)", [name]).fetchone() == (False,)
