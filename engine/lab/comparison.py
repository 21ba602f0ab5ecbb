"""These statistics apply alike to simulated and real runs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from evogrove.engine.lab.experiment import Truth
from evogrove.engine.lab.trace import Trace


class Estimate(NamedTuple):
    """This is a mean over runs and the half-width of its 95% interval (NaN for one run)."""

    mean: np.ndarray
    margin: np.ndarray

    def __format__(self, spec: str) -> str:
        margin = "" if np.isnan(self.margin) else f" ± {self.margin:{spec.lstrip('+')}}"
        return f"{self.mean:{spec}}{margin}"


def estimate(values: np.ndarray | Sequence) -> Estimate:
    """Return the mean over the first axis, with Student's t confidence interval."""
    values = np.asarray(values, float)
    mean, count = values.mean(0), len(values)
    if count < 2:
        return Estimate(mean, mean * np.nan)
    return Estimate(mean, stdtrit(count - 1, 0.975) * values.std(0, ddof=1) / np.sqrt(count))


class Comparison:
    """A comparison groups runs by policy, and cuts them all to the length of the shortest.

    With `minimise`, scores are given in the task's own sign.
    """

    def __init__(self, traces: Iterable[Trace], *, minimise: bool = False) -> None:
        self.traces: dict[str, list[Trace]] = {}
        for trace in traces:
            self.traces.setdefault(trace.policy, []).append(trace)
        self.steps = min(trace.steps for group in self.traces.values() for trace in group)
        self.sign = -1 if minimise else 1

    def best(self, policy: str) -> np.ndarray:
        """Return the best score so far, with shape (runs, steps)."""
        return self.sign * np.array([trace.best()[: self.steps] for trace in self.traces[policy]])

    def curve(self, policy: str) -> Estimate:
        return estimate(self.best(policy))

    def final(self, policy: str) -> Estimate:
        return estimate(self.best(policy)[:, -1])

    def lead(self, policy: str, rival: str) -> Estimate:
        """Estimate the paired difference in final score. Both must have run the same seeds."""
        return estimate(self.best(policy)[:, -1] - self.best(rival)[:, -1])

    def steps_to_match(self, policy: str, rival: str) -> int | None:
        """Return the first step at which the policy's mean best reaches the rival's final one."""
        reached = self.sign * (self.curve(policy).mean - self.curve(rival).mean[-1]) >= 0
        return int(reached.argmax()) + 1 if reached.any() else None

    def growth(self, policy: str) -> tuple[Estimate, Estimate]:
        """Count by step the concepts known, and those in the new program (CCTS Figure 14)."""
        counts = np.array([np.array(t.growth())[:, : self.steps] for t in self.traces[policy]])
        return estimate(counts[:, 0]), estimate(counts[:, 1])


class Agreement(NamedTuple):
    """These are the learned and true values of each concept that each run discovered."""

    student: np.ndarray
    utility: np.ndarray
    log_odds: np.ndarray

    def correlation(self, teacher: np.ndarray) -> float:
        """Return Pearson's r of `student` with `utility` or `log_odds`; NaN if one is constant."""
        if len(teacher) < 2 or not np.ptp(teacher) or not np.ptp(self.student):
            return np.nan
        return float(np.corrcoef(self.student, teacher)[0, 1])


def agreement(traces: Sequence[Trace], truths: Sequence[Mapping[str, Truth]]) -> Agreement:
    rows = [
        (row.utility, *truth[row.path])
        for trace, truth in zip(traces, truths, strict=True)
        for row in trace.table
    ]
    return Agreement(*np.array(rows).reshape(-1, 3).T)


def utility_grid(traces: Sequence[Trace], limit: int = 30) -> tuple[list[str], np.ndarray]:
    """Return the most used concepts, and their utilities by concept and run (CCTS Figure 11).

    Both axes have the best first. An entry is NaN where the run never met the concept.
    """
    ranked = sorted(traces, key=lambda trace: -np.nan_to_num(trace.best()[-1], nan=-np.inf))
    uses: defaultdict[str, int] = defaultdict(int)
    utilities: defaultdict[str, np.ndarray] = defaultdict(lambda: np.full(len(ranked), np.nan))
    for column, trace in enumerate(ranked):
        for row in trace.table:
            uses[row.path] += row.count
            utilities[row.path][column] = row.utility
    paths = sorted(uses, key=lambda path: -uses[path])[:limit]
    paths.sort(key=lambda path: -np.nanmean(utilities[path]))
    return paths, np.array([utilities[path] for path in paths]).reshape(-1, len(ranked))
