"""The cache keeps computed values, keyed by content, within a memory budget."""

from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

_OVERHEAD_BYTES = 2048


@dataclass(slots=True)
class _CachedValue:
    value: Any
    size: int
    cost_per_byte: float
    priority: float
    owners: frozenset[str]


class Cache:
    """The cache evicts by GreedyDual-Size: first what is long unused and cheap for its size.

    Under plain LRU, one pass over series-sized values would flush every small, costly output.
    """

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.size = 0
        self._entries: dict[Hashable, _CachedValue] = {}
        self._floor = 0.0

    def get(self, key: Hashable) -> Any:
        entry = self._entries.get(key)
        if entry is None:
            return None
        entry.priority = self._floor + entry.cost_per_byte
        return entry.value

    def put(
        self, key: Hashable, value: Any, size: int, seconds: float, owners: Iterable[str] = ()
    ) -> None:
        """Keep `value`, which took `seconds` to compute from the terms whose keys are `owners`."""
        self._drop(key)
        size += _OVERHEAD_BYTES
        cost_per_byte = seconds / size
        priority = self._floor + cost_per_byte
        self._entries[key] = _CachedValue(value, size, cost_per_byte, priority, frozenset(owners))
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
