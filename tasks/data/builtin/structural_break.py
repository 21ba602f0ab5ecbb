"""Generates series in the shapes of the structural-break task (EvoForest, section 4).

Each is an autoregression with GARCH(1, 1) volatility and skewed, heavy-tailed shocks, at a scale
of its own. In a positive series one property changes at the boundary.
"""

import numpy as np

from evogrove.engine.forest.dataset.schema import Dataset, Schema
from evogrove.engine.forest.runtime.padding import encode_segments
from evogrove.tasks.data.inference.long_tables import SEGMENT_TARGET
from evogrove.tasks.data.inference.series import segment_shapes

ROWS = 10_001
POSITIVE_SHARE = 2909 / 10_001
PRE, POST, FULL = (1000, 2499), (250, 999), (1258, 3478)
"""These are the least and greatest lengths before the boundary, after it, and in all."""
BREAKS = {
    **dict.fromkeys(("mean", "scale", "tails", "skew", "clustering"), 1),
    **dict.fromkeys(("lag_1", "lag_2", "cycle"), 2),
}
"""The kinds of break that alter the order of values, not their distribution, are likeliest."""
BURN_IN = 100
BLOCK = 2048


def structural_break(rows: int = ROWS) -> Dataset:
    rng = np.random.default_rng(rows)
    positive = rng.permutation(rows) < round(POSITIVE_SHARE * rows)
    weights = np.array(list(BREAKS.values()))
    kinds = np.where(positive, rng.choice(len(BREAKS), rows, p=weights / weights.sum()), -1)
    post = rng.integers(POST[0], POST[1] + 1, rows)
    pre = rng.integers(PRE[0], PRE[1] + 1, rows).clip(FULL[0] - post, FULL[1] - post)
    pairs = []
    for start in range(0, rows, BLOCK):
        block = slice(start, start + BLOCK)
        values = _simulate(rng, kinds[block])
        pairs += [
            (series[PRE[1] - before : PRE[1] + after], int(before))
            for series, before, after in zip(values, pre[block], post[block], strict=True)
        ]
    shapes = segment_shapes(FULL[1], PRE[1], POST[1])
    return Dataset(
        name="structural-break",
        schema=Schema(layout="segments", target=SEGMENT_TARGET, classes=(0, 1), shapes=shapes),
        inputs=encode_segments(shapes, pairs),
        target=positive.astype(np.float64),
        notes=(
            "The series are generated. `pre` and `post` are the parts of `full` before and after "
            "a boundary, and class 1 means that the process behind the values changed there.",
        ),
    )


def _simulate(rng: np.random.Generator, kinds: np.ndarray) -> np.ndarray:
    """Return (series, steps) values that break at step `PRE[1]` as `BREAKS[kind]`, unless -1."""
    count = len(kinds)

    def draw(low: float, high: float) -> np.ndarray:
        return rng.uniform(low, high, count).astype(np.float32)

    sign = np.sign(draw(-1, 1))
    size = draw(0.6, 1.4)
    change = {name: size * (kinds == kind) for kind, name in enumerate(BREAKS)}
    before = {
        "mean": draw(-0.05, 0.05),
        "scale": np.ones(count, np.float32),
        "lag_1": draw(-0.18, 0.18),
        "lag_2": draw(-0.1, 0.1),
        "tails": draw(0.06, 0.17),
        "skew": draw(-0.08, 0.08),
        "clustering": draw(0.08, 0.22),
        "cycle": np.zeros(count, np.float32),
    }
    flipped = np.where(sign > 0, before["tails"] + 0.1 * size, 0)
    after = {
        "mean": before["mean"] + 0.17 * sign * change["mean"],
        "scale": np.exp(0.4 * sign * change["scale"]),
        "lag_1": before["lag_1"] + 0.2 * sign * change["lag_1"],
        "lag_2": before["lag_2"] + 0.2 * sign * change["lag_2"],
        "tails": np.where(change["tails"] > 0, flipped, before["tails"]),
        "skew": before["skew"] + 0.2 * sign * change["skew"],
        "clustering": np.where(change["clustering"] > 0, (sign > 0) * 0.35, before["clustering"]),
        "cycle": 0.26 * change["cycle"],
    }
    persistence, frequency = draw(0.88, 0.97), 2 * np.pi / draw(5, 60)
    variance = np.ones(count, np.float32)
    last = earlier = np.zeros(count, np.float32)
    parts = []
    for regime, steps in ((before, BURN_IN + PRE[1]), (after, POST[1])):
        values = _shocks(rng, steps, regime["tails"], regime["skew"])
        reaction, lag_1 = regime["clustering"].astype(np.float32), regime["lag_1"]
        floor, carry = 1 - persistence, persistence - reaction
        for step in range(steps):
            shock = np.sqrt(variance) * values[step]
            # The cap keeps one extreme shock from ruling the rest of its series.
            variance = floor + reaction * np.minimum(shock * shock, 50) + carry * variance
            earlier, last = last, lag_1 * last + regime["lag_2"] * earlier + shock
            values[step] = last
        values += regime["cycle"] * np.sin(np.arange(steps, dtype=np.float32)[:, None] * frequency)
        parts.append(values * regime["scale"] + regime["mean"])
    values = np.concatenate(parts)[BURN_IN:]
    clock = np.arange(len(values), dtype=np.float32)[:, None]

    def wander() -> np.ndarray:
        return np.sin(clock * (2 * np.pi / draw(1000, 5000)) + draw(0, 2 * np.pi))

    # Level and volatility drift slowly in every series, so not every difference is a break.
    values = values * np.exp(draw(0, 0.3) * wander()) + draw(0, 0.12) * wander()
    return (values * np.exp(draw(-7, 0))).T.copy()


def _shocks(
    rng: np.random.Generator, steps: int, tails: np.ndarray, skew: np.ndarray
) -> np.ndarray:
    """Draw (steps, series) shocks of Tukey's g-and-h kind, with mean 0 and variance 1."""

    def g_and_h(normal: np.ndarray) -> np.ndarray:
        return (normal + skew * normal**2 / 2) * np.exp(tails.astype(np.float32) * normal**2 / 2)

    # The moments come from quadrature, as a sample's own would tie the two sides together.
    nodes, weights = np.polynomial.hermite_e.hermegauss(48)
    weights, transformed = weights / weights.sum(), g_and_h(nodes[:, None])
    mean = weights @ transformed
    spread = np.sqrt(weights @ (transformed - mean) ** 2)
    shocks = g_and_h(rng.standard_normal((steps, len(tails)), dtype=np.float32))
    return (shocks - mean.astype(np.float32)) / spread.astype(np.float32)
