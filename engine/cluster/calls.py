"""Tracks calls in progress, so that another task can end them all at once."""

from collections.abc import Iterator
from contextlib import contextmanager

import anyio


class Calls:
    def __init__(self) -> None:
        self._scopes: set[anyio.CancelScope] = set()

    def __len__(self) -> int:
        return len(self._scopes)

    @contextmanager
    def one(self) -> Iterator[None]:
        """Run a block that `cancel` can cut short without raising an exception."""
        with anyio.CancelScope() as scope:
            self._scopes.add(scope)
            try:
                yield
            finally:
                self._scopes.remove(scope)

    def cancel(self) -> None:
        for scope in self._scopes:
            scope.cancel()
