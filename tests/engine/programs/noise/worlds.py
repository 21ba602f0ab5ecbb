"""Simulated runs, in which the races and the final test meet noise of a known kind and size."""

import math
from dataclasses import dataclass

import numpy as np

from evogrove.engine.programs.noise.final_test import Comparison, final_test
from evogrove.engine.programs.noise.racing import FIRST_READINGS, Race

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
    comparison: Comparison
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
