"""Loads scikit-learn's handwritten digits as a table."""

from dataclasses import replace

import numpy as np
from sklearn.datasets import load_digits

from evogrove.engine.forest.dataset.schema import Dataset
from evogrove.tasks.data.formats.table import Table
from evogrove.tasks.data.inference.tables import table_dataset
from evogrove.tasks.data.settings import DataSettings


def digits(settings: DataSettings) -> Dataset:
    pixels, labels = load_digits(return_X_y=True)
    columns = {f"pixel_{n // 8}_{n % 8}": cells for n, cells in enumerate(pixels.T)}
    table = Table("digits", columns | {"digit": labels}, np.arange(1, len(labels) + 1))
    settings = settings.model_copy(update={"target_type": "classes"})
    dataset = table_dataset("digits", [table], "digit", settings)
    layout = "A row is an 8×8 image; `pixel_R_C` is the ink, 0 to 16, in row R and column C."
    return replace(dataset, notes=(layout, *dataset.notes))
