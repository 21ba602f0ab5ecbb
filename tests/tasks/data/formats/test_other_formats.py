import gzip
import io
import json
import zipfile
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

from evogrove.engine.errors import UserError
from evogrove.tasks.catalog import Catalog
from evogrove.tasks.data.formats import records, suffixes
from evogrove.tasks.data.loading import read_rows


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def json_lines(columns):
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return "".join(json.dumps(row, default=str) + "\n" for row in rows)


def arff(columns):
    return (
        "% Sales\n@RELATION\tthe sales\n@attribute\tcity{'New York', Oslo,'São Paulo'}\n"
        '@ATTRIBUTE day DATE "yyyy-MM-dd"\n@attribute "price" integer\n'
        "@attribute stock real [0, 3000]\n@attribute y {yes, no} % sold\n\n@data\n"
    ) + "".join("'{}',{}, {},{},{}\n".format(*row) for row in zip(*columns.values(), strict=True))


def feather(columns):
    frame = pl.DataFrame(columns).with_columns(pl.col("city").cast(pl.Categorical))
    return frame.write_ipc(None, compression="zstd").getvalue()


@pytest.mark.parametrize("packing", ["", ".gz", ".zip"])
@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".arff", ".feather"])
def test_each_format_serves_for_training_testing_and_predicting(
    suffix, packing, sales, as_text, save, load, assert_inputs
):
    content = {".csv": as_text, ".jsonl": json_lines, ".arff": arff, ".feather": feather}[suffix](
        sales
    )
    content = content.encode() if isinstance(content, str) else content
    if packing == ".zip":
        extras = {"README.txt": "About", f"__MACOSX/._sales{suffix}": "junk"}
        content = zipped({f"export/sales{suffix}": content} | extras)
    path = save(gzip.compress(content) if packing == ".gz" else content, f"sales{suffix}{packing}")
    data, clean = load(path), load(sales)
    assert data.name == "sales"
    assert_inputs(data, clean)
    assert_inputs(path, clean)
    assert_inputs(load(sales, test=path), load(sales, test=save(sales, "test.csv")))
    assert path in Catalog([path.parent], path.parent / "workspace").tasks_and_files()[1]


def test_archives_without_a_data_file_are_not_listed(save, tmp_path):
    save(zipped({"a.py": ""}), "code.zip"), save(b"", "code.tar.gz"), save(b"", "broken.zip")
    assert Catalog([tmp_path], tmp_path / "workspace").tasks_and_files()[1] == []


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.zip", zipped({"a.csv": "", "b.csv": ""}), "one data file.*'a.csv', 'b.csv'"),
        ("a.zip", zipped({"a.csv": "1\n" * 10**6}), "over .* bytes.*Unpack it yourself"),
        ("a.csv.gz", gzip.compress(b"1\n" * 10**6), "over .* bytes.*Unpack it yourself"),
        ("a.csv.gz", gzip.compress(b"a,y\n1,2\n")[:-6], "Cannot unpack a.csv.gz"),
        ("a.gz", gzip.compress(b"a,y\n1,2\n"), "sales.csv.gz"),
        ("a.jsonl", '{"y": 1}\n\n{"y": }\n', "line 3 of a.jsonl"),
        ("a.jsonl", '[{"y": 1}]\n', "one JSON object on each line"),
        ("a.arff", "@relation a\n@attribute y {p}\n@data\np\nq\n", "line 5 .* not among"),
        ("a.arff", "@relation a\n@attribute y real\n@data\n1,2\n", "line 4 .* one value"),
        ("a.arff", "@relation a\n@attribute y {" + "p," * 60 + "q r}\n", "line 2 .* type"),
    ],
    ids=range(10),
)
def test_faults_are_named(name, content, cause, save, load, monkeypatch):
    monkeypatch.setattr(suffixes, "SMALL_BYTES", 1000)
    with pytest.raises(UserError, match=cause):
        load(save(content, name))


def test_json_records_need_not_be_alike(save, load, monkeypatch):
    monkeypatch.setattr(records, "BLOCK_ROWS", 4)
    rows = [{"y": n % 2, "a": n * 7 % 11, "tags": None} for n in range(30)]
    rows[9] |= {"a": "NA", "tags": ["new"]}
    rows[20:] = [{"late": n % 3 + 0.5} | row for n, row in enumerate(rows[20:])]
    data = load(save("".join(json.dumps(row) + "\n" for row in rows), "a.jsonl"))
    np.testing.assert_array_equal(data.inputs["a"][8:11], [1, np.nan, 4])
    np.testing.assert_array_equal(data.inputs["late"][19:22], [np.nan, 0.5, 1.5])
    assert any("Left out column 'tags'" in note for note in data.notes)


def test_sparse_arff_with_nominal_numbers(save, load):
    text = "@relation a\n@attribute code {5,7,9}\n@attribute x real\n@attribute y real\n@data\n"
    text += "".join(f"{{2 {n * 7 % 11}.5}}\n{{0 9, 1 {n % 4}.5, 2 {n}.25}}\n" for n in range(15))
    data = load(save(text, "a.arff"))
    assert data.schema.columns[0].levels == ("5", "9")
    assert data.inputs["x"][:4].tolist() == [0, 0.5, 0, 1.5]


def test_durations_are_seconds_except_for_a_model_that_learned_the_stored_unit(
    sales, load, tmp_path
):
    waits = pd.Series([timedelta(seconds=n) for n in sales["stock"]], dtype="timedelta64[ms]")
    pd.DataFrame(sales | {"stock": waits}).to_parquet(path := tmp_path / "a.parquet")
    data = load(path)
    assert data.inputs["stock"].tolist() == sales["stock"]
    columns = tuple(c.model_copy(update={"largest": None}) for c in data.schema.columns)
    older = data.schema.model_copy(update={"columns": columns})
    assert read_rows(path, older).rows["stock"].tolist() == [1000 * n for n in sales["stock"]]
    assert read_rows(path, data.schema).rows["stock"][0] == waits[0]
