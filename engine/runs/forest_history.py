"""What a forest run remembers of each island, built from the log alone."""

from collections import deque
from dataclasses import dataclass, field

from evogrove.engine.forest.graph.island_state import Verdict
from evogrove.engine.runs.details import ForestProposal, ForestStep
from evogrove.engine.store import Settled

LATEST = 8


@dataclass(frozen=True)
class HistoryLine:
    """One step, as the outcome history shows it."""

    number: int
    status: str
    score: float | None
    gain: float | None
    summary: str


@dataclass
class IslandHistory:
    """The course of one island. Its states are in the store, under their submissions' numbers."""

    head: int
    """The submission that left the island's latest state."""
    changed: int
    """The last step that changed its graph."""
    score: float
    arrival: int | None = None
    """A better graph from another island, which replaces this one's from now on."""
    arrival_score: float = 0.0
    last_change: tuple[str, str | None] = ("", None)
    """The digest and the repeat key of the mutation that was `changed`."""
    steps: int = 0
    outcomes: deque[HistoryLine] = field(default_factory=lambda: deque(maxlen=LATEST))
    gains: deque[HistoryLine] = field(default_factory=lambda: deque(maxlen=LATEST))
    errors: deque[tuple[int, str, str]] = field(default_factory=lambda: deque(maxlen=LATEST))
    """Each entry has a submission's number, the source that failed, and the reason."""

    @property
    def version(self) -> int:
        """The submission that made the graph that the next mutation will meet."""
        return self.changed if self.arrival is None else self.arrival

    @property
    def best(self) -> tuple[float, int]:
        """The score and the version of the graph that the next mutation will meet."""
        return self.score if self.arrival is None else self.arrival_score, self.version

    def receive(self, score: float, member: int) -> None:
        """Have the graph of submission `member` replace this island's."""
        self.arrival, self.arrival_score, self.last_change = member, score, ("", None)

    def advance(self, submission: Settled, step: ForestStep) -> None:
        """Move on to the state that a judged mutation left."""
        proposal, outcome = submission.proposal, submission.outcome
        self.head, self.score = submission.number, step.before
        if step.met != self.changed:
            self.changed, self.last_change = step.met, ("", None)
        if outcome.kept and outcome.score is not None:
            self.score, self.changed = outcome.score, submission.number
            self.last_change = (ForestProposal.of(proposal).digest, proposal.key)
        if self.arrival == step.met or self.arrival_score <= self.score:
            self.arrival = None

    def note(self, entry: HistoryLine, verdict: Verdict | None) -> None:
        """Add a step to the history that an agent is shown. One never judged has no verdict."""
        self.steps += 1
        self.outcomes.append(entry)
        if verdict and verdict.kept:
            self.gains.append(entry)
        for fate in verdict.fates if verdict else ():
            if fate.outcome == "failed" and all(fate.reason != e[2] for e in self.errors):
                self.errors.append((entry.number, fate.source or fate.id, fate.reason))
