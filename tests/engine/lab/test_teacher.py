import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evogrove.engine.concepts import Directive
from evogrove.engine.lab import WORLDS, Teacher, World
from evogrove.engine.lab.teacher import SimulatedProgram


def teacher_in(seed=1, **world):
    return Teacher(World(**world), np.random.default_rng(seed))


def share(event, count=4000):
    rng = np.random.default_rng(0)
    return np.mean([event(rng) for _ in range(count)])


def test_branching_follows_equation_25():
    teachers = [teacher_in(seed, max_concepts=2000) for seed in range(600)]
    depths = np.bincount([len(lineage) for t in teachers for lineage in t.lineages]) / 600
    expected = np.cumprod([5 * math.exp(-0.9 * depth) for depth in range(3)])
    assert depths[1:4] == pytest.approx(expected, rel=0.08)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sampled_from(list(WORLDS)), st.integers(0, 1000))
def test_trees_are_capped_and_centred_and_programs_are_closed(name, seed):
    rng = np.random.default_rng(seed)
    teacher = Teacher(WORLDS[name], rng)
    assert 2 <= len(teacher.paths) - 1 <= WORLDS[name].max_concepts
    depths = [len(lineage) for lineage in teacher.lineages]
    assert np.bincount(depths, teacher.utilities) == pytest.approx(0)
    program = SimulatedProgram()
    for action in ("try", "avoid") * 10:
        directive = Directive(action=action, concept=rng.choice(teacher.paths[1:]))
        program = teacher.mutate(program, rng, [directive])
        assert all(teacher.parents[node] in {0, *program.concepts} for node in program.concepts)


def test_the_operator_and_the_extractor_keep_to_their_rates():
    teacher = teacher_in(new_concepts=0)
    parent = SimulatedProgram(frozenset({1}))
    wanted, unwanted = (
        Directive(action="try", concept="c2"),
        Directive(action="avoid", concept="c1"),
    )
    rates = [
        share(lambda rng: 1 in teacher.mutate(parent, rng).concepts),
        share(lambda rng: 2 in teacher.mutate(parent, rng, [wanted]).concepts),
        share(lambda rng: 1 in teacher.mutate(parent, rng, [unwanted]).concepts),
        share(lambda rng: teacher.extract(parent, rng) == ["c1"]),
    ]
    assert rates == pytest.approx([0.75, 0.8, 0.75 * 0.2, 0.9], abs=0.02)


@pytest.mark.parametrize("p_cross", [0, 0.5])
def test_a_second_parent_counts_only_where_the_world_says_so(p_cross):
    teacher, second = teacher_in(new_concepts=0, p_cross=p_cross), SimulatedProgram(frozenset({2}))
    found = share(lambda rng: 2 in teacher.mutate(SimulatedProgram(), rng, (), second).concepts)
    assert found == pytest.approx(p_cross, abs=0.02)


def test_fitness_is_equation_28():
    teacher, rng = teacher_in(), np.random.default_rng(0)
    scores = [teacher.score(SimulatedProgram(frozenset({1, 2})), rng) for _ in range(2000)]
    assert np.mean(scores) == pytest.approx(teacher.utilities[1:3].sum(), abs=0.01)
    assert np.std(scores) == pytest.approx(0.1, rel=0.1)


def test_the_teachers_log_odds_follow_its_utilities():
    teacher = teacher_in(max_depth=1, branching=12)
    odds = teacher.log_odds(np.random.default_rng(0), 0.25)
    assert np.corrcoef(odds[1:], teacher.utilities[1:])[0, 1] > 0.9
