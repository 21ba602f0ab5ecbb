"""This module tracks an unattended run against its limits."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic

import anyio
from mcp import MCPError

from evogrove.client.errors import Refused
from evogrove.client.settings import DEFAULT_MINUTES, DEFAULT_STEPS, StopLimits
from evogrove.client.unattended.plan import LoopPlan
from evogrove.server import results


@dataclass
class Tally:
    """A tally counts the work of one island."""

    steps: int = 0
    gains: int = 0  # steps that beat their parent, or whose mutation was kept
    tokens: int = 0
    cost: float = 0
    best: float | None = None


class Progress:
    """This is the state of an unattended run. Its scores have the task's own sign."""

    def __init__(self, brief: results.Brief, plan: LoopPlan) -> None:
        self.brief = brief
        self.plan = plan
        self.best, self._seen = brief.best_score, brief.steps
        self.islands = [Tally() for _ in range(brief.islands)]
        self.steps = brief.steps  # begun by models, or else made by the built-in proposer
        self.unsubmitted = 0  # steps that gave the server nothing new
        self.unpriced = False  # whether the cost leaves out a model
        self.notice = ""  # the latest warning to show
        self.reason = ""  # why the search is ending
        self.failure: Refused | MCPError | None = None
        self.halted = anyio.Event()  # once it is set, no model may be called
        self._began = monotonic() - 60 * plan.minutes

    @property
    def limits(self) -> StopLimits:
        if self.plan.limits != StopLimits():
            return self.plan.limits
        if self.plan.settings.model:
            return StopLimits(steps=DEFAULT_STEPS)
        return StopLimits(minutes=DEFAULT_MINUTES)

    def used(self) -> dict[str, float]:
        """Return what the whole run has used, keyed by the name of each limit."""
        return {
            "steps": self.steps,
            "minutes": (monotonic() - self._began) / 60,
            "tokens": sum(island.tokens for island in self.islands),
            "cost": sum(island.cost for island in self.islands),
        }

    def left(self) -> dict[str, float]:
        """Return what remains of each limit that is set."""
        return {
            name: limit + self.plan.origins.get(name, 0) - used
            for name, used in self.used().items()
            if (limit := getattr(self.limits, name)) is not None
        }

    def fraction(self) -> float | None:
        """Return the share used of the limit that is closest to being reached."""
        limits = self.limits
        shares = [1 - left / (getattr(limits, name) or 1) for name, left in self.left().items()]
        return min(max(shares), 1) if shares else None

    def better(self, score: float | None, than: float | None) -> bool:
        if score is None or than is None:
            return score is not None
        return score < than if self.brief.minimise else score > than

    def see(self, outcome: results.Outcome) -> None:
        """Take the run's best score from its latest answer, since an estimate can also fall."""
        if outcome.steps >= self._seen:
            self._seen, self.best = outcome.steps, outcome.best_score

    def spend(self, island: int, tokens: int, cost: float, priced: bool) -> None:
        self.islands[island].tokens += tokens
        self.islands[island].cost += cost
        self.unpriced |= not priced

    def end(self, island: int, ending: str, steps: int, score: float | None) -> None:
        tally = self.islands[island]
        tally.steps += steps
        tally.gains += steps * (ending in ("led", "gained"))
        self.unsubmitted += steps * (ending in ("repeat", "unusable"))
        if self.better(score, tally.best):
            tally.best = score

    @contextmanager
    def halting_on_failure(self) -> Iterator[None]:
        """End the search without cancelling the other replies, which are being paid for."""
        try:
            yield
        except (Refused, MCPError) as failure:
            self.failure = self.failure or failure
            self.halt("a failure")

    def halt(self, reason: str) -> None:
        if not self.halted.is_set():
            self.reason = reason
            self.halted.set()

    def may_call(self) -> bool:
        """Return whether a step under way may call a model, and halt if a limit is reached."""
        target = self.limits.target_score
        if target is not None and not self.better(target, self.best):
            self.halt("the target score is reached")
        for name, left in self.left().items():
            if left <= 0 and name != "steps":
                self.halt(f"the limit on {name} is reached")
        return not self.halted.is_set()

    def should_abandon_calls(self) -> bool:
        """Return whether to abandon slow calls.

        A limit on tokens or cost is no reason to, since the calls under way are paid for anyway.
        """
        left = self.left()
        spent = min(left.get("tokens", 1), left.get("cost", 1)) <= 0
        return not self.may_call() and (not spent or left.get("minutes", 1) <= 0)

    def may_begin(self) -> bool:
        """Return whether the limits allow another step."""
        if self.may_call() and self.left().get("steps", 1) <= 0:
            self.reason = "the limit on steps is reached"
            return False
        return not self.halted.is_set()
