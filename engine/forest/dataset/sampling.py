"""The one way to take a sample of rows. Every n-th row would miss whatever alternates."""

import numpy as np


def sample_rows(count: int, limit: int, seed: int = 0) -> np.ndarray:
    """Return up to `limit` of the indices below `count`, drawn at random, in rising order."""
    if count <= limit:
        return np.arange(count)
    return np.sort(np.random.default_rng(seed).choice(count, limit, replace=False, shuffle=False))
