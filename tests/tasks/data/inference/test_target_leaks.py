import re

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn import datasets

from evogrove.engine.errors import UserError
from evogrove.engine.forest.dataset.schema import Column, Dataset, Schema
from evogrove.tasks.data.inference.target_leaks import find_leaks
from evogrove.tasks.data.loading import dataset_from_memory

ROWS = 300
RNG = np.random.default_rng(2)
A, B, C, NOISE = RNG.normal(size=(4, ROWS))
COINS = (A > 0).astype(int)
LEVEL = RNG.integers(6, size=ROWS)
WHOLE = RNG.integers(50, size=(2, ROWS))
START = pd.Timestamp("2021-03-01") + pd.to_timedelta(RNG.integers(10**8, size=ROWS), "s")
SECONDS = RNG.integers(10**6, size=ROWS)
END = START + pd.to_timedelta(SECONDS, "s")
PATIENT = RNG.permutation(np.arange(ROWS) // 6)
ILL = RNG.integers(2, size=50)[PATIENT]


def text(y, **columns):
    return pd.DataFrame({"noise": NOISE, **columns, "y": y}).to_csv(index=False)


def gappy(values, first):
    return np.where(np.arange(len(values)) % 23 == first, np.nan, values)


def leaks(x, y, classes=()):
    """Return the sets of columns of an array that would stop a run."""
    columns = tuple(Column(name=str(place), kind="number") for place in range(x.shape[1]))
    schema = Schema(layout="table", target="y", classes=classes, columns=columns)
    inputs = {column.name: np.float32(cells) for column, cells in zip(columns, x.T, strict=True)}
    found = find_leaks(Dataset("data", schema, inputs, np.float64(y)), ())
    return [set(map(int, leak.columns)) for leak in found if leak.certain]


LEAKS = {
    "relabelled": (COINS, {"p": np.where(COINS, "left", "stayed")}),
    "other units": (A, {"p": 32 + 1.8 * A}),
    "threshold": (COINS, {"p, or: q": gappy(A, 0)}),
    "bands": (np.digitize(A, [-1.2, -0.4, 0.4, 1.2]), {"p": A}),
    "levels": (LEVEL % 2, {"p": np.array(list("uvwxyz"))[LEVEL]}),
    "levels of a number": (LEVEL**2 + 0.5, {"p": np.array(list("uvwxyz"))[LEVEL]}),
    "missing": (COINS, {"p": np.where(COINS, B, np.nan)}),
    "missing for one class": (np.array(list("uvwxyz"))[LEVEL], {"p": np.where(LEVEL, np.nan, B)}),
    "missing at zero": (A.clip(0), {"p": np.where(COINS, B, np.nan)}),
    "two at once": (COINS, {"p": A, "q": 1 - COINS}),
    "sum": (A + B, {"p": A, "q": B}),
    "rounded": ((A - B + C).round(1), {"p": A.round(2), "q": B.round(2), "r": C.round(2)}),
    "gaps": (A, {"p": gappy(900 * B, 1), "q": gappy(900 * B + A, 2)}),
    "typos": (np.r_[50, (A + B)[1:]], {"p": A, "q": B}),
    "blank fee": (A + (C > 0.5) * C, {"p": A, "q": np.where(C > 0.5, C, np.nan)}),
    "counts": (WHOLE.sum(0), {"p": WHOLE[0], "q": WHOLE[1]}),
    "nights": ((END.normalize() - START.normalize()).days, {"p": START.date, "q": END.date}),
    "minutes": (SECONDS // 60, {"p": START, "q": END}),
}


@pytest.mark.parametrize("case", LEAKS)
def test_a_leak_is_refused_and_both_remedies_work(case, load):
    y, columns = LEAKS[case]
    with pytest.raises(UserError, match="the target 'y' away") as refusal:
        load(text(y, **columns))
    drop, keep = map(yaml.safe_load, re.findall(r"`(.*?)`", str(refusal.value)))
    assert drop["drop"] == keep["keep"] == list(columns)
    assert list(load(text(y, **columns), **drop).inputs) == ["noise"]
    assert list(load(text(y, **columns), **keep).inputs) == ["noise", *columns]


FAIR = {
    "product": (A * B, {"p": A, "q": B}),
    "curve": (np.exp(A), {"p": A}),
    "curve on a grid": ((LEVEL - 2.2) ** 2, {"p": LEVEL}),
    "weighted law": (2 * A - 3 * B, {"p": A, "q": B}),
    "nearly equal weights": (A + 1.1 * B, {"p": A, "q": B}),
    "noisy sum": ((A + B + C / 50).round(3), {"p": A.round(3), "q": B.round(3)}),
    "noisy sum of counts": (WHOLE.sum(0) + C / 4, {"p": WHOLE[0], "q": WHOLE[1]}),
    "threshold on a sum": (A + B > 0, {"p": A, "q": B}),
    "strong predictor": (A + B / 10 > 0, {"p": A}),
    "patients": (ILL, {"p": [f"P{n}" for n in PATIENT], "q": A[PATIENT]}),
    "patients by number": (PATIENT < 20, {"subject": PATIENT}),
    "patients' scores": (A[PATIENT], {"p": [f"P{n}" for n in PATIENT]}),
    "sorted file": (np.sort(COINS), {"p": np.arange(ROWS)}),
    "one positive": (A.max() == A, {"p": A, "q": A.max() == A}),
}


@pytest.mark.parametrize("case", FAIR)
def test_laws_entities_and_luck_are_no_leaks(case, load):
    y, columns = FAIR[case]
    assert list(load(text(y, **columns)).inputs) == ["noise", *columns]


def test_a_column_in_the_targets_order_gets_a_warning(load):
    note = load(text(A, p=np.exp(-A))).notes[0]
    assert "'p' may give the target away" in note and "drop: [p]" in note


def test_keeping_part_of_a_sum_is_not_enough(load):
    with pytest.raises(UserError, match=r"`drop: \[noise, q\]`, or `keep: \[p, q\]`"):
        load(text(A + B, p=A, q=B), keep=["p"], drop=["noise"])


@pytest.mark.parametrize("seed", range(12))
def test_a_sum_is_found_among_correlated_columns(seed):
    rng = np.random.default_rng(seed)
    rows, width = [(60, 10), (500, 100), (300, 1500)][seed % 3]
    x = (rng.normal(size=(rows, width)) + rng.normal(size=(rows, 1))) * rng.uniform(5, 15, width)
    terms = rng.choice(width, rng.integers(2, 6), replace=False)
    y = x[:, terms] @ rng.choice([-1, 1], len(terms))
    x[rng.random(x.shape) < 0.01] = np.nan
    assert leaks(x.round(2), y.round(2)) == [set(terms)]


def test_a_small_difference_is_found_in_a_wide_table():
    x = np.random.default_rng(0).normal(size=(ROWS, 2000)) * 1000
    x[:, 1500] = x[:, 7] + A
    assert leaks(x, A) == [{7, 1500}]


def test_chance_stops_no_run():
    rng = np.random.default_rng(0)
    for _ in range(40):
        y = rng.permutation(24) < rng.integers(1, 4)
        x = np.c_[rng.normal(size=(24, 40)), rng.random((24, 60)) < 0.06]
        x[:, :10][rng.random((24, 10)) < 0.06] = np.nan
        assert leaks(x, y, (0, 1)) == []


def test_an_attribute_of_a_few_patients_may_split_them_by_chance():
    patient = np.arange(600) % 12
    x = np.c_[np.random.default_rng(0).normal(size=12)[patient], patient < 6]
    assert leaks(x, patient < 6, (0, 1)) == []


@pytest.mark.parametrize("name", ["iris", "wine", "digits", "breast_cancer", "diabetes"])
def test_well_known_tables_have_no_leak(name):
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    assert leaks(x, y, () if name == "diabetes" else tuple(range(y.max() + 1))) == []


def test_in_memory_a_leak_is_a_note():
    data = dataset_from_memory(pd.DataFrame({"p": A, "q": B}), A - B, classify=False)
    assert "'p' - 'q'" in data.notes[0] and "drop" not in data.notes[0]
