import csv
import io
from datetime import date, timedelta

import numpy as np
import pytest

from evogrove.engine.forest.runtime.encoding import encode
from evogrove.tasks.data.loading import load_dataset, read_rows
from evogrove.tasks.data.settings import DataSettings


@pytest.fixture
def sales():
    """Thirty clean rows, as a dict of columns, with the target `y`."""
    rng = np.random.default_rng(0)
    return {
        "city": rng.choice(["New York", "Oslo", "São Paulo"], 30).tolist(),
        "day": [date(2024, 1, 1) + timedelta(int(n)) for n in rng.integers(300, size=30)],
        "price": rng.normal(0, 2000, 30).round(2).tolist(),
        "stock": rng.integers(3000, size=30).tolist(),
        "y": rng.choice(["yes", "no"], 30).tolist(),
    }


@pytest.fixture
def as_text():
    def write(columns, separator=","):
        text = io.StringIO()
        rows = [list(columns), *zip(*columns.values(), strict=True)]
        csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
        return text.getvalue()

    return write


@pytest.fixture
def save(tmp_path, as_text):
    """Write columns, text or bytes to a file."""

    def write(content, name="data.csv"):
        content = as_text(content) if isinstance(content, dict) else content
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def load(save):
    """Load a path, or whatever `save` takes, with options as keywords."""

    def read(content, target="y", test=None, **options):
        path = content if hasattr(content, "suffix") else save(content)
        return load_dataset(path, target, test, DataSettings(**options))

    return read


@pytest.fixture
def assert_inputs():
    """Check that a data set, a file or raw rows give the inputs of `expected`."""

    def check(given, expected, rows=slice(None)):
        if hasattr(given, "suffix"):
            given = read_rows(given, expected.schema).rows
        if hasattr(given, "inputs"):
            np.testing.assert_array_equal(given.target, expected.target)
            inputs = given.inputs
        else:
            inputs = encode(expected.schema.model_dump(), given)
        assert inputs.keys() == expected.inputs.keys()
        for name, values in inputs.items():
            np.testing.assert_array_equal(values, expected.inputs[name][rows], name, strict=True)

    return check
