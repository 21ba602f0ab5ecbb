"""What a forest run remembers of each island, built from the log alone."""

from collections import deque
from dataclasses import dataclass, field

from evogrove.engine.forest.graph.island_state import Verdict

LATEST = 8


@dataclass(frozen=True)
class HistoryLine:
    """One line of the outcome history."""

    number: int
    status: str
    score: float | None
    gain: float | None
    summary: str


@dataclass
class IslandHistory:
    """Submission numbers name the states in the store."""

    head: int
    """The island's latest state."""
    changed: int
    """The last step that changed its graph."""
    score: float
    arrival: int | None = None
    """A better graph from another island, which replaces this one's from now on."""
    arrival_score: float = 0.0
    last_change: tuple[str, str | None] = ("", None)
    """The digest and the repeat key of the mutation that was `changed`."""
    steps: int = 0
    kept: int = 0
    outcomes: deque[HistoryLine] = field(default_factory=lambda: deque(maxlen=LATEST))
    gains: deque[HistoryLine] = field(default_factory=lambda: deque(maxlen=LATEST))
    errors: deque[tuple[int, str, str]] = field(default_factory=lambda: deque(maxlen=LATEST))
    """A submission's number, the source that failed, and why."""

    @property
    def version(self) -> int:
        """The submission that made the graph that the next mutation will meet."""
        return self.changed if self.arrival is None else self.arrival

    @property
    def standing(self) -> float:
        return self.score if self.arrival is None else self.arrival_score

    def note(self, entry: HistoryLine, verdict: Verdict | None) -> None:
        self.steps += 1
        self.outcomes.append(entry)
        if verdict and verdict.kept:
            self.kept += 1
            self.gains.append(entry)
        for fate in verdict.fates if verdict else ():
            if fate.outcome == "failed" and all(fate.reason != e[2] for e in self.errors):
                self.errors.append((entry.number, fate.source or fate.id, fate.reason))
