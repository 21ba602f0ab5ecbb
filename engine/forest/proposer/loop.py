"""The loop that keeps the built-in proposer at work, in a server or in the caller's process."""

import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from evogrove.engine.concepts import Guide
from evogrove.engine.errors import UserError
from evogrove.engine.forest.dataset.storage import DataSummary
from evogrove.engine.forest.effort import FIXED_SECONDS
from evogrove.engine.forest.graph.island_state import IslandState
from evogrove.engine.forest.proposer.choice import Suggestion, suggestions

NO_IDEA = "The proposer has no new idea for this graph."
NO_GAIN = "Nothing has helped for a while."
NO_TIME = "The time that is left is needed for the final fit."
_GRACE_SECONDS = 5  # for a step that is under way when `minutes` have passed


@dataclass(frozen=True)
class SearchLimits:
    """The limits of one stretch of work, which all islands share."""

    steps: float = math.inf
    minutes: float = math.inf  # No step is begun after this long.
    finish_within: float = math.inf  # In this many minutes the final fit must be done as well.
    patience: float = math.inf  # An island rests once this many mutations in a row were rejected.


class ProposerLoop:
    """Islands work side by side in one loop. One that has nothing left to try rests alone."""

    def __init__(self, about: DataSummary, guide: Guide, seed: int, limits: SearchLimits) -> None:
        self._about, self._guide, self._seed, self._limits = about, guide, seed, limits
        self._steps_left, self._began = limits.steps, time.monotonic()
        self._error = ""
        self._reasons: list[str] = []

    @property
    def stopped(self) -> str:
        """Say why no island can go on, or nothing if one ended at a limit of steps or minutes."""
        return self._error or (self._reasons[-1] if all(self._reasons) and self._reasons else "")

    async def work(
        self,
        view: Callable[[], Awaitable[tuple[IslandState, int]]],
        submit: Callable[[Suggestion, int, float | None], Awaitable[bool]],
    ) -> None:
        """Take steps on one island until a limit is reached, or until it has nothing to try.

        `view` returns the island's state and the version of its graph. `submit` evaluates a
        suggestion for that version within the given seconds, or returns False if it has been tried
        on it before. A UserError from either of them stops every island.
        """
        reason = ""
        while (
            self._steps_left > 0
            and self._left(self._limits.minutes) > 0
            and not (reason or self._error)
        ):
            self._steps_left -= 1
            try:
                reason = await self._step(*await view(), submit)
            except UserError as error:
                self._error = str(error)
            self._steps_left += bool(reason)
        self._reasons.append(reason)

    async def _step(
        self,
        state: IslandState,
        version: int,
        submit: Callable[[Suggestion, int, float | None], Awaitable[bool]],
    ) -> str:
        """Take one step, or return why the island takes none."""
        if state.misses >= self._limits.patience:
            return NO_GAIN
        reason = NO_IDEA
        for suggestion in suggestions(self._about, state, self._guide.table(), self._seed):
            allowed = self._allowed(state, suggestion)
            if allowed < suggestion.seconds:
                reason = NO_TIME
            elif await submit(suggestion, version, allowed if allowed < math.inf else None):
                return ""
        return reason

    def _left(self, minutes: float) -> float:
        return self._began + 60 * minutes - time.monotonic()

    def _allowed(self, state: IslandState, suggestion: Suggestion) -> float:
        """Return the seconds that a step may take, since what it adds must be fitted again."""
        if self._limits.finish_within == math.inf:
            return self._left(self._limits.minutes) + _GRACE_SECONDS
        spare = self._left(self._limits.finish_within) - state.finishing_seconds - FIXED_SECONDS
        return spare / (1 + suggestion.refitted * self._about.finishing_ratio(suggestion.ensemble))
