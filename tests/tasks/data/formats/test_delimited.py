import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from evogrove.engine.errors import UserError
from evogrove.tasks.data.formats import delimited, grid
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
        monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 100)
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


def test_text_far_down_a_column_keeps_the_earlier_cells_as_written(load, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 200)
    data = load({"code": ["7.0", "8", "12"] * 100 + ["A1"] * 60, "y": [0, 1] * 180})
    assert set(data.schema.columns[0].levels) == {"7.0", "8", "12", "A1"}


@settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    rows=st.lists(
        st.tuples(
            st.floats(-1e15, 1e15) | st.sampled_from(["", "NA"]),
            st.text('ab ,;§"\n\\é', max_size=6),
            st.sampled_from(["\n", "\n\n", "{0}\n", "\n{0}{0}\n", "\na{0}b{0}c\n"]),
        ),
        max_size=12,
    ),
    separator=st.sampled_from(",;§"),
    space=st.sampled_from(["", " "]),
    block=st.sampled_from([1, 30, 10_000]),
)
def test_cells_and_their_lines_survive_any_layout(rows, separator, space, block, save, monkeypatch):
    rows = [(1.5, "x", "\n"), (2.5, "x", "\n"), *rows]
    text, lines = separator.join("abc") + "\n", []
    for number, words, end in rows:
        text += (separator + space).join([str(number), '"' + words.replace('"', '""') + '"', "1"])
        lines.append(text.count("\n") + 1)
        text += end.format(separator)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block)
    monkeypatch.setattr(grid, "HEAD_ROWS", 3)
    table = delimited.read_delimited(save(text), grid.Request(), DataSettings(separator=separator))
    assert table.places.tolist() == lines
    assert table.columns["b"].tolist() == [words for _, words, _ in rows]
    numbers = [np.nan if isinstance(number, str) else number for number, _, _ in rows]
    np.testing.assert_array_equal(table.columns["a"], numbers)


def test_a_stray_quote_far_down_is_refused(load):
    with pytest.raises(UserError, match="line 402: a quote is never closed"):
        load("a,y\n" + "1,2\n" * 300 + '3,"4\n' + "1,2\n" * 100)


@pytest.mark.parametrize("later", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("encoding", "city"),
    [
        ("cp1252", "Genève"),
        ("cp1251", "Москва"),
        ("gbk", "女"),
        ("utf-16-le", "Bern"),
        ("iso2022_jp", "東京"),
    ],
)
def test_an_encoding_does_not_garble_a_file_in_unicode(
    encoding, city, later, sales, as_text, load, save, assert_inputs
):
    sales["city"] = [name.replace("São Paulo", city) for name in sales["city"]]
    text = as_text(sales)
    own, other = save(text.encode(encoding), "own.csv"), save(text.encode(later), "other.csv")
    data = load(own, encoding=encoding)
    assert city in data.schema.columns[0].levels
    assert_inputs(own, data)
    assert_inputs(other, data)
    assert_inputs(load(other, test=own, encoding=encoding), load(other, test=other))
