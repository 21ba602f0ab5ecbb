"""What an agent reads of a program run."""

from typing import Any

import toon_format

from evogrove.engine.programs.noise.racing import VISIBLE
from evogrove.engine.programs.source.markers import has_blocks
from evogrove.engine.programs.task.environment import importable_packages
from evogrove.engine.programs.task.files import contents
from evogrove.engine.runs.details import ProgramResult, ProgramStep
from evogrove.engine.runs.program_history import Change
from evogrove.engine.runs.program_search import ProgramSearch
from evogrove.engine.runs.run import SEED, Run, submission_id
from evogrove.engine.store import Draw, Settled
from evogrove.server import results
from evogrove.server.budget import MAX_TOKENS, fit, tokens
from evogrove.server.text import Rendered, number, render, render_sections
from evogrove.server.views.interface import Reply, parent_facts

TREE_ROWS = 16  # in the compact tree that goes with a parent
_ROUNDING = 1e-8
_LEAST_ROOM = 2_000  # tokens of the parent's source that nothing crowds out
_NOTES = 150  # tokens for the fences of two sources, and for saying that they were cut


def _visible_gain(run: Run[ProgramSearch]) -> str:
    """Return the size of the gain that can be told from noise, or "" if any can."""
    gain, best = VISIBLE * run.search.referee.deviation, abs(run.best_score or 0)
    share = f" ({100 * gain / best:.2g}%)" if 2 * gain < best else ""
    return f"{gain:.2g}{share}" if gain > _ROUNDING * best else ""


class ProgramView:
    submit_tool = "submit_program"

    def language(self, run: Run[ProgramSearch]) -> str:
        return run.search.setup.language

    def pictured(self, run: Run[ProgramSearch]) -> str:
        return f"the construction of {submission_id(run.find_number('best'))}"

    async def brief(self, run: Run[ProgramSearch], confined: bool) -> Rendered:
        search = run.search
        public = contents(search.task.public) if search.task.public else []
        return render_sections(
            "program_brief",
            run=run,
            task=search.task,
            initial=await search.changes.get(SEED),
            packages=importable_packages(search.task.environment),
            public=[f"public/{path}" for path in public],
            modules={
                name: source.decode(errors="replace")
                for name, source in search.task.modules().items()
            },
            blocks=has_blocks(search.task.initial),
            confined=confined,
            scoring=search.referee.scoring,
            visible=_visible_gain(run),
        )

    async def parent(
        self, run: Run[ProgramSearch], parent_id: str, draw: Draw
    ) -> Reply[results.Parent]:
        parent = await run.submission(draw.parent)
        assert parent.outcome is not None
        second = None if draw.second_parent is None else await run.submission(draw.second_parent)
        facts = await parent_facts(
            run,
            parent_id,
            draw,
            run.search.changes.score(parent.number),
            parent.source,
            concepts=run.guide.concepts_of(parent.number),
            second_parent=second and submission_id(second.number),
            second_source=second and second.source,
        )
        values = {
            "run": run,
            "facts": facts,
            "language": run.search.task.language,
            "parent": parent,
            "detail": ProgramStep.of(parent.outcome),
            "second": second,
            "context": await run.search.changes.context(draw.parent, draw.island),
            "visible": _visible_gain(run),
            "tree": run.guide.table(TREE_ROWS),
        }
        # The sources get the room that the rest leaves, and the parent's comes first.
        room = MAX_TOKENS - _NOTES - tokens(render("program_parent", **values, room=0, spare=0))
        room = max(room, _LEAST_ROOM)
        spare = room - tokens(parent.source)
        text, sections = render_sections("program_parent", **values, room=room, spare=spare)
        is_cut = parent.source.rstrip() not in (text if room > _LEAST_ROOM else fit(text))
        return Reply(text, facts, sections.model_copy(update={"source_is_cut": is_cut}))

    async def outcome(self, run: Run[ProgramSearch], submission: Settled) -> Rendered:
        return render_sections(
            "program_outcome",
            run=run,
            submission=submission,
            detail=ProgramStep.of(submission.outcome),
            visible=_visible_gain(run),
            change=run.search.changes.describe(submission),
        )

    async def report(self, run: Run[ProgramSearch], island: int) -> Reply[results.Report]:
        search = run.search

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
                row(await search.changes.get(leader))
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

    async def result(self, run: Run[ProgramSearch], submission: Settled) -> str:
        result = ProgramResult.of(submission.outcome)
        return render("program_result", run=run, task=run.search.task, result=result)
