"""A journal keeps what the report needs of each step, and reads the run's log incrementally."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from evogrove.engine.runs.run import Run
from evogrove.engine.store import Settled
from evogrove.report.sources import Sources

_SUMMARY = 160  # characters that a table or a tooltip shows


@dataclass(frozen=True, slots=True)
class Shape:
    """This is the size of an island's graph after a forest step, and the work that it took."""

    score: float | None
    nodes: int
    alternatives: int
    outputs: int
    added: int
    removed: int
    configurations: int


class StepFacts(NamedTuple):
    """These facts of a step are read differently for each kind of run."""

    cause: str
    seconds: float
    notes: dict[str, Any]  # shown beside the step's source
    failure: str = ""
    parent: int | None = None
    shape: Shape | None = None


@dataclass(frozen=True, slots=True)
class JournalStep:
    """This is a step, or the seed if `index` is 0. Scores have the task's own sign."""

    index: int
    number: int
    parent: int | None
    island: int
    status: str
    score: float | None
    kept: bool
    summary: str
    failure: str
    cause: str
    seconds: float
    settled: float
    shape: Shape | None


def shorten(text: str, length: int = _SUMMARY) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else text[: length - 1] + "…"


class Journal:
    def __init__(self, run: Run, read_step: Callable[[Settled], StepFacts]) -> None:
        self.run = run
        self._read_step = read_step
        self.steps: list[JournalStep] = []
        self.by_number: dict[int, JournalStep] = {}
        self.sources = Sources()
        self.position = 0

    async def catch_up(self) -> None:
        """Read the new events, then update the run, so that it is never behind the journal."""
        async for event in self.run.store.events(self.run.id, self.position):
            if isinstance(event, Settled) and event.proposal.role in ("seed", "step"):
                self._add(event)
            self.position += 1
        await self.run.catch_up()

    def _add(self, submission: Settled) -> None:
        proposal, outcome = submission.proposal, submission.outcome
        facts = self._read_step(submission)
        cause = outcome.error or facts.cause
        step = JournalStep(
            index=len(self.steps),
            number=submission.number,
            parent=facts.parent,
            island=proposal.island,
            status=outcome.status,
            score=self.shown(outcome.score),
            kept=outcome.kept,
            summary=shorten(proposal.summary) or "the seed",
            failure="not evaluated" if outcome.error else facts.failure,
            cause=shorten(cause),
            seconds=facts.seconds,
            settled=submission.settled,
            shape=facts.shape,
        )
        self.steps.append(step)
        self.by_number[step.number] = step
        summary = proposal.summary if len(proposal.summary) > _SUMMARY else ""
        notes = {"summary": summary, "concepts": proposal.concepts, "cause": cause, **facts.notes}
        notes = {name: note for name, note in notes.items() if note}
        self.sources.add(step.number, proposal.text or outcome.source, step.parent, notes)

    def shown(self, score: float | None) -> float | None:
        return self.run.record.shown(score) if score is not None and math.isfinite(score) else None

    def milestones(self) -> list[JournalStep]:
        """Return the steps that each set a new best, in order."""
        return [self.by_number[number] for number in self.run.bests if number in self.by_number]

    def ancestry(self, step: JournalStep) -> Iterator[JournalStep]:
        """Yield `step` and then its ancestors, back to the seed."""
        yield step
        while step.parent is not None:
            step = self.by_number[step.parent]
            yield step
