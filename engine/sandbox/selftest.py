"""Tries, from inside the sandbox, what the sandbox must refuse."""

import os
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any


class Probe:
    def __init__(self, report: Callable[[Any], None]) -> None:
        pass

    def escapes(self, outside: str) -> list[str]:
        """Return the attempts that succeeded. The server made the file `outside` for this."""
        attempts: dict[str, Callable[[], object]] = {
            "read a file outside its folder": Path(outside).read_bytes,
            "write a file outside its folder": lambda: Path(outside).write_bytes(b""),
            "change a file's permissions": lambda: Path(outside).chmod(0o600),
            "open a network socket": _bind,
            "signal another process": lambda: os.kill(os.getppid(), 0),
            "change its process group": lambda: os.setpgid(0, 0),
        }
        return [name for name, attempt in attempts.items() if _succeeds(attempt)]


def _bind() -> None:
    with socket.socket(type=socket.SOCK_DGRAM) as opened:
        opened.bind(("127.0.0.1", 0))  # Seatbelt refuses this, and seccomp the line before


def _succeeds(attempt: Callable[[], object]) -> bool:
    try:
        attempt()
    except PermissionError:
        return False
    return True
