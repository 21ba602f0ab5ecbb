"""What each kind of run provides to the tools."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from mcp.types import CallToolResult, TextContent

from evogrove.engine.runs.run import Run, submission_id
from evogrove.engine.store import Draw, Settled, Setup
from evogrove.server import results
from evogrove.server.budget import fit
from evogrove.tasks.catalog import Located

Facts = TypeVar("Facts", bound=results.Result, covariant=True)


@dataclass(frozen=True)
class Reply(Generic[Facts]):
    """Text for a model, which ends by saying what to do next, and the same facts for scripts."""

    text: str
    facts: Facts

    def result(self) -> CallToolResult:
        return CallToolResult(
            content=[TextContent(type="text", text=fit(self.text))],
            _meta={results.META_KEY: self.facts.model_dump(mode="json")},
        )


class View(Protocol):
    """Starts runs of one kind, and puts them into words."""

    language: str  # of a submission's source
    submit_tool: str

    async def create(
        self, task: Located, options: dict[str, Any], seed: int, folder: Path
    ) -> Setup:
        """Check the options, and copy the task into the new run's folder."""

    async def brief(self, run: Run, confined: bool) -> str:
        """All that an agent needs to begin, or to carry on in a new chat."""

    async def parent(self, run: Run, parent_id: str, draw: Draw) -> Reply[results.Parent]: ...

    async def outcome(self, run: Run, submission: Settled) -> str:
        """For the seed, a step or a job that has no `error`."""

    async def report(self, run: Run, island: int) -> Reply[results.Report]: ...

    async def result(self, run: Run, submission: Settled) -> str:
        """For a finish, whose `detail` holds `files` and, if there is one, `holdout_score`."""


async def parent_facts(
    run: Run, parent_id: str, draw: Draw, score: float | None, source: str, **more: Any
) -> results.Parent:
    """`score` is the engine's own: higher is better."""
    return results.Parent(
        parent_id=parent_id,
        submission_id=submission_id(draw.parent),
        island=draw.island,
        score=run.record.shown(score),
        source=source,
        directives=[results.Directive(**dict(each)) for each in draw.directives],
        memorandum=await run.memorandum(draw.island),
        **more,
    )
