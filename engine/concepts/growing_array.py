"""Provides an array that grows at its end."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike


class GrowingArray:
    """Appending takes constant amortised time, and reading `values` makes no copy."""

    def __init__(self, dtype: DTypeLike) -> None:
        self._data = np.zeros(16, dtype)
        self._size = 0

    def __len__(self) -> int:
        return self._size

    @property
    def values(self) -> np.ndarray:
        return self._data[: self._size]

    def append(self, value: float) -> None:
        self._reserve(1)
        self._data[self._size] = value
        self._size += 1

    def extend(self, values: Sequence[float] | np.ndarray) -> None:
        self._reserve(len(values))
        self._data[self._size : self._size + len(values)] = values
        self._size += len(values)

    def _reserve(self, extra: int) -> None:
        if self._size + extra > len(self._data):
            # The spare half is never touched, so it takes no memory until it is used.
            grown = np.empty(2 * self._size + extra, self._data.dtype)
            grown[: self._size] = self.values
            self._data = grown
