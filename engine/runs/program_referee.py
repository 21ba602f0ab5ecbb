"""Scores a run's programs as often as their noise needs, and decides which one leads."""

import json
from collections.abc import Awaitable, Callable
from functools import cached_property, partial
from typing import TypeVar

import anyio

from evogrove.engine.errors import UserError
from evogrove.engine.machines import Programs
from evogrove.engine.programs.evaluation.refusals import why_no_start
from evogrove.engine.programs.evaluator import Evaluate, Evaluation
from evogrove.engine.programs.noise.constructions import recheck
from evogrove.engine.programs.noise.detection import classify, may_vary, reads_clock, varying_lines
from evogrove.engine.programs.noise.estimates import Reading, same
from evogrove.engine.programs.noise.racing import FIRST_READINGS, Race, recent
from evogrove.engine.programs.task.definition import ProgramTask
from evogrove.engine.runs.details import ProgramSetup, ProgramStep, Scoring
from evogrove.engine.runs.program_history import Changes
from evogrove.engine.runs.run import SEED, Run
from evogrove.engine.store import StoredOutcome

RECORD = "record.json"  # in a run's folder: the best construction of the run that it goes on from
_AUDIT_STEPS = 40  # a new best with no new sign of chance in it is run again at most this often
_OUT_OF_REACH = -4.0  # standard errors, beyond which no play-off will make a program the best
# These failures may be the machine's doing, so the same program may be sent again.
_TRANSIENT = ("timeout", "crash", "scorer")

T = TypeVar("T")


class CountedPrograms:
    """Passes evaluations on to `programs`, and counts them."""

    def __init__(self, programs: Programs) -> None:
        self._programs = programs
        self.count = 0

    async def _counted(
        self, evaluate: Evaluate, task: ProgramTask, code: str, seed: int
    ) -> Evaluation:
        self.count += 1
        return await evaluate(task, code, seed)

    async def evaluate(self, task: ProgramTask, code: str, seed: int = 0) -> Evaluation:
        return await self._counted(self._programs.evaluate, task, code, seed)

    async def alone(self, work: Callable[[Evaluate], Awaitable[T]]) -> T:
        return await self._programs.alone(lambda evaluate: work(partial(self._counted, evaluate)))


class Bench:
    """Runs a run's programs again, on the seeds that they share, and remembers why any failed."""

    def __init__(self, run: Run, task: ProgramTask, evaluate: Evaluate) -> None:
        self._run, self._evaluate = run, evaluate
        self._task = task.on(task.search_instances)  # a threshold is for the first evaluation
        self.sources: dict[int, str] = {}
        self.failures: dict[int, Evaluation] = {}

    async def measure(self, program: int, round: int) -> float | None:
        if program not in self.sources:
            self.sources[program] = (await self._run.submission(program)).source
        seed = (self._run.record.seed + round * self._task.declared.repeats) % 2**32
        evaluation = await self._evaluate(self._task, self.sources[program], seed)
        if evaluation.failure:
            cause = f"It scored at first, but failed when run with seed {seed}. {evaluation.cause}"
            self.failures[program] = evaluation.model_copy(update={"cause": cause})
        return self._run.record.shown(evaluation.score)


class Referee:
    """A referee knows only what `absorb` has told it, so every server rebuilds it from the log."""

    def __init__(self, run: Run, changes: Changes) -> None:
        self._run, self._changes = run, changes
        self.scoring: Scoring | None = None  # None until a program has been scored
        self.deviation = 0.0
        self._readings: list[Reading] = []
        self._audited = 0  # the step of the latest audit
        self._harmless: set[int] = set()  # the `varying_lines` of programs that proved exact

    @cached_property
    def task(self) -> ProgramTask:
        return ProgramTask.read(self._run.folder / "task")

    @cached_property
    def _scorer(self) -> str:
        return self.task.scorer_source()

    @cached_property
    def scorer_may_vary(self) -> bool:
        return may_vary(self._scorer)

    @property
    def noisy(self) -> bool:
        return self.scoring is not None and self.scoring.noise != "exact"

    def absorb(self, step: ProgramStep, source: str) -> None:
        if step.scoring:
            self._harmless |= varying_lines(source)
            self._audited = self._run.steps
            # A step that ran beside the one that found noise knew nothing of it.
            if not self.noisy or step.scoring.timed:
                self.scoring = step.scoring
        if step.readings:
            self._readings = recent([*self._readings, *step.readings], self._run.best)
            self.deviation = step.deviation or self.deviation

    async def on_bench(
        self, programs: Programs, scoring: Scoring, work: Callable[[Evaluate], Awaitable[T]]
    ) -> T:
        """Do `work`, with a machine to itself if it is timed."""
        return await (programs.alone(work) if scoring.timed else work(programs.evaluate))

    def race(self, bench: Bench, scoring: Scoring) -> Race:
        drifts = scoring.noise == "clock"
        return Race(self._readings, bench.measure, drifts=drifts, timed=scoring.timed)

    def estimates(self, race: Race, leader: int, challenger: int) -> dict[int, float]:
        scores = {each.program: self._changes.score(each.program) for each in race.readings}
        return race.scores(leader, challenger, {n: s for n, s in scores.items() if s is not None})

    async def judge(self, number: int, source: str, programs: Programs) -> StoredOutcome:
        """Evaluate a program, and race it against the best if scores are noisy."""
        counted = CountedPrograms(programs)
        outcome = await self._judge(number, source, counted)
        detail = outcome.detail | ProgramStep(evaluations=counted.count).stored()
        return outcome.model_copy(update={"detail": detail})

    async def _judge(self, number: int, source: str, programs: Programs) -> StoredOutcome:
        if self.scoring and self.noisy:
            work = partial(self._challenge, number, source, self.scoring, None, [])
            return await self.on_bench(programs, self.scoring, work)
        evaluate = programs.evaluate
        first = await evaluate(self.task, source, self._run.record.seed)
        if number == SEED and (problem := why_no_start(first.score, first.refused)):
            raise UserError(problem)
        if number == SEED and (record := await self._inherited(first, evaluate)):
            return self._outcome(record, scoring=Scoring(construction=True), inherited=True)
        if not self._needs_audit(first, source):
            return self._outcome(first)
        scoring, taken = await self.learn(
            number, source, first, evaluate, thorough=not self.scoring
        )
        if scoring.noise == "exact":
            return self._outcome(first, scoring=scoring)
        work = partial(self._challenge, number, source, scoring, first, taken)
        return await self.on_bench(programs, scoring, work)

    def _leads(self, evaluation: Evaluation) -> bool:
        score, best = self._run.record.shown(evaluation.score), self._run.best_score
        return score is not None and (best is None or score > best)

    def _needs_audit(self, first: Evaluation, source: str) -> bool:
        """Say whether a score that has been taken for exact must be shown to be so."""
        if first.score is None or self.scoring is None or first.timed:
            return first.score is not None
        if self.scoring.construction or not self._leads(first):
            return False
        due = self._run.steps >= self._audited + _AUDIT_STEPS
        return due or not varying_lines(source) <= self._harmless

    def _may_construct(self, evaluation: Evaluation) -> bool:
        declared = self.task.declared
        is_algorithm = declared.test_instances or declared.repeats > 1 or evaluation.timed
        return evaluation.construction is not None and not is_algorithm

    async def _is_product(self, evaluation: Evaluation, evaluate: Evaluate) -> bool:
        """Say whether the evaluation's construction has its score whatever the seed."""
        if not self._may_construct(evaluation) or evaluation.score is None:
            return False
        if not self.scorer_may_vary:
            return True
        seed = (self._run.record.seed + 1) % 2**32
        again = await recheck(evaluate, self.task, evaluation.construction, seed)
        return again is not None and same(again, evaluation.score)

    async def learn(
        self, number: int, source: str, first: Evaluation, evaluate: Evaluate, *, thorough: bool
    ) -> tuple[Scoring, list[Reading]]:
        """Find what a program's `first` score depends on. Also return the readings that it took."""
        if first.timed:
            return Scoring(noise="clock", timed=True), []
        if await self._is_product(first, evaluate):
            return Scoring(construction=True), []
        bench = Bench(self._run, self.task, evaluate)
        bench.sources[number] = source
        reading = Reading(number, 0, self._run.record.shown(first.score) or 0.0)
        suspect = thorough and (self.scorer_may_vary or may_vary(source))
        noise, taken = await classify(reading, bench.measure, suspect=suspect)
        if noise == "exact":
            return Scoring(construction=self._may_construct(first)), []
        # Once the scorer has repeated itself, a clock can only be the program's.
        timed = noise == "clock" and self.scoring is None and reads_clock(self._scorer)
        return Scoring(noise=noise, timed=timed), taken

    async def _inherited(self, rerun: Evaluation, evaluate: Evaluate) -> Evaluation | None:
        """Return the earlier run's record, if it stands here and its program has now missed it."""
        path, shown = anyio.Path(self._run.folder / RECORD), self._run.record.shown
        start = ProgramSetup.of(self._run.record.setup).start
        if start is None or not await path.exists():
            return None
        construction, score = json.loads(await path.read_bytes()), start.record
        if score is None:
            score = await recheck(evaluate, self.task, construction, self._run.record.seed)
        ours, theirs = shown(rerun.score), shown(score)
        if theirs is None or (ours is not None and ours >= theirs):
            return None
        record = Evaluation(score=score, construction=construction, seconds=rerun.seconds)
        stands = start.record is not None or await self._is_product(record, evaluate)
        return record if stands else None

    async def _challenge(
        self,
        number: int,
        source: str,
        scoring: Scoring,
        first: Evaluation | None,
        taken: list[Reading],
        evaluate: Evaluate,
    ) -> StoredOutcome:
        run, learnt = self._run, None if first is None else scoring
        first = first or await evaluate(self.task, source, run.record.seed)
        if (score := run.record.shown(first.score)) is None:
            return self._outcome(first)
        await run.catch_up()
        bench, leader = Bench(run, self.task, evaluate), run.best
        bench.sources[number] = source
        race = self.race(bench, scoring)
        for reading in (Reading(number, 0, score), *taken):
            race.add(reading)
        if leader is None:
            await race.fill(number, FIRST_READINGS)
            leader, won, in_reach = number, True, True
        else:
            standing = await race.challenge(leader, number)
            if number in race.failed:
                others = [each for each in race.taken if each.program != number]
                return self._outcome(bench.failures[number], scoring=learnt, readings=others)
            won, in_reach = standing.wins(), standing.errors_ahead > _OUT_OF_REACH
        revised = self.estimates(race, leader, number)
        if won and leader not in revised:  # it no longer runs, so it has no new estimate
            revised |= run.overtaken_by(number, revised[number])
        best = number if won else leader
        deviation, _ = race.noise(best, revised.get(best, 0.0))
        score = revised[number] if won else revised.pop(number)
        outcome = self._outcome(
            first.model_copy(update={"score": run.record.shown(score)}),
            scoring=learnt,
            readings=race.taken,
            rival=None if leader == number else leader,
            won=won,
            deviation=deviation,
        )
        state = _state(first) if in_reach else None
        return outcome.model_copy(update={"kept": won, "revised": revised, "state": state})

    def _outcome(self, evaluation: Evaluation, **more: object) -> StoredOutcome:
        score, failure = self._run.record.shown(evaluation.score), evaluation.failure
        detail = evaluation.model_dump(mode="json", exclude={"construction"})
        if more := {name: value for name, value in more.items() if value is not None}:
            detail |= ProgramStep.model_validate(more).model_dump(mode="json", exclude_unset=True)
        slow_build = failure == "build" and "time limit" in evaluation.cause
        return StoredOutcome(
            status="failed" if score is None else "scored",
            score=score,
            kept=score is not None,
            detail=detail,
            releases_key=failure in _TRANSIENT or slow_build or (failure == "stage" and self.noisy),
            state=_state(evaluation) if self._leads(evaluation) else None,
        )


def _state(evaluation: Evaluation) -> bytes | None:
    construction = evaluation.construction
    return None if construction is None else json.dumps(construction).encode()
