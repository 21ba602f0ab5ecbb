"""The program search (CCTS section 3.2): draw a parent, evaluate its child, archive it."""

import math
import re
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import anyio
import numpy as np

from evogrove.engine.concepts import SelectionSettings
from evogrove.engine.errors import UserError
from evogrove.engine.machines import Machines
from evogrove.engine.programs.settings import ProgramSettings
from evogrove.engine.programs.source.edits import apply_edits, clean_program
from evogrove.engine.programs.task.definition import ProgramTask
from evogrove.engine.programs.task.folder_layout import scorer_in
from evogrove.engine.runs.details import ProgramOrigin, ProgramResult, ProgramSetup, ProgramStep
from evogrove.engine.runs.program_final import SHARED_PROCESS, Final, ProgramConclusion
from evogrove.engine.runs.program_history import Changes, brief_note, describe_difference
from evogrove.engine.runs.program_referee import RECORD, Referee
from evogrove.engine.runs.run import SEED, Run, submission_id
from evogrove.engine.runs.search import Compute, Search
from evogrove.engine.store import Draw, Proposal, Settled, Setup, StoredOutcome, Submission
from evogrove.engine.text.options import check_options

MAX_PROGRAM = 200_000  # characters
LEADERS = 10
_MARKUP = re.compile(r"[\\`*\[\]<>]")


def _check_size(text: str, what: str) -> None:
    if len(text) > MAX_PROGRAM:
        raise UserError(
            f"The {what} come to {len(text):,} characters, and the limit is {MAX_PROGRAM:,}. "
            "Compute large tables in the program instead of spelling them out."
        )


class ProgramSearch(Search):
    """A step's `detail` is a ProgramStep. If it may be best, its `state` is its construction."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.setup = ProgramSetup.of(run.record.setup)
        self.changes = Changes(run.settings(ProgramSettings).context, run.submission)
        self.referee = Referee(run, self.changes)
        self.leaders: list[tuple[float, int]] = []  # the top scores, negated, with their numbers
        self.failures: Counter[str] = Counter()

    @staticmethod
    def create(
        source: Path, options: Mapping[str, Any], folder: Path, seed: str | None = None
    ) -> Setup:
        """Copy the task in `source` into a new run's `folder`, to start from `seed` if given."""
        names = ProgramTask.options_of(source)
        settings = check_options(options, [SelectionSettings, ProgramSettings], names)
        own = {name: value for name, value in options.items() if name not in settings}
        task = ProgramTask.read(source, own).copy_to(folder / "task", seed)
        detail = ProgramSetup(
            language=task.language, best_known=task.best_known, shared_process=task.peer is not None
        )
        return Setup(
            settings=settings,
            minimise=task.minimise,
            seed_key=task.key(task.initial),
            detail=detail.stored(),
        )

    async def as_start_of(self, setup: Setup, folder: Path) -> Setup:
        """Make the new run in `folder` go on from this one's best, and hand it the record."""
        run, number = self.run, self.run.find_number("best")
        task, scoring = ProgramTask.read(folder / "task"), self.referee.scoring
        construction = await run.store.state(run.id, number)
        record = None
        if construction and (scoring is None or scoring.construction):
            await anyio.Path(folder / RECORD).write_bytes(construction)
            alike = await anyio.to_thread.run_sync(task.scores_like, self.task)
            if alike and (scoring or not self.referee.scorer_may_vary):
                record = run.record.shown(run.best_score)
        tested = run.finished or bool(self.setup.start and self.setup.start.tested)
        origin = ProgramOrigin(
            run_id=run.id,
            concepts=run.guide.concepts_of(number),
            record=record,
            tested=tested and task.declared.test_instances == self.task.declared.test_instances,
        )
        detail = setup.detail | ProgramSetup(start=origin).stored()
        return setup.model_copy(update={"detail": detail})

    @property
    def task(self) -> ProgramTask:
        return self.referee.task

    @property
    def best_known(self) -> float | None:
        return self.task.best_known

    def scoring_terms(self) -> dict[str, object]:
        scorer = (self.task.folder / scorer_in(self.task.folder)).read_bytes()
        return {"parameters": self.task.parameters, "scorer": scorer}

    async def propose(
        self, parent_id: str, code: str, edits: str, concepts: Sequence[str], summary: str
    ) -> Proposal:
        """Turn what an agent sent into a whole program with its concepts."""
        if bool(code.strip()) == bool(edits.strip()):
            raise UserError(
                f"Got {'both code and' if code.strip() else 'neither code nor'} edits. Pass the "
                "whole program as `code`, or SEARCH/REPLACE blocks for the parent as `edits`."
            )
        await self.run.check_started()
        draw = await self.run.find_draw(parent_id)
        await self.run.catch_up()
        parent = (await self.run.submission(draw.parent)).source
        _check_size(edits, "edits")
        code = apply_edits(parent, edits) if edits.strip() else clean_program(code)
        _check_size(code, "program's lines")
        self.task.admit(code)
        named = self.run.guide.resolve(concepts)
        return Proposal(
            text=code,
            island=draw.island,
            draw=draw,
            concepts=named.paths or self.run.guide.concepts_of(draw.parent),
            matched=named.matched,
            summary=summary.strip() or brief_note(describe_difference(parent, code)),
            key=self.task.key(code),
        )

    async def evaluate(self, submission: Submission, compute: Compute) -> StoredOutcome:
        initial = self.task.initial if submission.number == SEED else ""
        source = submission.proposal.text or initial
        outcome = await self.referee.judge(submission.number, source, compute.programs)
        return outcome.model_copy(update={"source": initial})

    def absorb(self, submission: Settled) -> None:
        number, proposal, outcome = submission.number, submission.proposal, submission.outcome
        draw, score = proposal.draw, outcome.score
        step, start = ProgramStep.of(outcome), self.setup.start
        self.referee.absorb(step, submission.source)
        if score is not None and step.rival is not None and not step.won:
            # However its few draws fell, it has not shown itself to be better than its rival.
            rival = outcome.revised.get(step.rival, score)
            score = min(score, math.nextafter(rival, -math.inf))
        self.run.guide.observe(
            number,
            start.concepts if start and number == SEED else proposal.concepts,
            score,
            parent=draw.parent if draw else None,
            island=draw.island if draw else None,
            metrics=step.metrics,
            directives=draw.directives if draw else (),
        )
        self.changes.add(self.changes.describe(submission))
        if score is None:
            self.failures[step.failure or "not evaluated"] += 1
        else:
            self.leaders = sorted([*self.leaders, (-score, number)])[:LEADERS]

    def revise(self, estimates: dict[int, float]) -> None:
        for number, score in estimates.items():
            self.run.guide.revise(number, score)
            self.changes.revise(number, score)
        others = [each for each in self.leaders if each[1] not in estimates]
        self.leaders = sorted([*others, *((-s, n) for n, s in estimates.items())])[:LEADERS]

    def draw(self, rng: np.random.Generator, island: int) -> Draw:
        drawn = self.run.guide.draw(rng, island)
        return Draw(island=island, **dict(drawn))

    @property
    def interim_caveat(self) -> str:  # type: ignore[override]
        untested = self.referee.noisy or self.task.declared.test_instances
        return ", whose gain has had no final test" if untested else ""

    async def finish(self, compute: Compute) -> StoredOutcome:
        ending = await Final(self.run, self.referee, compute.programs).conclude()
        files = await self._write(self.run.folder / "result", ending)
        detail = ending.result.model_copy(update={"files": files}).stored()
        return StoredOutcome(
            status="done", score=ending.score, detail=detail, revised=ending.revised
        )

    async def write_interim(self, machines: Machines, folder: Path) -> list[str]:
        """Write the best program so far, with a summary, and return the files' paths."""
        result = ProgramResult(
            headline=f"The run is still open. This is its best so far{self.interim_caveat}.",
            notes=[SHARED_PROCESS] * self.setup.shared_process,
        )
        return await self._write(
            folder, ProgramConclusion(self.run.best, self.run.best_score, result)
        )

    async def _write(self, folder: Path, ending: ProgramConclusion) -> list[str]:
        run = self.run
        contents: dict[str, bytes | Path] = {}
        if ending.winner is not None:
            source = (await run.submission(ending.winner)).source
            contents[f"best{self.task.suffix}"] = source.encode()
            if construction := await run.store.state(run.id, ending.winner):
                contents["construction.json"] = construction + b"\n"
            contents = self.task.companions(source) | contents
        contents["summary.md"] = (await self._summary(ending)).encode()
        await anyio.to_thread.run_sync(_write_files, folder, contents)
        return [str(folder / name) for name in contents]

    async def _summary(self, ending: ProgramConclusion) -> str:
        run, shown, winner = self.run, self.run.record.shown, ending.winner
        facts = {
            "Best score in the search": shown(ending.score),
            "Initial score in the search": shown(run.seed_score),
            "Best known score": self.task.best_known,
            "Better is": "lower" if self.task.minimise else "higher",
            "Programs submitted": run.steps,
            "Programs that failed": self.failures.total(),
        }
        lines = [f"# Run {run.id}", ""]
        for sentence in (ending.result.headline, *ending.result.notes):
            lines += [_MARKUP.sub(r"\\\g<0>", sentence), ""]  # it may quote a program's error
        lines += [f"- {name}: {value}" for name, value in facts.items() if value is not None]
        if winner is not None and winner != SEED:
            concepts = ", ".join(f"`{path}`" for path in run.guide.concepts_of(winner))
            lines += [f"- Concepts of the best program: {concepts or 'none named'}"]
            lines += ["", "## The changes that led to the best program", ""]
            lineage = [await self.changes.get(each) for each in self.changes.ancestry(winner)]
            # These are indented, so that nothing an agent wrote is read as Markdown.
            lines += [
                f"    {submission_id(c.number):<6} {shown(c.score)!s:<20} {c.summary}"
                for c in reversed(lineage)
            ]
        return "\n".join(lines) + "\n"


def _write_files(folder: Path, contents: Mapping[str, bytes | Path]) -> None:
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            shutil.copyfile(content, folder / name)
        else:
            (folder / name).write_bytes(content)
