import itertools
from collections import Counter
from math import log

import numpy as np
import pytest
from scipy import stats

from evogrove.engine.concepts import Guide, SelectionSettings
from evogrove.engine.concepts.models import contrastive

# The root, a, a/b and c.
PARENTS = np.array([0, 0, 1, 0])
IN_GOOD = np.array([2, 2, 1, 0])
IN_BAD = np.array([6, 3, 0, 4])

ARCHIVE = [(["a/b"], 9), (["a"], 8), (["a", "c"], 5), (["a"], 4), (["a", "c"], 3)]
ARCHIVE += [(["c"], 2), (["c"], 1), ([], None)]


def guide_for(policy, **settings):
    guide = Guide(SelectionSettings(policy=policy, **settings))
    for number, (concepts, score) in enumerate(ARCHIVE):
        guide.observe(number, concepts, score)
    return guide


def likelihood(counts, b):
    """CCTS Eq. 14, written out."""
    eta = (counts + 0.1) / (counts[PARENTS] + 10.1)
    return np.prod([eta[v] ** b[v] * (1 - eta[v]) ** (b[PARENTS[v]] - b[v]) for v in (1, 2, 3)])


def ratio(b):
    return likelihood(IN_GOOD, b) / likelihood(IN_BAD, b)


def frequencies(guide, pick, keys, draws=3000):
    rng = np.random.default_rng(0)
    counts = Counter(pick(guide.draw(rng)) for _ in range(draws))
    assert set(counts) <= set(keys)
    return [counts[key] / draws for key in keys]


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([1, 8, 3, 4, 5, 6, 7, 2], [1, 6]),
        ([5, 5, 5, 1], [0, 1, 2]),
        ([np.nan] * 7 + [-3], [7]),
        ([np.nan, np.nan], []),
    ],
)
def test_good_is_the_top_quarter_with_ties_and_without_failures(scores, expected):
    assert np.flatnonzero(contrastive.good(np.array(scores, float), 0.25)).tolist() == expected


def test_table_gives_equation_36():
    rows = {row.path: (row.utility, row.count) for row in guide_for("ccts").table()}
    assert rows == {
        "a": (pytest.approx(log(2.1 / 12.1) - log(3.1 / 16.1)), 5),
        "a/b": (pytest.approx(log(1.1 / 12.1) - log(0.1 / 13.1)), 1),
        "c": (pytest.approx(log(0.1 / 12.1) - log(4.1 / 16.1)), 4),
    }


def test_regrouped_log_weight_is_the_likelihood_ratio():
    terms = contrastive.log_weight_terms(IN_GOOD, IN_BAD, PARENTS, np.arange(4) > 0)
    valid = [(1, a, b, c) for a, b, c in itertools.product((0, 1), repeat=3) if b <= a]
    assert sum(likelihood(IN_GOOD, b) for b in valid) == pytest.approx(1)
    assert [terms @ b for b in valid] == pytest.approx([log(ratio(b)) for b in valid])


def test_uncertainty_matches_the_beta_posteriors():
    good, bad = stats.beta(40.1, 70), stats.beta(60.1, 250)
    ratios = np.log(good.rvs(50_000, random_state=0) / bad.rvs(50_000, random_state=1))
    found = contrastive.uncertainty(np.array([100, 40]), np.array([300, 60]), np.array([0, 0]))
    assert found[1] == pytest.approx(ratios.std(), rel=0.03)


def test_directive_chances_are_equation_23():
    chances = contrastive.directive_chances(np.log([3, 1]), np.array([3, 0]), 0.05, 1)
    assert chances == pytest.approx([0.95 * 0.75 + 0.05 * 0.2, 0.95 * 0.25 + 0.05 * 0.8])


RATIOS = np.array([ratio((1, "a" in c or "a/b" in c, "a/b" in c, "c" in c)) for c, _ in ARCHIVE])


@pytest.mark.parametrize(
    ("policy", "exploited"),
    [
        ("ccts", RATIOS[:7]),
        ("greedy", [1, 0, 0, 0, 0, 0, 0]),
        ("k-elite", [1, 1, 1, 1, 1, 0, 0]),
        ("uniform", [1] * 7),
    ],
)
def test_parents_follow_the_mixture(policy, exploited):
    expected = 0.85 * np.divide(exploited, np.sum(exploited)) + 0.15 / 7
    found = frequencies(guide_for(policy), lambda draw: draw.parent, range(7))
    assert found == pytest.approx(expected, abs=0.025)


def test_the_one_directive_is_a_leaf_and_its_novelty_fades():
    guide = guide_for("greedy", novelty_weight=1)
    rng = np.random.default_rng(0)
    directives = next(d for d in iter(lambda: guide.draw(rng).directives, 0) if d[0].concept == "c")
    for _ in range(3):
        guide.targeted(directives)
    keys = [(("try", "a/b"),), (("try", "c"),)]
    found = frequencies(guide, lambda d: tuple((x.action, x.concept) for x in d.directives), keys)
    assert found == pytest.approx([0.8, 0.2], abs=0.025)
