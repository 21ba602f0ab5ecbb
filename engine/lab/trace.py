"""A trace holds what comparisons and plots need to know of a simulated or real run."""

from dataclasses import dataclass

import numpy as np

from evogrove.engine.concepts import ConceptRow, Guide


@dataclass(frozen=True)
class Trace:
    """Entry 0 of `scores` and `concepts` is the initial program, and entry i is step i.

    Higher scores are better and None is a failure. Concepts are closed under ancestors.
    """

    policy: str
    scores: tuple[float | None, ...]
    concepts: tuple[tuple[str, ...], ...]
    table: tuple[ConceptRow, ...]
    p_exploit: float

    @property
    def steps(self) -> int:
        return len(self.scores) - 1

    def best(self) -> np.ndarray:
        """Return the best score after each step, which is NaN until something has scored."""
        return np.fmax.accumulate(np.array(self.scores, float))[1:]

    def growth(self) -> tuple[np.ndarray, np.ndarray]:
        """Count after each step the concepts known so far, and those in the new program."""
        known: set[str] = set()
        totals = []
        for concepts in self.concepts:
            known.update(concepts)
            totals.append(len(known))
        return np.array(totals[1:]), np.array([len(each) for each in self.concepts[1:]])


def trace_of(guide: Guide, policy: str | None = None) -> Trace:
    """Return the trace of what a guide observed. A forest run's scores are its mutations' gains."""
    history, paths = guide.history, guide.tree.paths
    return Trace(
        policy=policy or guide.settings.resolved_policy,
        scores=tuple(None if np.isnan(score) else score for score in history.scores.tolist()),
        concepts=tuple(
            tuple(paths[node] for node in history.nodes_of(row)[1:].tolist())
            for row in range(len(history))
        ),
        table=tuple(guide.table()),
        p_exploit=guide.settings.p_exploit,
    )
