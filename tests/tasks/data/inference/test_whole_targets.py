import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from evogrove.tasks.data.inference.whole_targets import suited_to_metric


def codes(rng, labels, rows=1500, shares=None):
    which = rng.choice(len(labels), rows, p=shares)
    x = rng.normal(size=(len(labels), 6))[which] + rng.normal(size=(rows, 6))
    return x, np.array(labels)[which]


def quantity(rng, make, rows=1500):
    x = rng.normal(size=(rows, 6))
    return x, make((x[:, 0] + x[:, 1] + rng.normal(size=rows)) / 3**0.5).astype(int)


ZIPF = 1 / np.arange(1, 41)
CLASSES = {
    "digits": lambda rng: codes(rng, range(10)),
    "a hundred labels": lambda rng: codes(rng, range(100)),
    "codes with gaps": lambda rng: codes(rng, [101, 205, 310, 412, 518, 623, 730]),
    "labels by frequency": lambda rng: codes(rng, range(40), 3000, ZIPF / ZIPF.sum()),
}
NUMBERS = {
    "ratings": lambda rng: quantity(rng, lambda z: np.rint(6 + z).clip(3, 9)),
    "even ratings": lambda rng: quantity(rng, lambda z: np.digitize(z, [-0.8, -0.25, 0.25, 0.8])),
    "counts": lambda rng: quantity(rng, lambda z: rng.poisson(np.exp(z / 2))),
    "mostly none": lambda rng: quantity(rng, lambda z: (z > 0.5) * rng.poisson(5, len(z))),
    "ages": lambda rng: quantity(rng, lambda z: 45 + 12 * z),
    "noise": lambda rng: quantity(rng, lambda z: rng.integers(100, size=len(z))),
}


def text(x, y, name="y"):
    return pd.DataFrame(x.round(3)).add_prefix("x").assign(**{name: y}).to_csv(index=False)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("case", [*CLASSES, *NUMBERS])
def test_the_data_tells_codes_from_quantities(case, seed, load):
    x, y = (CLASSES | NUMBERS)[case](np.random.default_rng(seed))
    data = load(text(x, y))
    assert bool(data.schema.classes) == (case in CLASSES)
    labels = np.array(data.schema.classes)
    np.testing.assert_array_equal(
        labels[data.target.astype(int)] if labels.size else data.target, y
    )
    assert f"`target_type: {'number' if case in CLASSES else 'classes'}`" in data.notes[0]


@pytest.mark.parametrize("name", ["iris", "wine", "digits"])
def test_well_known_classes_stay_classes(name, load):
    assert load(text(*getattr(datasets, f"load_{name}")(return_X_y=True))).schema.classes


def test_a_name_is_only_a_hint(load):
    rng = np.random.default_rng(0)
    assert load(text(*CLASSES["a hundred labels"](rng), "score"), "score").schema.classes
    assert not load(text(*NUMBERS["ratings"](rng), "class"), "class").schema.classes
    assert load(text(*NUMBERS["noise"](rng), "itemCode"), "itemCode").schema.classes


def test_a_row_number_does_not_order_the_codes_of_a_sorted_file(load):
    x, y = codes(np.random.default_rng(0), range(8))
    assert load(text(np.c_[np.arange(len(y)), x], np.sort(y))).schema.classes


def test_a_metric_or_an_option_for_classes_overrules_the_guess(load):
    x, y = NUMBERS["ratings"](np.random.default_rng(0))
    number, classes = load(text(x, y)), load(text(x, y), target_type="classes")
    switched = suited_to_metric(number, "accuracy")
    assert switched.schema == classes.schema
    np.testing.assert_array_equal(switched.target, classes.target)
    np.testing.assert_array_equal(suited_to_metric(switched, "mae").target, y)
    assert suited_to_metric(number, None) is suited_to_metric(number, "rmse") is number
    assert suited_to_metric(classes, "rmse") is classes
    assert load(text(x, y), rare_classes="drop").schema.classes


@pytest.mark.parametrize("sizes", [[60, 30, 12, 5, 2], [2] * 52])
def test_the_labels_of_series_stay_classes(sizes, load, tmp_path):
    y = np.repeat(np.arange(len(sizes)), sizes)
    x = np.random.default_rng(0).normal(size=(len(y), 30)) + y[:, None] * (len(sizes) == 5)
    np.savez(tmp_path / "series.npz", X=x, y=y)
    assert len(load(tmp_path / "series.npz", "").schema.classes) == len(sizes)
