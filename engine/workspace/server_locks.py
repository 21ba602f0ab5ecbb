"""Tell which servers are alive. Each holds a file lock, which the system frees when it dies."""

import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

_FRESH_SECONDS = 60


class ServerLocks:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.name = secrets.token_hex(8)

    @contextmanager
    def held(self) -> Iterator[None]:
        self._folder.mkdir(exist_ok=True)
        self._sweep()
        path = self._folder / self.name
        try:
            with FileLock(path):
                yield
        finally:
            path.unlink(missing_ok=True)

    def _sweep(self) -> None:
        """Remove dead servers' files. A fresh one may be a server's that is about to lock it."""
        for path in self._folder.iterdir():
            with suppress(FileNotFoundError):
                if not path.suffix and time.time() - path.stat().st_mtime > _FRESH_SECONDS:
                    self.is_alive(path.name)

    @contextmanager
    def drafting(self, run_id: str) -> Iterator[None]:
        """Mark a run's folder as this server's, from before it is made until it is committed."""
        mark = self._folder / f"{self.name}.{run_id}"
        mark.touch()
        try:
            yield
        finally:
            mark.unlink(missing_ok=True)

    def abandoned(self) -> Iterator[str]:
        """Yield, once each, the runs that dead servers were creating, committed or not."""
        for mark in list(self._folder.glob("*.*")):
            name, _, run_id = mark.name.partition(".")
            if re.fullmatch(r"[\w-]+", run_id) and not self.is_alive(name):
                yield run_id
                mark.unlink(missing_ok=True)

    def is_alive(self, name: str) -> bool:
        """Return whether that server holds its lock, and remove its file if it does not."""
        path = self._folder / name
        try:
            with FileLock(path, blocking=False):
                path.unlink(missing_ok=True)
        except Timeout:
            return True
        return False
