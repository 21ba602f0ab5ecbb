import numpy as np
import pytest

from evogrove.engine.errors import UserError
from evogrove.tasks.data.loading import read_rows
from evogrove.tasks.data.settings import DataSettings

VALUES = np.random.default_rng(0).normal(size=(12, 2, 5)).round(2)
LABELS = [1, 2] * 6
UCR = "".join("\t".join(map(str, [y, *x[0]])) + "\n" for x, y in zip(VALUES, LABELS, strict=True))
TS = "# About\n@problemName x\n@classLabel true 1 2\n@data\n" + "".join(
    ":".join([*(",".join(map(str, channel)) for channel in x), str(y)]) + "\n"
    for x, y in zip(VALUES, LABELS, strict=True)
)


@pytest.mark.filterwarnings("ignore:Left out the text above")
@pytest.mark.parametrize(
    "text",
    [
        UCR,
        "\ufeff" + UCR.replace("\n", "\r\n\r\n"),
        UCR.replace(".", ","),
        UCR.replace("\n", "\tNaN\t\n"),
        f"Recorded in May\nBy\tAnn\n```\n{UCR}```\n",
    ],
)
def test_ucr(text, save, load, assert_inputs):
    path = save(text, "a.tsv")
    data = load(path, "")
    np.testing.assert_array_equal(data.inputs["series"], np.float32(VALUES[:, :1]))
    assert (data.schema.classes, data.target.tolist()) == ((1, 2), [0, 1] * 6)
    assert_inputs(path, data)


def test_the_older_ucr_form_with_spaces(save, load):
    data = load(save("  " + UCR.replace("\t", "   "), "a.txt"), "")
    np.testing.assert_array_equal(data.inputs["series"], np.float32(VALUES[:, :1]))


def test_gaps_and_unequal_lengths(save, load):
    data = load(save(UCR + "1\t1\tNaN\t3\tNaN\tNaN\n", "a.tsv"), "")
    assert data.inputs["series"][-1].tolist() == [[1, 2, 3, 0, 0]]
    assert data.inputs["mask"][-1].tolist() == [1, 1, 1, 0, 0]
    assert data.inputs["observed"][-1].tolist() == [[1, 0, 1, 0, 0]]
    assert data.inputs["length"].tolist() == [5] * 12 + [3]


@pytest.mark.parametrize(
    "text", [TS, "\ufeff" + TS.upper().replace("\n", " \r\n").replace(":", " : ")]
)
def test_ts(text, save, load, assert_inputs):
    path = save(text, "a.ts")
    data = load(path, "", path)
    np.testing.assert_array_equal(data.inputs["series"][:12], np.float32(VALUES))
    assert (data.test_rows, data.target.tolist()) == (12, [0, 1] * 12)
    assert_inputs(path, data, slice(12))


def test_ts_with_times_and_a_number_to_predict(save, load):
    rows = "".join(
        f"(2024-01-01 10:00:00,{n}),(2024-01-01 11:00:00,?),(2024-01-01 12:00:00,4):{n}\n"
        for n in range(12)
    )
    data = load(save(f"@timeStamps true\n@targetLabel true\n@data\n{rows}", "a.ts"), "")
    assert (data.schema.classes, data.target.tolist()) == ((), list(range(12)))
    assert data.inputs["series"][2].tolist() == [[2, 3, 4]]


@pytest.mark.parametrize(
    ("name", "text", "target", "cause"),
    [
        ("a.tsv", UCR, "y", "leave the target out"),
        ("a.tsv", UCR + "1\t2\tabout 3\n", "", "'about 3' on line 13"),
        ("a.ts", TS, "y", "leave the target out"),
        ("a.ts", TS + "1,2:1\n", "", "1 channel on line 17"),
        ("a.ts", TS + "1,2:3,4\n", "", "Line 17 .* ends in '3,4'"),
        ("a.ts", "@classLabel false\n@data\n1,2\n", "", "no labels"),
    ],
)
def test_faults_are_named(name, text, target, cause, save, load):
    with pytest.raises(UserError, match=cause):
        load(save(text, name), target)


def test_npz(tmp_path, load, assert_inputs):
    path = tmp_path / "a.npz"
    np.savez(path, X=VALUES, y=["up", "down"] * 6, lengths=[5, 3] * 6, size=VALUES[:, 0, 0])
    data = load(path, "")
    assert data.schema.classes == ("down", "up") and data.inputs["length"].tolist() == [5, 3] * 6
    np.testing.assert_array_equal(
        data.inputs["series"], np.float32(VALUES) * data.inputs["mask"][:, None]
    )
    assert_inputs(path, data)
    np.testing.assert_array_equal(load(path, "size").target, VALUES[:, 0, 0])

    np.savez(path, X_train=VALUES[:, 0], y_train=LABELS, X_test=VALUES[:3, 1], y_test=LABELS[:3])
    assert load(path, "").inputs["series"].shape == (15, 1, 5)
    table = load(path, "", layout="table")
    np.testing.assert_array_equal(
        table.inputs["x4"][-table.test_rows :], np.float32(VALUES[:3, 1, 4])
    )


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"X": VALUES.astype(object), "y": LABELS}, "Save plain arrays"),
        ({"X": VALUES, "y": LABELS[1:]}, r"12 series, but targets of shape \(11,\)"),
        ({"other": VALUES}, "has the arrays 'other'"),
    ],
)
def test_faulty_npz(arrays, cause, tmp_path, load):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(UserError, match=cause):
        load(tmp_path / "a.npz", "")


def lines(rows, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("target_type", ["classes", "number"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("new.tsv", lines(VALUES[:, 0])),
        ("new.txt", lines(VALUES[:, 0], "  ")),
        ("new.csv", lines(VALUES[:, 0], ",")),
        ("new.csv", lines(VALUES[:, 0], ";").replace(".", ",")),
        ("new.csv", lines([range(5), *VALUES[:, 0]], ",")),
        ("new.tsv", lines(["?", *row] for row in VALUES[:, 0])),
        ("new.tsv", lines([0, *row] for row in VALUES[:, 0])),
        ("new.ts", "@classLabel false\n@data\n" + lines(VALUES[:, 0], ",")),
        ("new.ts", "@classLabel true 1 2\n@data\n" + lines(VALUES[:, 0], ",")),
    ],
    ids=range(9),
)
@pytest.mark.filterwarnings("ignore:Left out the text above")
def test_series_to_predict_need_no_labels(name, text, target_type, save, load, assert_inputs):
    labels = LABELS if target_type == "classes" else VALUES[:, 1, 0]
    train = save(lines([y, *x] for y, x in zip(labels, VALUES[:, 0], strict=True)), "a.tsv")
    data = load(train, "", target_type=target_type)
    assert_inputs(train, data)
    assert_inputs(save(text, name), data)


def test_a_first_value_that_could_be_a_label_is_refused(save, load):
    schema = load(save(UCR, "a.tsv"), "").schema
    assert read_rows(save("0.5\t3\t4\n", "new.tsv"), schema).rows[0].tolist() == [[0.5, 3, 4]]
    path = save("1\t3\t4\t5\t6\n", "new.tsv")
    with pytest.raises(UserError, match="labels: false"):
        read_rows(path, schema)
    for labels, values in ((True, [3, 4, 5, 6]), (False, [1, 3, 4, 5, 6])):
        assert read_rows(path, schema, DataSettings(labels=labels)).rows[0].tolist() == [values]
