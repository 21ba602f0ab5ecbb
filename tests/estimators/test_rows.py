import numpy as np
import pandas as pd
import polars as pl
import pytest

from evogrove.engine.forest.dataset.schema import Column, Schema
from evogrove.estimators import EvoForestClassifier
from evogrove.estimators.rows import new_rows, training_rows

Y = np.arange(24) % 2
RNG = np.random.default_rng(0)
ARRAYS = [RNG.normal([[label], [0]], size=(2, 20 + n % 3)) for n, label in enumerate(Y)]
FRAMES = [pd.DataFrame({"a": a, "b": b}) for a, b in ARRAYS]
NESTED = pd.DataFrame({name: [frame[name] for frame in FRAMES] for name in "ab"})
POLARS = [pl.DataFrame({"a": a, "b": b}) for a, b in ARRAYS]


@pytest.mark.filterwarnings("ignore:Lengths run")
def test_series_as_frames_give_what_arrays_give():
    plain = EvoForestClassifier(steps=0).fit(ARRAYS, Y)
    expected = plain.predict_proba(ARRAYS)
    np.testing.assert_allclose(plain.predict_proba(FRAMES), expected)
    np.testing.assert_allclose(plain.predict_proba([pd.DataFrame(a) for a in ARRAYS]), expected)
    for given in (FRAMES, NESTED, POLARS):
        model = EvoForestClassifier(steps=0).fit(given, Y)
        assert model.feature_names_in_.tolist() == ["a", "b"]
        for rows in (ARRAYS, POLARS, NESTED[["b", "a"]], [frame[["b", "a"]] for frame in FRAMES]):
            np.testing.assert_allclose(model.predict_proba(rows), expected)
    with pytest.raises(ValueError, match=r"Series 1 has the columns \['a'\], not \['a', 'b'\]"):
        model.predict([frame[["a"]] for frame in FRAMES])


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([frame.assign(who="me") for frame in FRAMES], "'who' of series 1 is not a run of numbers"),
        ([frame.assign(at=pd.Timestamp(0)) for frame in FRAMES], "leave out times"),
        (NESTED.assign(age=3), "'age' of series 1"),
        ([*FRAMES[1:], ARRAYS[0]], "Series 24 has the columns"),
    ],
)
def test_frames_that_are_no_series_are_refused(rows, cause):
    with pytest.raises(ValueError, match=cause):
        EvoForestClassifier(steps=0).fit(rows, Y)


def test_columns_that_the_schema_leaves_out_are_skipped():
    frame, estimator = pd.DataFrame({"row": [0, 1], "size": [5, 7]}), EvoForestClassifier()
    training_rows(estimator, frame)
    columns = (Column(name="size", kind="number"),)
    schema = Schema(layout="table", target="y", columns=columns, array_columns=("row", "size"))
    assert {k: list(v) for k, v in new_rows(estimator, frame, schema).items()} == {"size": [5, 7]}
