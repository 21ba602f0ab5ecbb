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
        (["a", "b"] * 15 + ["c"] * 3, {}, r"too rare to split: 'c' \(3 rows\).*rare_classes: drop"),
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


NOISE = np.random.default_rng(2).normal(size=(3, 200)).round(3)
COINS = (NOISE[0] > 0).astype(int)


@pytest.mark.parametrize(
    ("y", "leak"),
    [
        (COINS, np.where(COINS, "left", "stayed")),
        (COINS, 1 - COINS),
        (NOISE[0], 32 + 1.8 * NOISE[0]),
    ],
)
def test_a_copy_of_the_target_is_refused(y, leak, load):
    columns = table(y.tolist(), leak=leak.tolist())
    with pytest.raises(UserError, match=r"'leak' gives the target 'y' away.*drop: \[leak\]"):
        load(columns)
    assert list(load(columns, drop=["leak"]).inputs) == ["a"]
    assert list(load(columns, keep=["leak"]).inputs) == ["a", "leak"]


@pytest.mark.parametrize(
    ("y", "leak"),
    [(COINS, NOISE[0]), (COINS, np.where(COINS, NOISE[1], np.nan)), (NOISE[0], np.exp(-NOISE[0]))],
)
def test_a_column_that_settles_the_target_is_named(y, leak, load):
    notes = load(table(y.tolist(), leak=leak.tolist())).notes
    assert "'leak' gives the target away" in notes[0] and "drop: [leak]" in notes[0]


@pytest.mark.parametrize("y", [NOISE[1] * NOISE[2], NOISE[1] + NOISE[2], COINS])
def test_formulas_and_coin_flips_are_good_data(y, load):
    data = load(table(y.tolist(), b=NOISE[1].tolist(), c=NOISE[2].tolist(), id=list(range(200))))
    assert [column.kind for column in data.schema.columns] == ["number"] * 3 + ["id"]
    assert not any("Warning" in note for note in data.notes)
