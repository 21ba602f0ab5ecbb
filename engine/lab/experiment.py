"""This module runs the server's own Guide against teachers, over many seeds in parallel."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed

from evogrove.engine.concepts import Guide, SelectionSettings
from evogrove.engine.lab.teacher import SimulatedProgram, Teacher
from evogrove.engine.lab.trace import Trace, trace_of
from evogrove.engine.lab.worlds import World

# A seed has independent random streams, so that every policy meets the same teachers.
_TEACHER, _OPERATOR, _POLICY, _REFERENCE = range(4)


class Simulation(NamedTuple):
    """This is a simulated run, with the noiseless fitness of its best-scoring program."""

    trace: Trace
    worth: float


class Truth(NamedTuple):
    """These are a concept's true utility (CCTS Eq. 29) and log odds (CCTS Eq. 35)."""

    utility: float
    log_odds: float


def teacher_for(world: World, seed: int) -> Teacher:
    return Teacher(world, np.random.default_rng([seed, _TEACHER]))


def simulate(
    teacher: Teacher, settings: SelectionSettings, steps: int, seed: int, islands: int = 1
) -> Simulation:
    """Simulate one search from a program with no concepts. The islands take turns."""
    chance, rng = (np.random.default_rng([seed, stream]) for stream in (_OPERATOR, _POLICY))
    guide = Guide(settings, islands)
    programs = [SimulatedProgram()]
    guide.observe(0, [], teacher.score(programs[0], chance), island=None)
    for step in range(1, steps + 1):
        island = step % islands
        draw = guide.draw(rng, island)
        guide.targeted(draw.directives)
        second = None if draw.second_parent is None else programs[draw.second_parent]
        child = teacher.mutate(programs[draw.parent], chance, draw.directives, second)
        programs.append(child)
        guide.observe(
            step,
            teacher.extract(child, chance),
            teacher.score(child, chance),
            parent=draw.parent,
            island=island,
            directives=draw.directives,
        )
    winner = programs[np.nanargmax(guide.history.scores)]
    return Simulation(trace_of(guide, settings.policy), teacher.worth(winner))


def _truths(world: World, seed: int, good_fraction: float) -> dict[str, Truth]:
    teacher = teacher_for(world, seed)
    odds = teacher.log_odds(np.random.default_rng([seed, _REFERENCE]), good_fraction)
    return {
        path: Truth(teacher.utilities[node], odds[node]) for path, node in teacher.nodes.items()
    }


@dataclass(frozen=True)
class Experiment:
    """An experiment simulates one run for each seed in a world.

    The results do not depend on `jobs`, where -1 uses every core. `progress` is called once for
    each finished run.
    """

    world: World
    steps: int
    seeds: Sequence[int]
    islands: int = 1
    jobs: int = -1
    progress: Callable[[], object] = lambda: None

    def run(self, settings: SelectionSettings, teacher_seed: int | None = None) -> list[Simulation]:
        """Simulate each seed, with a teacher of its own unless `teacher_seed` names one for all."""

        def call(seed: int) -> object:
            teacher = teacher_for(self.world, seed if teacher_seed is None else teacher_seed)
            return delayed(simulate)(teacher, settings, self.steps, seed, self.islands)

        return list(self._gather(map(call, self.seeds)))

    def truths(self, good_fraction: float) -> list[dict[str, Truth]]:
        """Return the true values of each concept, for the teacher of each seed."""
        calls = (delayed(_truths)(self.world, seed, good_fraction) for seed in self.seeds)
        return list(self._gather(calls))

    def sweep(
        self, settings: SelectionSettings, branchings: Sequence[float], shares: Sequence[float]
    ) -> np.ndarray:
        """Return final best scores by branching ratio, `p_exploit` and seed (CCTS Figure 8)."""
        finals = np.empty((len(branchings), len(shares), len(self.seeds)))
        for i, branching in enumerate(branchings):
            varied = replace(self, world=self.world.model_copy(update={"branching": branching}))
            for j, share in enumerate(shares):
                runs = varied.run(settings.model_copy(update={"p_exploit": share}))
                finals[i, j] = [run.trace.best()[-1] for run in runs]
        return finals

    def _gather(self, calls: Iterable[object]) -> Iterator:
        for result in Parallel(self.jobs, return_as="generator")(calls):
            self.progress()
            yield result
