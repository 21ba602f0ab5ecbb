"""The interface through which the tools describe a run of any kind."""

from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

from mcp.types import CallToolResult, TextContent

from evogrove.engine.runs.run import Run, submission_id
from evogrove.engine.store import Draw, Settled
from evogrove.server import results
from evogrove.server.budget import fit
from evogrove.server.text import Rendered

Facts = TypeVar("Facts", bound=results.Result, covariant=True)


@dataclass(frozen=True)
class Reply(Generic[Facts]):
    """A tool's answer: text for a model, which says what to do next, and facts for scripts."""

    text: str
    facts: Facts
    sections: results.TextSections = field(default_factory=results.TextSections)

    def result(self) -> CallToolResult:
        meta = {results.META_KEY: self.facts.model_dump(mode="json")}
        if sections := self.sections.model_dump(exclude_defaults=True):
            meta[results.SECTIONS_KEY] = sections
        return CallToolResult(content=[TextContent(type="text", text=fit(self.text))], _meta=meta)


class View(Protocol):
    """Puts runs of one kind into words."""

    submit_tool: str

    def language(self, run: Run) -> str:
        """Return the language of a submission's source, for its code fence."""

    def pictured(self, run: Run) -> str:
        """Return a phrase for what the picture of the run's best result shows."""

    async def brief(self, run: Run, confined: bool) -> Rendered:
        """Say all that an agent needs to begin, or to carry on in a new chat."""

    async def parent(self, run: Run, parent_id: str, draw: Draw) -> Reply[results.Parent]: ...

    async def outcome(self, run: Run, submission: Settled) -> Rendered:
        """Describe the outcome of the seed, a step or a job. The outcome has no `error`."""

    async def report(self, run: Run, island: int) -> Reply[results.Report]: ...

    async def result(self, run: Run, submission: Settled) -> str:
        """Describe the outcome of finishing the run."""


async def parent_facts(
    run: Run, parent_id: str, draw: Draw, score: float | None, source: str, **more: Any
) -> results.Parent:
    """Return get_parent's facts. `score` has the engine's sign, in which higher is better."""
    return results.Parent(
        parent_id=parent_id,
        submission_id=submission_id(draw.parent),
        island=draw.island,
        score=run.record.shown(score),
        source=source,
        directives=list(draw.directives),
        memorandum=await run.memorandum(draw.island),
        **more,
    )
