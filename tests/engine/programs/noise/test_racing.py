"""Simulated runs, in which the races and the final test meet noise of a known kind and size."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

from evogrove.engine.programs.noise.final_test import FinalScores, final_test
from evogrove.engine.programs.noise.racing import FIRST_READINGS, Race

pytestmark = pytest.mark.anyio

LEVEL = -50.0  # like a time, negated
NULLS = 30


class World:
    """A score has a deviation of 1. `shared` and `drift` are shares of its variance."""

    def __init__(self, seed, *, shared=0.0, drift=None, heavy=False):
        self.rng = np.random.default_rng(seed)
        self.shared, self.drift, self.heavy = shared, drift or 0.0, heavy
        self.timed = drift is not None
        self.gains, self.seeds, self.load, self.evaluations = {}, {}, self.rng.normal(), 0

    async def measure(self, program, round):
        self.evaluations += 1
        if self.rng.random() < 0.1:
            self.load = self.rng.normal()
        own = self.rng.standard_t(3) / math.sqrt(3) if self.heavy else self.rng.normal()
        parts = [self.seeds.setdefault(round, self.rng.normal()), self.load, own]
        weights = np.sqrt([self.shared, self.drift, 1 - self.shared - self.drift])
        return LEVEL + self.gains.get(program, 0.0) + float(weights @ parts)


@dataclass
class Simulated:
    winner_gain: float
    comparison: FinalScores
    cost: float  # evaluations for each program, the final test's among them

    @property
    def covered(self):
        low, high = self.comparison.interval
        return low <= LEVEL + self.winner_gain <= high


async def simulate(world, gain):
    """Run 30 changes that do nothing, with one of the given `gain` somewhere among them."""
    programs = NULLS + 1 + bool(gain)
    world.gains[int(world.rng.integers(1, programs))] = gain
    race, leader = Race([], world.measure, drifts=world.timed, timed=world.timed), 0
    await race.fill(leader, FIRST_READINGS)
    for challenger in range(1, programs):
        await race.fill(challenger, 1)
        if (await race.challenge(leader, challenger)).wins():
            leader = challenger
    winner = await race.play_off(leader)

    async def pair():
        seed, order = -world.evaluations, world.rng.permutation(2).tolist()
        scores = {side: await world.measure([winner, 0][side], seed) for side in order}
        return scores[0], scores[1 if winner else 0]

    async def pairs(instances):
        return [await pair() for _ in instances]

    _, drift = race.noise(winner, LEVEL)
    comparison = await final_test(pairs, noisy=True, timed=world.timed, drift=drift)
    return Simulated(world.gains.get(winner, 0.0), comparison, world.evaluations / programs)


KINDS = [
    {},
    {"heavy": True},
    {"shared": 0.7},
    {"drift": 0.0},
    {"drift": 0.7},
    {"drift": 0.4, "heavy": True},
]


async def test_a_gain_of_one_and_a_half_deviations_is_found_and_confirmed_cheaply():
    runs = [await simulate(World(seed, **kind), 1.5) for seed, kind in enumerate(KINDS * 12)]
    # The target is 0.9, and this allows for the sampling error of so few runs.
    assert np.mean([run.winner_gain > 0 and run.comparison.confirmed for run in runs]) >= 0.86
    assert np.mean([run.cost for run in runs]) <= 3
    assert np.mean([run.covered for run in runs]) >= 0.9


async def test_changes_that_do_nothing_are_seldom_confirmed():
    runs = [await simulate(World(seed, **kind), 0) for seed, kind in enumerate(KINDS * 4)]
    assert sum(run.comparison.confirmed for run in runs) <= 1


async def raced(scores):
    """Race program 1 against program 0, where `scores(program, round)` gives each reading."""

    async def measure(program, round):
        return scores(program, round)

    race = Race([], measure, drifts=False, timed=False)
    await race.fill(0, FIRST_READINGS)
    await race.fill(1, 1)
    return await race.challenge(0, 1), race


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
async def test_shared_seeds_show_a_gain_far_below_the_noise(unit):
    standing, _ = await raced(lambda program, round: unit * (math.sin(9 * round) + program / 100))
    assert standing.wins()


async def test_a_renaming_loses_at_once():
    standing, _ = await raced(lambda program, round: math.sin(9 * round))
    assert (standing.wins(), standing.readings) == (False, 1)


async def test_an_answer_stored_for_the_first_seed_does_not_win():
    standing, _ = await raced(lambda p, round: math.sin(9 * round) + 100 * (p == 1 and round == 0))
    assert not standing.wins()


async def test_a_challenger_that_fails_on_a_later_seed_is_out():
    _, race = await raced(lambda p, round: None if p and round else math.sin(9 * round) + 9 * p)
    assert race.failed == {1}


async def test_a_leader_that_no_longer_runs_is_replaced():
    standing, _ = await raced(lambda program, round: math.sin(9 * round) if program else None)
    assert standing.wins()
