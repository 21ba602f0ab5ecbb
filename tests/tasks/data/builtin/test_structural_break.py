import numpy as np
import pytest
from scipy import stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score

from evogrove.tasks.data.loading import load_dataset
from evogrove.tasks.data.settings import DataSettings


def generate(rows):
    return load_dataset("structural-break", settings=DataSettings(rows=rows))


def lag(x, k):
    x = x - x.mean()
    return x[k:] @ x[:-k] / (x @ x)


def describe(x):
    z = (x - x.mean()) / x.std()
    q = np.quantile(x, [0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99])
    power = np.abs(np.fft.rfft(z)[1:]) ** 2
    share = power / power.sum()
    return {
        "spread": np.log(x.std()),
        "absolute": np.log(np.abs(x - q[3]).mean()),
        "quartiles": np.log(q[4] - q[2]),
        "range": np.log(q[5] - q[1]),
        "steps": np.log(np.abs(np.diff(x)).mean()),
        "largest": np.log(np.abs(x).max()),
        "skew": (z**3).mean(),
        "quantile skew": (q[5] + q[1] - 2 * q[3]) / (q[5] - q[1]),
        "kurtosis": np.log((z**4).mean()),
        "tails": np.log((q[6] - q[0]) / (q[4] - q[2])),
        "peakedness": np.abs(z).mean(),
        "positive": (x > 0).mean(),
        "crossings": np.diff(z > 0).mean(),
        "peak": np.log(share.max() * len(share) / np.log(len(share))),
        "entropy": -(share * np.log(share * len(share))).sum(),
        **{f"lag {k}": lag(x, k) for k in (1, 2, 5)},
        **{f"absolute lag {k}": lag(np.abs(z), k) for k in (1, 5)},
    }


def compare(pre, post):
    before, after = describe(pre), describe(post)
    grid = np.quantile(pre, np.linspace(0.01, 0.99, 99))
    gap = np.searchsorted(np.sort(post), grid) / len(post) - np.linspace(0.01, 0.99, 99)
    weight = np.sqrt(len(pre) * len(post) / (len(pre) + len(post)))
    changes = {name: after[name] - before[name] for name in before}
    changes |= {
        "mean": (post.mean() - pre.mean()) / pre.std(),
        "median": (np.median(post) - np.median(pre)) / pre.std(),
        "rank sum": gap.mean(),
        "Kolmogorov-Smirnov": np.abs(gap).max(),
        "Cramer-von Mises": np.sqrt((gap**2).mean()),
        "Anderson-Darling": np.sqrt(
            (gap**2 / np.linspace(0.01, 0.99, 99) / np.linspace(0.99, 0.01, 99)).mean()
        ),
        "Wasserstein": np.abs(np.quantile(post, np.linspace(0.01, 0.99, 99)) - grid).mean()
        / pre.std(),
    }
    return {
        **changes,
        **{f"size of {name}": abs(value) for name, value in changes.items()},
        **{f"test of {name}": abs(value) * weight for name, value in changes.items()},
        **{f"{name} after": value for name, value in after.items()},
        **{f"{name} before": value for name, value in before.items()},
        "length before": len(pre),
        "length after": len(post),
    }


def segments(data):
    inputs = data.inputs
    for row in range(len(data.target)):
        yield [
            inputs[n][row, : int(inputs[f"{n}_len"][row])].astype(float) for n in ("pre", "post")
        ]


@pytest.fixture(scope="module")
def data():
    return generate(3000)


def test_no_statistic_suffices_but_a_combination_does(data):
    rows = [compare(pre, post) for pre, post in segments(data)]
    table = np.array([list(row.values()) for row in rows])
    single = {n: roc_auc_score(data.target, c) for n, c in zip(rows[0], table.T, strict=True)}
    assert {name: auc for name, auc in single.items() if not 0.35 < auc < 0.65} == {}
    model = HistGradientBoostingClassifier(max_depth=3, max_iter=60, max_bins=32, random_state=0)
    assert cross_val_score(model, table, data.target, cv=3, scoring="roc_auc").mean() > 0.75


def test_shapes_are_the_papers(data):
    inputs = data.inputs
    assert data.target.mean() == pytest.approx(0.291, abs=0.001)
    for name, low, high in (("full", 1258, 3478), ("pre", 1000, 2499), ("post", 250, 999)):
        values, mask, length = (inputs[name + end] for end in ("", "_mask", "_len"))
        assert values.shape == (3000, high) and np.isfinite(values).all()
        assert low <= length.min() and length.max() <= high
        assert np.array_equal(mask, np.arange(high) < length[:, None])
        assert not values[mask == 0].any()
    assert {array.dtype for array in inputs.values()} == {np.dtype("float32")}
    joined = np.concatenate(next(segments(data)))
    assert np.array_equal(inputs["full"][0, : int(inputs["full_len"][0])], joined)


def test_series_have_heavy_tails_clusters_and_mixed_scales(data):
    series = [pre for pre, _ in segments(data)][:400]
    assert 3 < np.median([stats.kurtosis(x) for x in series]) < 7
    assert abs(np.median([lag(x, 1) for x in series])) < 0.03
    assert 0.1 < np.median([lag(np.abs(x), 1) for x in series]) < 0.3
    assert max(map(np.std, series)) > 300 * min(map(np.std, series))


def test_the_same_size_gives_the_same_series():
    one, other = generate(50), generate(50)
    assert np.array_equal(one.inputs["full"], other.inputs["full"])
    assert np.array_equal(one.target, other.target)
