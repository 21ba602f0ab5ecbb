"""Notices what the sandbox refuses a scorer or an evaluator, even if that code catches the error.

Python announces an attempt but not its outcome, so each one is tried here first, in a way that
changes nothing. Subprocesses load this file by its path, so it imports only the standard library.
"""

import _multiprocessing
import _socket
import errno
import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

CONFINED = (
    "Programs run in a sandbox with no network and no process pools, and can use only their "
    "working folder, the task's public/ folder and the installed packages."
)
_KEPT = 3
_STANDARD_LIBRARY = os.path.dirname(socket.__file__)  # noqa: PTH120
_INTERNET = (socket.AF_INET, socket.AF_INET6)


def is_refusal(error: OSError) -> bool:
    causes = (error, error.__context__)  # urllib wraps the error that it met
    return any(
        isinstance(cause, PermissionError | socket.gaierror)
        or getattr(cause, "errno", None) == errno.ENOSYS
        for cause in causes
    )


def with_refusal(feedback: str, refused: str) -> str:
    """Put what was refused ahead of a scorer's feedback, which may say nothing of it."""
    return f"The sandbox refused: {refused}.\n{feedback}".strip() if refused else feedback


def why_no_start(score: float | None, refused: str) -> str:
    """Say why a run whose initial program fared so would only collect zeros, or return ""."""
    if score != 0 or not refused:
        return ""
    return (
        f"The initial program scored 0 after the sandbox refused: {refused}. The error was caught, "
        "so every program would probably score 0. Keep what the task reads in its folder, write "
        "only to the folder that TMPDIR names, and use no network or process pool. To run code "
        "that you trust with your own access, pass --unconfined."
    )


class RefusalLog:
    """A log lies in the scratch folder, so that subprocesses can add to it."""

    def __init__(self, scratch: str) -> None:
        self._scratch = scratch + os.sep
        self._path = f"{scratch}/.refused"
        self._noted: set[str] = set()

    def watch(self) -> None:
        """Note this process's refusals from now on, and those of each Python that it starts."""
        os.environ["EVOGROVE_WATCH"] = "1"
        note = self._note

        class SemLock(_multiprocessing.SemLock):  # making one is not announced
            def __new__(cls, *args: Any, **kwargs: Any) -> Any:
                try:
                    return super().__new__(cls, *args, **kwargs)
                except OSError:
                    note("a process pool, or another use of multiprocessing's locks")
                    raise

        _multiprocessing.SemLock = SemLock
        probes: dict[str, Callable[..., None]] = {
            "open": self._open,
            "os.mkdir": self._make,
            "os.listdir": self._read,
            "os.scandir": self._read,
            "subprocess.Popen": self._read,
            "os.chmod": self._change_mode,
            "socket.__new__": self._socket,
            "socket.getaddrinfo": self._look_up,
            "socket.gethostbyname": self._look_up,
        }

        def on_event(event: str, arguments: tuple[Any, ...]) -> None:
            if event in probes:
                caller = sys._getframe().f_back
                if not caller or caller.f_code.co_filename != __file__:
                    probes[event](*arguments)

        sys.addaudithook(on_event)

    def take(self) -> str:
        """Return in words what was refused since the last time, or "" if nothing was."""
        self._noted.clear()
        try:
            handle = os.open(self._path, os.O_RDONLY)
        except OSError:
            return ""
        lines = os.read(handle, 2000).decode(errors="replace").splitlines()
        os.close(handle)
        os.unlink(self._path)  # noqa: PTH108
        return "; ".join(list(dict.fromkeys(lines))[:_KEPT])

    def _outside(self, path: Any) -> str:
        """Return the absolute path if it is one outside the scratch folder, and else ""."""
        with suppress(TypeError, ValueError, OSError):  # a descriptor, or no path at all
            name = os.path.realpath(os.fsdecode(path))
            if not name.startswith(self._scratch) and "\0" not in name:
                return name
        return ""

    def _open(self, path: Any, mode: Any, flags: int) -> None:
        if not (name := self._outside(path)):
            return
        access = flags & os.O_ACCMODE
        try:
            os.close(os.open(name, access | os.O_NONBLOCK))
        except PermissionError:
            self._note(f"{'reading' if access == os.O_RDONLY else 'writing'} {name}")
        except FileNotFoundError:
            if flags & os.O_CREAT:
                self._make(name)
        except OSError:
            pass

    def _read(self, path: Any, *details: Any) -> None:
        self._open(path, None, os.O_RDONLY)

    def _make(self, path: Any, *details: Any) -> None:
        if (name := self._outside(path)) and not os.path.lexists(name):
            probe = f"{name}.probe-{os.getpid()}"
            try:
                os.mkdir(probe)  # noqa: PTH102
                os.rmdir(probe)  # noqa: PTH106
            except PermissionError:
                self._note(f"writing {name}")
            except OSError:
                pass

    def _change_mode(self, path: Any, *details: Any) -> None:
        try:
            os.chmod(self._scratch, os.stat(self._scratch).st_mode)  # noqa: PTH101, PTH116
        except PermissionError:
            self._note(f"changing the mode of {path}")

    def _socket(self, made: Any, family: int, *details: Any) -> None:
        if family in _INTERNET and _has_no_network():
            self._note("the network")

    def _look_up(self, host: Any, *details: Any) -> None:
        if _has_no_network():
            self._note(f"the network ({host})")

    def _note(self, what: str) -> None:
        if what in self._noted or len(self._noted) >= _KEPT or _in_library_import(sys._getframe()):
            return
        self._noted.add(what)
        with suppress(OSError):
            handle = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
            os.write(handle, f"{what[:300]}\n".encode(errors="replace"))
            os.close(handle)


def _has_no_network() -> bool:
    try:
        _socket.socket(socket.AF_INET, socket.SOCK_DGRAM).close()
    except PermissionError:
        return True
    return False


def _in_library_import(frame: FrameType | None) -> bool:
    """Say whether an import is finding out what works here, as many libraries do harmlessly."""
    while frame:
        name = frame.f_code.co_filename
        if name.startswith("<frozen importlib"):
            return True
        if not name.startswith(("<", _STANDARD_LIBRARY, __file__)) and "-packages/" not in name:
            return False
        frame = frame.f_back
    return False
