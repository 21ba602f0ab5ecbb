"""What an agent reads of a program run."""

from pathlib import Path
from typing import Any

import anyio
import toon_format

from evogrove.engine.programs.source.markers import has_blocks
from evogrove.engine.programs.task.definition import ProgramTask
from evogrove.engine.programs.task.environment import importable_packages
from evogrove.engine.programs.task.files import contents
from evogrove.engine.runs.program_history import Change
from evogrove.engine.runs.program_search import ProgramSearch
from evogrove.engine.runs.run import SEED, Run, submission_id
from evogrove.engine.store import Draw, Settled, Setup
from evogrove.server import results
from evogrove.server.budget import MAX_TOKENS, tokens
from evogrove.server.text import number, render
from evogrove.server.views.interface import Reply, parent_facts
from evogrove.tasks.catalog import Located
from evogrove.tasks.folders import check_environment

TREE_ROWS = 16  # in the compact tree that goes with a parent
_LEAST_ROOM = 2_000  # tokens of the parent's source that nothing crowds out
_NOTES = 150  # tokens for the fences of two sources, and for saying that they were cut


def _search(run: Run) -> ProgramSearch:
    assert isinstance(run.search, ProgramSearch)
    return run.search


class ProgramView:
    language = "python"
    submit_tool = "submit_program"

    async def create(
        self,
        task: Located,
        options: dict[str, Any],
        seed: int,
        folder: Path,
        start: str | None = None,
    ) -> Setup:
        """`start` is a program to begin with, in place of the task's own."""

        def create() -> Setup:
            source = Path(task.source)
            names = ProgramTask.options_of(source)
            own = {name: value for name, value in options.items() if name in names}
            check_environment(ProgramTask.read(source, own), task.permit)
            return ProgramSearch.create(source, options, folder, start)

        return await anyio.to_thread.run_sync(create)

    async def brief(self, run: Run, confined: bool) -> str:
        search = _search(run)
        public = contents(search.task.public) if search.task.public else []
        return render(
            "program_brief",
            run=run,
            task=search.task,
            initial=search.changes.by_number[SEED],
            packages=importable_packages(search.task.environment),
            public=[f"public/{path}" for path in public],
            modules={
                name: source.decode(errors="replace")
                for name, source in search.task.modules().items()
            },
            blocks=has_blocks(search.task.initial),
            confined=confined,
        )

    async def parent(self, run: Run, parent_id: str, draw: Draw) -> Reply[results.Parent]:
        changes = _search(run).changes
        parent = await run.submission(draw.parent)
        second = None if draw.second_parent is None else await run.submission(draw.second_parent)
        facts = await parent_facts(
            run,
            parent_id,
            draw,
            changes.by_number[parent.number].score,
            parent.source,
            concepts=run.guide.concepts_of(parent.number),
            second_parent=second and submission_id(second.number),
            second_source=second and second.source,
        )
        values = {
            "run": run,
            "facts": facts,
            "language": _search(run).task.language,
            "parent": parent,
            "second": second,
            "context": changes.context(draw.parent, draw.island),
            "tree": run.guide.table(TREE_ROWS),
        }
        # The sources get the room that the rest leaves, and the parent's comes first.
        room = MAX_TOKENS - _NOTES - tokens(render("program_parent", **values, room=0, spare=0))
        room = max(room, _LEAST_ROOM)
        spare = room - tokens(parent.source)
        return Reply(render("program_parent", **values, room=room, spare=spare), facts)

    async def outcome(self, run: Run, submission: Settled) -> str:
        return render(
            "program_outcome",
            run=run,
            submission=submission,
            change=_search(run).changes.by_number[submission.number],
        )

    async def report(self, run: Run, island: int) -> Reply[results.Report]:
        search = _search(run)

        def rounded(score: float | None) -> float | None:
            return None if score is None else float(number(run.record.shown(score)))

        def row(change: Change) -> dict[str, Any]:
            return {
                "id": submission_id(change.number),
                "parent": None if change.parent is None else submission_id(change.parent),
                "island": change.island,
                "score": rounded(change.score),
                "change": rounded(change.gain),
                "summary": change.summary,
            }

        report = {
            "run_id": run.id,
            "better": "lower" if run.record.setup.minimise else "higher",
            "steps": run.steps,
            "best_score": rounded(run.best_score),
            "best_known": search.task.best_known,
            "archive": [
                row(search.changes.by_number[leader])
                | {"concepts": " ".join(run.guide.concepts_of(leader)[:8])}
                for _, leader in search.leaders
            ],
            "island": island,
            "recent": [row(c) for c in search.changes.latest(island, failed=False)],
            "failure_counts": dict(search.failures.most_common()),
            "failures": [
                {"id": submission_id(c.number), "summary": c.summary, "cause": c.cause}
                for c in search.changes.latest(island, failed=True)
            ],
        }
        text = render("program_report", run=run, island=island, toon=toon_format.encode(report))
        return Reply(text, results.Report(report=report))

    async def result(self, run: Run, submission: Settled) -> str:
        search = _search(run)
        return render(
            "program_result",
            run=run,
            task=search.task,
            initial=search.changes.by_number[SEED],
            files=submission.outcome.detail["files"],
        )
