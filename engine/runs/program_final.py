"""Ends a program run: picks the winner, tests it afresh, and says what the test showed."""

import json
import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import anyio

from evogrove.engine.machines import Programs
from evogrove.engine.programs.evaluator import Evaluate, Evaluation
from evogrove.engine.programs.noise.constructions import recheck
from evogrove.engine.programs.noise.detection import may_vary, reseeded
from evogrove.engine.programs.noise.estimates import same
from evogrove.engine.programs.noise.final_test import ENOUGH_INSTANCES, FinalScores, final_test
from evogrove.engine.runs.details import ProgramResult, ProgramSetup, ProgramStep, Scoring
from evogrove.engine.runs.program_history import brief_note
from evogrove.engine.runs.program_referee import Bench, CountedPrograms, Referee
from evogrove.engine.runs.run import SEED, Run
from evogrove.engine.text.wording import counted

SHARED_PROCESS = (
    "The task's evaluator loads each program into its own process, so the two were not kept apart "
    "and a program could have faked its score. Read the best one before you trust it."
)
_NO_GAIN = "The gain does not hold"


@dataclass(frozen=True)
class ProgramConclusion:
    """A run's winner, the estimates that the play-off `revised`, and the result without files."""

    winner: int | None
    score: float | None  # the search's own; higher is better
    result: ProgramResult
    revised: dict[int, float] = field(default_factory=dict)


def _fresh_seed(search_seed: int) -> int:
    """Return a seed that no program can guess, far from those that the search counted through."""
    return (search_seed + 2**28 + secrets.randbelow(2**30)) % 2**31


class Final:
    """The work of finishing one run. It may be cut off and begun again, with other seeds."""

    def __init__(self, run: Run, referee: Referee, programs: Programs) -> None:
        self._run, self._referee, self._programs = run, referee, CountedPrograms(programs)
        self._task, self._setup = referee.task, ProgramSetup.of(run.record.setup)
        self._scoring = referee.scoring or Scoring()
        self._notes: list[str] = []
        self._causes = ["", ""]  # of the winner's and the initial program's latest failures
        self._drift = 0.0

    async def conclude(self) -> ProgramConclusion:
        run = self._run
        revised: dict[int, float] = {}
        if (winner := run.best) is None or (score := run.best_score) is None:
            result = ProgramResult(headline="No program was scored.", confirmed=False)
            return ProgramConclusion(None, None, result)
        if self._referee.noisy:
            play_off = partial(self._play_off, winner, score)
            winner, revised = await self._referee.on_bench(self._programs, self._scoring, play_off)
            score = revised.get(winner, score)
        source = (await run.submission(winner)).source
        if not self._referee.noisy:
            await self._check_exact(winner, source, score)
        if self._scoring.noise == "exact" and not self._task.declared.test_instances:
            baseline = run.seed_score
            gained = winner != SEED and (baseline is None or not same(score, baseline))
            tested = FinalScores(score, (score, score), baseline, gained, 0, 0, 0)
        else:
            tested = await self._compare(winner, source)
        headline = self._headline(winner, tested)
        self._note_limits(winner, score, tested)
        if tested.confirmed and (luck := await self._luck_of_seeds(winner, source)):
            tested, headline = replace(tested, confirmed=False), f"{luck} {headline}"
        elif tested.confirmed and tested.trials and tested.baseline is not None:
            headline += " The gain is confirmed."
        shown = run.record.shown
        result = ProgramResult(
            holdout_score=shown(tested.score),
            holdout_interval=sorted(shown(end) or 0.0 for end in tested.interval or ()),
            baseline_score=shown(tested.baseline),
            confirmed=tested.confirmed,
            notes=self._notes + [SHARED_PROCESS] * self._setup.shared_process,
            headline=headline,
            evaluations=self._programs.count,
        )
        return ProgramConclusion(winner, score, result, revised)

    async def _play_off(
        self, leader: int, score: float, evaluate: Evaluate
    ) -> tuple[int, dict[int, float]]:
        race = self._referee.race(Bench(self._run, self._task, evaluate), self._scoring)
        winner = await race.play_off(leader)
        if self._scoring.timed:
            _, self._drift = race.noise(winner, score)
        if winner == leader:
            return winner, {}
        estimate = self._referee.estimates(race, leader, winner)[winner]
        return winner, self._run.overtaken_by(winner, estimate) | {winner: estimate}

    async def _check_exact(self, winner: int, source: str, score: float) -> None:
        """Check a score that the search took for exact, and treat it as noisy if it is not."""
        run, evaluate = self._run, self._programs.evaluate
        construction = json.loads(await run.store.state(run.id, winner) or "null")
        first = Evaluation(score=run.record.shown(score), construction=construction)
        if not self._scoring.construction or construction is None:
            self._scoring, _ = await self._referee.learn(
                winner, source, first, evaluate, thorough=True
            )
        if not self._scoring.construction:
            return
        again = await recheck(evaluate, self._task, construction, _fresh_seed(run.record.seed))
        if again is not None and same(again, first.score or 0.0):
            self._notes.append("The construction was checked again, and has this score.")
        elif again is not None and self._referee.scorer_may_vary:
            self._scoring = Scoring(noise="seed")
            return
        else:
            self._notes.append(
                "The construction was checked once, when it was found. The scorer does not take "
                "it as a program's answer, so it could not be checked again."
            )
        outcome = (await run.submission(winner)).outcome
        if may_vary(source) or (outcome and ProgramStep.of(outcome).inherited):
            self._notes.append(
                "The result is construction.json. The program may not find it again."
            )

    async def _compare(self, winner: int, source: str, *, reseed: bool = False) -> FinalScores:
        """Take the final test. With `reseed`, the seeds written in the programs change too."""
        task, run, timed = self._task, self._run, self._scoring.timed
        cases = [task.on([each]) for each in task.declared.test_instances]
        searched = len(task.search_instances) if cases else 1
        cases = cases or [task.on(task.search_instances)]
        sources = [source] if winner == SEED else [source, task.initial]

        async def pair(evaluate: Evaluate, case: int) -> tuple[float, float]:
            seed, scores = _fresh_seed(run.record.seed), [math.nan] * len(sources)
            for side in secrets.SystemRandom().sample(range(len(sources)), len(sources)):
                code = reseeded(sources[side], seed) if reseed else sources[side]
                evaluation = await evaluate(cases[case], code, seed)
                if evaluation.failure == "timeout" and not self._causes[side]:
                    evaluation = await evaluate(cases[case], code, seed)
                if (score := run.record.shown(evaluation.score)) is None:
                    self._causes[side] = brief_note(evaluation.cause)
                else:
                    scores[side] = score
            return scores[0], scores[-1]

        async def pairs(evaluate: Evaluate, indices: Sequence[int]) -> list[tuple[float, float]]:
            if timed:
                return [await pair(evaluate, case) for case in indices]
            done: dict[int, tuple[float, float]] = {}

            async def one(place: int) -> None:
                done[place] = await pair(evaluate, indices[place])

            try:
                async with anyio.create_task_group() as tasks:
                    for place in range(len(indices)):
                        tasks.start_soon(one, place)
            except ExceptionGroup as group:
                raise group.exceptions[0] from None
            return [done[place] for place in range(len(indices))]

        async def test(evaluate: Evaluate) -> FinalScores:
            noisy, run_pairs = reseed or self._scoring.noise != "exact", partial(pairs, evaluate)
            return await final_test(
                run_pairs, len(cases), searched, noisy=noisy, timed=timed, drift=self._drift
            )

        return await self._referee.on_bench(self._programs, self._scoring, test)

    async def _luck_of_seeds(self, winner: int, source: str) -> str:
        """Return a sentence if the gain is owed to a seed that the program fixes for itself."""
        if self._scoring.construction or reseeded(source, 1) == source:
            return ""
        tested = await self._compare(winner, source, reseed=True)
        if tested.confirmed or tested.score is None:  # a program may need its seed to be right
            return ""
        return (
            f"{_NO_GAIN} when the seeds written in the programs are changed: the best then scores "
            f"{self._figure(tested)} and the initial one {self._short(tested.baseline)}."
        )

    def _short(self, score: float | None, digits: int = 5) -> str:
        return f"{self._run.record.shown(score):.{digits}g}"

    def _digits(self, tested: FinalScores) -> int:
        """Return how many digits of the scores mean something."""
        low, high = tested.interval or (0.0, 0.0)
        if same(low, high):
            return 10
        return max(4, 2 + math.ceil(math.log10(max(abs(low), abs(high)) / (high - low))))

    def _figure(self, tested: FinalScores) -> str:
        assert tested.interval is not None
        short = partial(self._short, digits=self._digits(tested))
        low, high = map(short, sorted(tested.interval, reverse=self._task.minimise))
        return short(tested.score) + ("" if low == high else f" (95% interval {low} to {high})")

    def _headline(self, winner: int, tested: FinalScores) -> str:
        where = f" on {counted(tested.trials, 'fresh seed')}" if tested.trials else ""
        if count := len(self._task.declared.test_instances):
            where = f" on {counted(count, 'test instance')} that the search never saw"
        if tested.score is None:
            who = "No program beat the initial one, which" if winner == SEED else ""
            return (
                f"{who or f'{_NO_GAIN}: the best program'} failed {tested.failures} of "
                f"{counted(tested.trials, 'trial')}{where}. {self._causes[0]}"
            )
        figure = self._figure(tested)
        if winner == SEED:
            return f"No program beat the initial one, which scores {figure}{where}."
        initial = "fails"
        if tested.baseline is not None:
            initial = f"scores {self._short(tested.baseline, self._digits(tested))}"
        scores = f"best program scores {figure}{where}, where the initial one {initial}."
        return f"The {scores}" if tested.confirmed else f"{_NO_GAIN} beyond noise: the {scores}"

    def _note_limits(self, winner: int, score: float, tested: FinalScores) -> None:
        """Note what the headline leaves out."""
        notes, declared, start = self._notes, self._task.declared, self._setup.start
        count = len(declared.test_instances)
        if tested.trials and winner != SEED:
            notes.append(
                f"The search's own score for this program, {self._short(score)}, guided the "
                "search, so it is not the one to report."
            )
        if self._scoring.timed:
            notes.append(
                "Scores depend on this machine's speed and load. Only the two of the final test "
                "were taken side by side, so compare those."
            )
        for side, failures in enumerate((tested.failures, tested.baseline_failures)):
            if tested.score is not None and 0 < failures < tested.trials and self._causes[side]:
                notes.append(
                    f"The {('best', 'initial')[side]} program failed {failures} of the "
                    f"{tested.trials} trials, which are left out. {self._causes[side]}"
                )
        if 0 < count < ENOUGH_INSTANCES:
            notes.append(
                f"{counted(count, 'test instance')} can say little of other instances. Give "
                f"{ENOUGH_INSTANCES} or more as test_instances."
            )
        if declared.has_instances and not count and not self._scoring.construction:
            notes.append(
                "The task has no test_instances, so this score is on the instances that the "
                "search was fitted to."
            )
        if count and start and start.tested:
            notes.append("An earlier run that this one goes on from has scored the same test.")
