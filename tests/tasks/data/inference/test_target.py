import numpy as np
import pytest

from evogrove.engine.errors import UserError


def table(y, **more):
    return {"a": np.random.default_rng(1).normal(size=len(y)).tolist(), **more, "y": y}


@pytest.mark.parametrize(
    ("cells", "options", "classes"),
    [
        (["yes", "no", "yes"], {}, ("no", "yes")),
        (["Yes", "no", "yes"], {"positive": False}, ("Yes", "no")),
        (["fraud", "not fraud", "fraud"], {}, ("not fraud", "fraud")),
        (["stay", "churn", "stay"], {}, ("stay", "churn")),
        (["stay", "churn", "stay"], {"positive": "Stay"}, ("churn", "stay")),
        ([1, -1, 1], {}, (-1, 1)),
        ([1, 0, 1], {"positive": 0}, (1, 0)),
        (["3.0", "1", "2"], {}, (1, 2, 3)),
        (["01", "02", "10"], {}, ("01", "02", "10")),
        (["low", "none", "high"], {}, ("high", "low", "none")),
        ([0.5, 1.5, 2.5], {"target_type": "classes"}, (0.5, 1.5, 2.5)),
    ],
)
def test_classes(cells, options, classes, load):
    data = load(table(cells * 10), **options)
    assert data.schema.classes == classes
    labels = [str(classes[int(code)]).lower() for code in data.target[:3]]
    assert labels == [str(cell).lower().removesuffix(".0") for cell in cells]


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        ([0.5, 1.5, 2.5] * 10, {}),
        (list(range(0, 90, 3)), {}),
        ([1, 2, 3] * 10, {"target_type": "number"}),
    ],
)
def test_numbers(cells, options, load):
    data = load(table(cells), **options)
    assert (data.schema.classes, data.target.tolist()) == ((), cells)


def test_the_target_keeps_all_its_digits(load):
    cells = [1e9 + n / 8 for n in range(30)]
    assert load(table(cells)).target.tolist() == cells


@pytest.mark.parametrize(
    ("cells", "options", "cause"),
    [
        (["a"] * 30, {}, "one class only, 'a'"),
        ([2.5] * 30, {}, "one class only"),
        (["a", "b"] * 3, {}, "at least 10"),
        (["a", "b"] * 15 + ["c"], {"rare_classes": "refuse"}, r"'c' \(1 row\).*rare_classes: drop"),
        ([f"name {n}" for n in range(30)], {}, "30 classes of one row each"),
        (["a"] * 30 + ["b"], {"rare_classes": "drop"}, "too rare.*add rows"),
        (["a", "b"] * 15, {"positive": "c"}, "positive cannot be 'c'"),
        (["a", "b", "c"] * 10, {"positive": "c"}, "positive does not apply"),
        ([0.5, 1.5, 2.5] * 10, {"rare_classes": "drop"}, "rare_classes does not apply"),
        (["a", "b"] * 15, {"target_type": "number"}, "also 'a'"),
    ],
)
def test_targets_that_cannot_be_learned(cells, options, cause, load):
    with pytest.raises(UserError, match=cause):
        load(table(cells), **options)


def test_rare_classes_can_be_dropped_or_merged(load):
    columns = table(["a", "c", "d", "c", "d", *["b", "a"] * 10])
    dropped, merged = (load(columns, rare_classes=how) for how in ("drop", "merge"))
    assert dropped.schema.classes == ("a", "b")
    np.testing.assert_array_equal(
        dropped.inputs["a"], np.float32(np.delete(columns["a"], [1, 2, 3, 4]))
    )
    assert any("Left out 4 rows of the rare classes" in note for note in dropped.notes)
    assert merged.schema.classes == ("a", "b", "(other)")
    assert merged.target[:6].tolist() == [0, 2, 2, 2, 2, 1]


def test_rows_without_a_target_are_counted(load):
    columns = table([0, "", 1, "NA", *[0, 1] * 10])
    data = load(columns)
    np.testing.assert_array_equal(data.inputs["a"], np.float32(np.delete(columns["a"], [1, 3])))
    assert "Left out 2 rows with no value for 'y' (first at line 3 of data.csv)." in data.notes


def test_a_misspelt_target_lists_the_nearest(sales, load):
    with pytest.raises(UserError, match=r"no column 'prise'.*nearest: 'price'"):
        load(sales, "prise")
    assert load(sales, " PRICE ").schema.target == "price"


@pytest.mark.parametrize("make", [int, "kind {}".format])
@pytest.mark.parametrize("sizes", [[8, 8, 5, 3], [2] * 52, [30, 20, 1, 2]])
def test_rare_classes_keep_their_rows(sizes, make, load):
    labels = [make(label + 1) for label, size in enumerate(sizes) for _ in range(size)]
    data = load(table(labels))
    assert [data.schema.classes[int(code)] for code in data.target] == labels


def test_a_full_stop_makes_no_new_label(load, save):
    test = save(table(["<=50K.", ">50K."] * 5), "test.csv")
    data = load(table(["<=50K", ">50K", ">50K."] * 10), test=test)
    assert data.schema.classes == ("<=50K", ">50K")
    assert data.target.tolist() == [0, 1, 1] * 10 + [0, 1] * 5


def test_labels_that_only_the_test_file_has(load, save):
    test = save(table(["a", "b", "a", "z"]), "test.csv")
    several, two = (load(table(list(known) * 10), test=test) for known in ("abc", "ab"))
    assert (several.schema.classes, several.test_rows) == (("a", "b", "c", "z"), 4)
    assert any("1 of its 4 rows: 'z'" in note and "as errors" in note for note in several.notes)
    assert (two.schema.classes, two.test_rows, len(two.inputs["a"])) == (("a", "b"), 3, 23)
    assert any("1 of its 4 rows: 'z'" in note and "left out" in note for note in two.notes)
    with pytest.raises(UserError, match=r"task file lacks.*'a', 'b', 'z'.*which has 'x', 'y'"):
        load(table(["x", "y"] * 10), test=test)


def test_a_code_for_missing_in_the_target_leaves_its_rows_out(load):
    rng = np.random.default_rng(0)
    columns = {"x": rng.normal(size=40), "y": [-999, -999, *rng.uniform(5, 50, 38).round(1)]}
    dataset = load(columns)
    assert len(dataset.target) == 38 and "code for missing" in dataset.notes[0]
    assert load(columns, numbers=["y"]).target.min() == -999
