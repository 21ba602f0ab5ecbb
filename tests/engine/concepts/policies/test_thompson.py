from collections import Counter

import numpy as np
import pytest

from evogrove.engine.concepts import Directive, Guide, SelectionSettings
from evogrove.engine.concepts.models import scaling
from evogrove.engine.concepts.models.proposer_rates import ProposerRates
from evogrove.engine.concepts.models.sample import COLUMNS, Sample

WEIGHTS = {"good": 1.0, "fine": 0.6, "idle": 0.0, "bad": -1.0}


def guide_for(**options):
    return Guide(SelectionSettings(policy="thompson", **options))


def survey(score, count=80, guide=None):
    """Programs of random concepts, scored by a function of their number and concepts."""
    guide, rng = guide or guide_for(), np.random.default_rng(0)
    for number in range(count):
        names = [name for name in WEIGHTS if rng.random() < 0.5]
        value = score(number, names)
        guide.observe(number, names, value and value + rng.normal(0, 0.1))
    return guide


def additive(number, names):
    return sum(WEIGHTS[name] for name in names)


def utilities(guide):
    return {row.path: row.utility for row in guide.table()}


def draws(guide, count=100):
    return [guide.draw(np.random.default_rng(seed)) for seed in range(count)]


def test_a_few_huge_outliers_leave_the_order_of_utilities():
    wild = {5: 1e300, 17: -1e12, 40: 1e9}
    found = utilities(survey(lambda number, names: wild.get(number, additive(number, names))))
    assert sorted(found, key=found.get, reverse=True) == list(WEIGHTS)


def test_uncertainty_shrinks_with_evidence():
    few, many = (survey(additive, count).table() for count in (10, 160))
    assert all(b.uncertainty < a.uncertainty / 2 for a, b in zip(few, many, strict=True))


def test_gains_in_the_sixth_decimal_count_after_large_ones():
    guide = guide_for()
    for number, score in enumerate([0.9, 1.8, 2.4]):
        guide.observe(number, ["base"], score)
    for number in range(3, 23):
        polished = number % 2
        guide.observe(number, ["base", "polish" if polished else "jitter"], 2.635 + 1e-6 * polished)
    found = utilities(guide)
    assert found["polish"] > found["jitter"] + 0.5
    assert sum(draw.parent % 2 and draw.parent > 2 for draw in draws(guide)) > 75


def test_rounding_error_is_a_tie():
    scores = np.array([0.1 + 0.2, 0.3, 0.3, 0.1 + 0.2, 0.3])
    assert not scaling.standardise(scores, scores).any()


def test_failures_count_against_their_concepts():
    found = utilities(survey(lambda n, names: None if "idle" in names else additive(n, names)))
    assert found["idle"] < -0.5


def test_credit_goes_to_the_change_and_not_to_a_passenger():
    """One lineage is better for a reason with no name. `tweak` is common in it, and does harm."""
    guide, rng = guide_for(), np.random.default_rng(0)
    guide.observe(0, [], 0.0)
    guide.observe(1, [], 3.0)
    for number in range(2, 60):
        parent = number % 2
        tweaked = rng.random() < (0.85 if parent else 0.15)
        score = 3 * parent - 0.5 * tweaked + rng.normal(0, 0.1)
        guide.observe(number, ["tweak"] * tweaked, score, parent=parent)
    assert utilities(guide)["tweak"] < 0


def test_directives_try_the_good_and_avoid_the_bad():
    guide = guide_for(p_exploit=1)
    survey(additive, guide=guide)
    guide.observe(99, ["bad", "fine"], 50.0)
    asked = Counter((d.action, d.concept) for draw in draws(guide) for d in draw.directives)
    assert min(asked["try", "good"], asked["avoid", "bad"]) > 85
    assert not asked["avoid", "good"] and not asked["avoid", "fine"]


def test_a_plateau_keeps_the_draws_varied_and_avoids_nothing():
    guide, rng = guide_for(), np.random.default_rng(0)
    for number in range(300):
        guide.observe(
            number, ["base", f"idea/n{rng.integers(200)}"], 2.5, parent=number // 2 or None
        )
    found = draws(guide)
    directives = [each for draw in found for each in draw.directives]
    assert {each.action for each in directives} == {"try"}
    assert len({each.concept for each in directives}) > 30
    assert len({draw.parent for draw in found}) > 10


def test_pairs_are_found_only_where_there_are_some():
    def synergy(number, names):
        return additive(number, names) + 1.5 * ({"idle", "bad"} <= set(names))

    [pair] = survey(synergy).pairs()
    assert {pair.first, pair.second} == {"idle", "bad"}
    assert pair.utility > 3 * pair.uncertainty
    assert survey(additive).pairs() == []


def test_noise_over_many_concepts_seldom_yields_a_pair():
    def noise(rng):
        guide = guide_for()
        for number in range(200):
            guide.observe(number, [f"c{n}" for n in rng.integers(40, size=8)], rng.normal())
        return guide

    assert sum(bool(noise(np.random.default_rng(seed)).pairs()) for seed in range(30)) <= 2


def test_the_second_parent_brings_what_the_first_lacks():
    guide = guide_for(p_crossover=1, p_exploit=1)
    kinds = [(["left"], 2.0), (["right"], 1.9), (["idle"], 0.0), ([], 0.0)]
    for number in range(16):
        guide.observe(number, *kinds[number % 4])
    assert {frozenset((d.parent % 4, d.second_parent % 4)) for d in draws(guide)} == {
        frozenset((0, 1))
    }
    guide.observe(16, ["left", "right"], 4.0)
    assert {d.second_parent for d in draws(guide) if d.parent == 16} == {None}


def test_exploration_draws_the_elite_of_each_metric_cell():
    guide = guide_for(p_exploit=0)
    for number in range(40):
        guide.observe(number, ["a"], -number, metrics={"fixed": 1, "seconds": 10.0**number})
    assert {draw.parent for draw in draws(guide)} == {0, 10, 20, 30}


def test_without_metrics_exploration_draws_the_elite_of_each_concept():
    guide = guide_for(p_exploit=0)
    for number in range(30):
        guide.observe(number, [f"c{number // 10}"], -number)
    assert {draw.parent for draw in draws(guide)} == {0, 10, 20}


def test_the_proposers_habits_are_learned():
    guide, rng = guide_for(), np.random.default_rng(0)
    guide.observe(0, ["kept"], 0.0)
    for number in range(1, 250):
        wanted = ["easy", "hard"][number % 2]
        names = ["kept"] * (rng.random() < 0.6) + ["easy"] * (wanted == "easy")
        directives = [Directive(action="try", concept=wanted)]
        guide.observe(
            number, names + ["hard"] * (number == 2), 0.0, parent=0, directives=directives
        )
    sample = Sample(guide.history)
    habits = ProposerRates(sample)
    follow = {
        guide.tree.paths[n]: rate for n, rate in zip(sample.nodes, habits.follow, strict=True)
    }
    assert habits.keep == pytest.approx(0.6, abs=0.08)
    assert follow["easy"] > 0.9 and follow["hard"] < 0.1


def test_a_long_run_models_a_bounded_sample_but_rates_every_concept():
    guide, rng = guide_for(), np.random.default_rng(0)
    for number in range(3000):
        harmed = number < 500 and number % 10 == 0
        names = [f"n{rng.integers(600)}"] + ["old-mistake"] * harmed
        guide.observe(number, names, rng.normal() - 5 * harmed)
    guide.observe(3000, ["breakthrough"], 99.0)
    sample = Sample(guide.history)
    assert sample.active.shape[0] <= 320 and sample.active.shape[1] == COLUMNS
    assert guide.tree.find("breakthrough") in sample.nodes
    found = utilities(guide)
    assert min(found, key=found.get) == "old-mistake"


def test_of_two_equal_concepts_the_less_targeted_is_tried():
    guide = guide_for(directives=1, novelty_weight=0)
    for number in range(60):
        names = [["worn"], ["fresh"], []][number % 3]
        guide.observe(number, names, -(number // 3) / 9)
    guide.observe(60, [], 9.0)
    guide.targeted([Directive(action="try", concept="worn")] * 20)
    asked = Counter(each.concept for draw in draws(guide) for each in draw.directives)
    assert asked["fresh"] > 3 * asked["worn"]
