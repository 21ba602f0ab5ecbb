"""A journal keeps what the report needs of each step, and reads the run's log incrementally."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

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
    def __init__(self, run: Run) -> None:
        self.run = run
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
        detail, verdict = outcome.detail, outcome.detail.get("verdict")
        is_program = self.run.record.kind == "program"
        parent = proposal.draw.parent if is_program and proposal.draw else None
        cause = outcome.error or (verdict["reason"] if verdict else detail.get("cause", ""))
        step = JournalStep(
            index=len(self.steps),
            number=submission.number,
            parent=parent,
            island=proposal.island,
            status=outcome.status,
            score=self._shown(outcome.score),
            kept=outcome.kept,
            summary=shorten(proposal.summary) or "the seed",
            failure="not evaluated" if outcome.error else detail.get("failure", ""),
            cause=shorten(cause),
            seconds=detail.get("seconds", 0.0),
            settled=submission.settled,
            shape=self._shape(submission) if verdict else None,
        )
        self.steps.append(step)
        self.by_number[step.number] = step
        notes = {
            "summary": proposal.summary if len(proposal.summary) > _SUMMARY else "",
            "concepts": proposal.concepts,
            "cause": cause,
            "fates": verdict and [[f["id"], f["outcome"], f["reason"]] for f in verdict["fates"]],
            **{name: detail.get(name) for name in ("line", "feedback", "metrics", "output")},
        }
        notes = {name: note for name, note in notes.items() if note}
        self.sources.add(step.number, proposal.text or outcome.source, parent, notes)

    def _shown(self, score: float | None) -> float | None:
        return self.run.record.shown(score) if score is not None and math.isfinite(score) else None

    def _shape(self, submission: Settled) -> Shape:
        outcome = submission.outcome
        detail: dict[str, Any] = outcome.detail
        fates = Counter(fate["outcome"] for fate in detail["verdict"]["fates"] if outcome.kept)
        return Shape(
            score=self._shown(outcome.score if outcome.kept else detail["before"]),
            nodes=detail["nodes"],
            alternatives=detail["alternatives"],
            outputs=detail["outputs"],
            added=fates["kept"] + fates["reserve"],
            removed=fates["removed"] + fates["pruned"],
            configurations=detail["verdict"]["configurations"],
        )

    def milestones(self) -> list[JournalStep]:
        """Return the steps that each set a new best, in order."""
        return [self.by_number[number] for number in self.run.bests if number in self.by_number]

    def ancestry(self, step: JournalStep) -> Iterator[JournalStep]:
        """Yield `step` and then its ancestors, back to the seed."""
        yield step
        while step.parent is not None:
            step = self.by_number[step.parent]
            yield step
