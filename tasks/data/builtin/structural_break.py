"""Generated series in the shapes of the structural-break task (EvoForest, section 4).

Each is an autoregression with GARCH(1, 1) volatility and skewed, heavy-tailed shocks, at a scale
of its own. In a positive series one property changes at the boundary.
"""

import numpy as np

from evogrove.engine.forest.dataset.schema import Dataset, Schema
from evogrove.engine.forest.runtime.encoding import encode_segments
from evogrove.tasks.data.inference.series import segment_shapes

ROWS = 10_001
POSITIVE_SHARE = 2909 / 10_001
PRE, POST, FULL = (1000, 2499), (250, 999), (1258, 3478)
"""The least and greatest lengths."""
BREAKS = {
    "mean": 1,
    "scale": 1,
    "tails": 1,
    "skew": 1,
    "clustering": 1,
    "memory": 2,
    "echo": 2,
    "cycle": 2,
}
"""Each kind's weight. Those that alter the order of values, not their distribution, weigh most."""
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
        schema=Schema(
            layout="segments", target="structural_breakpoint", classes=(0, 1), shapes=shapes
        ),
        inputs=encode_segments(shapes, pairs),
        target=positive.astype(np.float64),
        notes=(
            "The series are generated. `pre` and `post` are the parts of `full` before and after "
            "a boundary, and class 1 means that the process behind the values changed there.",
        ),
    )


def _simulate(rng: np.random.Generator, kinds: np.ndarray) -> np.ndarray:
    """(series, steps) with every boundary at step `PRE[1]`. `kinds` index `BREAKS`; -1 is none."""
    count = len(kinds)

    def draw(low: float, high: float) -> np.ndarray:
        return rng.uniform(low, high, count).astype(np.float32)

    sign = np.sign(draw(-1, 1))
    size = draw(0.6, 1.4)
    change = {name: size * (kinds == kind) for kind, name in enumerate(BREAKS)}
    before = {
        "mean": draw(-0.05, 0.05),
        "scale": np.ones(count, np.float32),
        "memory": draw(-0.18, 0.18),
        "echo": draw(-0.1, 0.1),
        "tails": draw(0.06, 0.17),
        "skew": draw(-0.08, 0.08),
        "clustering": draw(0.08, 0.22),
        "cycle": np.zeros(count, np.float32),
    }
    flipped = np.where(sign > 0, before["tails"] + 0.1 * size, 0)
    after = {
        "mean": before["mean"] + 0.17 * sign * change["mean"],
        "scale": np.exp(0.4 * sign * change["scale"]),
        "memory": before["memory"] + 0.2 * sign * change["memory"],
        "echo": before["echo"] + 0.2 * sign * change["echo"],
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
        reaction, memory = regime["clustering"].astype(np.float32), regime["memory"]
        floor, carry = 1 - persistence, persistence - reaction
        for step in range(steps):
            shock = np.sqrt(variance) * values[step]
            # The cap keeps one extreme shock from ruling the rest of its series.
            variance = floor + reaction * np.minimum(shock * shock, 50) + carry * variance
            earlier, last = last, memory * last + regime["echo"] * earlier + shock
            values[step] = last
        values += regime["cycle"] * np.sin(np.arange(steps, dtype=np.float32)[:, None] * frequency)
        parts.append(values * regime["scale"] + regime["mean"])
    values = np.concatenate(parts)[BURN_IN:]
    clock = np.arange(len(values), dtype=np.float32)[:, None]

    def wander() -> np.ndarray:
        return np.sin(clock * (2 * np.pi / draw(1000, 5000)) + draw(0, 2 * np.pi))

    # Level and volatility drift slowly in every series, so not each difference is a break.
    values = values * np.exp(draw(0, 0.3) * wander()) + draw(0, 0.12) * wander()
    return (values * np.exp(draw(-7, 0))).T.copy()


def _shocks(
    rng: np.random.Generator, steps: int, tails: np.ndarray, skew: np.ndarray
) -> np.ndarray:
    """(steps, series) of Tukey's g-and-h kind, with mean 0 and variance 1."""

    def bend(normal: np.ndarray) -> np.ndarray:
        return (normal + skew * normal**2 / 2) * np.exp(tails.astype(np.float32) * normal**2 / 2)

    # Moments by quadrature: scaling by a sample's own would tie the two sides together.
    nodes, weights = np.polynomial.hermite_e.hermegauss(48)
    weights, bent = weights / weights.sum(), bend(nodes[:, None])
    mean = weights @ bent
    spread = np.sqrt(weights @ (bent - mean) ** 2)
    shocks = bend(rng.standard_normal((steps, len(tails)), dtype=np.float32))
    return (shocks - mean.astype(np.float32)) / spread.astype(np.float32)
