"""Computed values, kept by content under a memory budget."""

from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

_OVERHEAD_BYTES = 2048


@dataclass(slots=True)
class _CachedValue:
    value: Any
    size: int
    worth: float
    priority: float
    owners: frozenset[str]


class Cache:
    """Evicts by GreedyDual-Size: first what is cheap to recompute for its size and long unused.

    Under plain LRU one sweep over series-sized values would flush every small, costly output.
    """

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.size = 0
        self._entries: dict[Hashable, _CachedValue] = {}
        self._floor = 0.0

    def get(self, key: Hashable) -> Any:
        """The value, or None."""
        entry = self._entries.get(key)
        if entry is None:
            return None
        entry.priority = self._floor + entry.worth
        return entry.value

    def put(
        self, key: Hashable, value: Any, size: int, seconds: float, owners: Iterable[str] = ()
    ) -> None:
        """Keep `value`, which took `seconds` to compute from the terms whose keys are `owners`."""
        self._drop(key)
        size += _OVERHEAD_BYTES
        worth = seconds / size
        self._entries[key] = _CachedValue(
            value, size, worth, self._floor + worth, frozenset(owners)
        )
        self.size += size
        if size > self.budget:
            self._drop(key)
        elif self.size > self.budget:
            for victim, entry in sorted(self._entries.items(), key=lambda item: item[1].priority):
                self._floor = entry.priority
                self._drop(victim)
                if self.size <= 0.9 * self.budget:
                    break

    def keep_only(self, live: Collection[str]) -> None:
        """Forget whatever was computed from a term that is not `live`."""
        alive = frozenset(live)
        for key in [key for key, entry in self._entries.items() if not entry.owners <= alive]:
            self._drop(key)

    def clear(self) -> None:
        self._entries.clear()
        self.size = 0

    def _drop(self, key: Hashable) -> None:
        if entry := self._entries.pop(key, None):
            self.size -= entry.size
