"""This loop keeps the built-in proposer at work, in a server or in the caller's process."""

import math
import time
from collections.abc import Awaitable, Callable

from evogrove.engine.concepts import Guide
from evogrove.engine.errors import UserError
from evogrove.engine.forest.dataset.storage import DataSummary
from evogrove.engine.forest.graph.island_state import IslandState
from evogrove.engine.forest.proposer.choice import Suggestion, suggestions


class ProposerLoop:
    """Islands that work side by side share one loop, and so share its steps and minutes."""

    def __init__(
        self, about: DataSummary, guide: Guide, seed: int, steps: float, minutes: float = math.inf
    ) -> None:
        self._about, self._guide, self._seed = about, guide, seed
        self._steps_left, self._deadline = steps, time.monotonic() + 60 * minutes
        self.stopped = ""  # why the loop ended before its limits, if it did

    async def work(
        self,
        view: Callable[[], Awaitable[tuple[IslandState, int]]],
        submit: Callable[[Suggestion, int], Awaitable[bool]],
    ) -> None:
        """Take steps on one island until a limit is reached, or until the proposer has no idea.

        `view` returns the island's state and the version of its graph. `submit` evaluates a
        suggestion for that version, or returns False if it has been tried on it before. A
        UserError from either of them stops the loop.
        """
        while self._steps_left > 0 and time.monotonic() < self._deadline and not self.stopped:
            self._steps_left -= 1
            try:
                state, version = await view()
                for suggestion in suggestions(self._about, state, self._guide.table(), self._seed):
                    if await submit(suggestion, version):
                        break
                else:
                    self.stopped = "The proposer has no new idea for this graph."
            except UserError as error:
                self.stopped = str(error)
