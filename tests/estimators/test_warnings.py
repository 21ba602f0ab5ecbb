"""An estimator warns of what was lost or guessed in reading X, and of nothing else."""

import warnings

import numpy as np
import pandas as pd
import pytest

from evogrove.estimators import EvoForestRegressor


@pytest.fixture
def tidy():
    """Return a frame that gets over 25 harmless notes, and its target."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=90)
    born = pd.Timestamp("1990-01-01") + pd.to_timedelta(rng.integers(9000, size=90), "D")
    columns = {f"mass {n}": [f"{v:.2f} kg" for v in rng.uniform(1, 9, 90)] for n in range(25)}
    columns |= {"born": born, "same": 1, "huge": x * 1e44}
    return pd.DataFrame(columns), x + rng.normal(0, 0.05, 90)


def warned_of(frame, y):
    model = EvoForestRegressor(0, graph="output: [\"lambda input: input['huge']\"]")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert model.fit(frame, y).score(frame, y) > 0.95
    return [str(warning.message) for warning in caught]


def test_harmless_notes_are_no_warnings(tidy):
    assert warned_of(*tidy) == []


def test_a_lost_cell_is_warned_of_behind_any_number_of_harmless_notes(tidy):
    frame, y = tidy
    frame["last"] = ["see note", *map(str, np.random.default_rng(1).normal(size=89))]
    assert warned_of(frame, y) == ["Column 'last': read 'see note' as missing."]
