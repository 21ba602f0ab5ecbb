"""The program search (CCTS section 3.2): draw a parent, evaluate its child, archive it."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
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
from evogrove.engine.runs.details import ProgramSetup, ProgramStep, RunResult
from evogrove.engine.runs.program_history import Changes, brief_note, describe_difference
from evogrove.engine.runs.run import SEED, Run, submission_id
from evogrove.engine.runs.search import Compute, Search
from evogrove.engine.store import Draw, Proposal, Settled, Setup, StoredOutcome, Submission
from evogrove.engine.text.options import check_options

MAX_PROGRAM = 200_000  # characters
LEADERS = 10
_SHARED_PROCESS = (
    "The task's evaluator loads each program into its own process, so a program could have faked "
    "its score. Read the best one before you trust it."
)


def _check_size(text: str, what: str) -> None:
    if len(text) > MAX_PROGRAM:
        raise UserError(
            f"The {what} come to {len(text):,} characters, and the limit is {MAX_PROGRAM:,}. "
            "Compute large tables in the program instead of spelling them out."
        )


class ProgramSearch(Search):
    """A step's `detail` is a ProgramStep. If it is a new best, its `state` is its construction."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.setup = ProgramSetup.of(run.record.setup)
        self.changes = Changes(run.settings(ProgramSettings).context, run.submission)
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

    @cached_property
    def task(self) -> ProgramTask:
        return ProgramTask.read(self.run.folder / "task")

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
        evaluation = await compute.programs.evaluate(
            self.task, submission.proposal.text or initial, self.run.record.seed
        )
        construction = evaluation.construction
        score, best = self.run.record.shown(evaluation.score), self.run.best_score
        leads = score is not None and (best is None or score > best)
        return StoredOutcome(
            status="failed" if score is None else "scored",
            score=score,
            kept=score is not None,
            source=initial,
            detail=evaluation.model_dump(mode="json", exclude={"construction"}),
            state=json.dumps(construction).encode() if leads and construction is not None else None,
        )

    def absorb(self, submission: Settled) -> None:
        number, proposal, outcome = submission.number, submission.proposal, submission.outcome
        draw, score = proposal.draw, outcome.score
        step, start = ProgramStep.of(outcome), self.setup.start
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

    def draw(self, rng: np.random.Generator, island: int) -> Draw:
        drawn = self.run.guide.draw(rng, island)
        return Draw(island=island, **dict(drawn))

    async def finish(self, compute: Compute) -> StoredOutcome:
        files = await self.write_interim(compute.machines, self.run.folder / "result")
        detail = RunResult(files=files).stored()
        return StoredOutcome(status="done", score=self.run.best_score, detail=detail)

    async def write_interim(self, machines: Machines, folder: Path) -> list[str]:
        """Write the best program so far, with a summary, and return the files' paths."""
        run = self.run
        contents: dict[str, bytes] = {}
        if run.best is not None:
            contents |= self.task.modules()
            contents[f"best{self.task.suffix}"] = (await run.submission(run.best)).source.encode()
            if construction := await run.store.state(run.id, run.best):
                contents["construction.json"] = construction + b"\n"
        contents["summary.md"] = (await self._summary()).encode()
        await anyio.Path(folder).mkdir(parents=True, exist_ok=True)
        for name, content in contents.items():
            await anyio.Path(folder, name).write_bytes(content)
        return [str(folder / name) for name in contents]

    async def _summary(self) -> str:
        run, shown = self.run, self.run.record.shown
        facts = {
            "Best score": shown(run.best_score),
            "Initial score": shown(run.seed_score),
            "Best known score": self.task.best_known,
            "Better is": "lower" if self.task.minimise else "higher",
            "Programs submitted": run.steps,
            "Programs that failed": self.failures.total(),
        }
        lines = [f"# Run {run.id}", ""]
        lines += [f"- {name}: {value}" for name, value in facts.items() if value is not None]
        if run.best is None:
            lines += ["", "No program was scored."]
        elif run.best != SEED:
            concepts = ", ".join(f"`{path}`" for path in run.guide.concepts_of(run.best))
            lines += [f"- Concepts of the best program: {concepts or 'none named'}"]
            lines += ["", "## The changes that led to the best program", ""]
            lineage = [await self.changes.get(each) for each in self.changes.ancestry(run.best)]
            # These are indented, so that nothing an agent wrote is read as Markdown.
            lines += [
                f"    {submission_id(c.number):<6} {shown(c.score)!s:<20} {c.summary}"
                for c in reversed(lineage)
            ]
        if self.setup.shared_process:
            lines += ["", _SHARED_PROCESS]
        return "\n".join(lines) + "\n"
