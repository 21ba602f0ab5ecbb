"""Provides the `program` that a scorer receives. Each call crosses to the candidate's process."""

import hashlib
import socket
import time
from collections.abc import Callable, Iterable
from typing import Any

from evogrove.engine.sandbox import messages

_REPORTED = ("error", "syntax", "build", "memory", "crash", "disk")
_PLAIN = "Return numbers, strings, lists, dicts and numpy arrays of numbers."


class ProgramError(Exception):
    """A function of the candidate raised. A scorer may catch this and score the rest."""


class ProgramStopped(BaseException):
    """The candidate has failed for good, whatever the scorer then returns."""


class Link:
    """A link calls a candidate within its time budget, and remembers how it failed.

    A failure is the fields of an evaluation. The kind "lost" means that the candidate's process
    has gone, and only the server can say why.
    """

    # Digests of the arguments cost time, so only a process that imports the timed call takes them.
    remembers_calls = False

    def __init__(self, channel: socket.socket, timeout: float, message_bytes: int) -> None:
        self._channel = channel
        self._timeout = timeout
        self._message_bytes = message_bytes
        self.seconds = 0.0
        self.timed = False  # whether the scorer has used the timed call
        self._first_calls: dict[bytes, float] = {}
        self.fatal: dict[str, Any] | None = None
        self.last_error: dict[str, Any] = {}
        self.last_return: tuple[str, Any] | None = None

    def load(self, arguments: dict[str, Any]) -> list[Any]:
        """Load the candidate, and return the names of its functions."""
        names = self._request("load", arguments)
        if not isinstance(names, list):
            raise self._garbled()
        return names

    def build(self, arguments: dict[str, Any], timeout: float) -> dict[str, bytes] | None:
        """Build the candidate under a time limit of its own, and return the files that it made."""
        running, self._timeout = self._timeout, timeout
        try:
            files = self._request("build", arguments)
        except ProgramStopped:
            if self.fatal and self.fatal["failure"] == "timeout":
                self._stop("build", f"The build ran past its time limit of {timeout:g} s.")
            raise
        self._timeout, self.seconds = running, 0.0
        return files if isinstance(files, dict) else None

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        request, before = call_request(name, args, kwargs), self.seconds
        try:
            value = self.read(self.exchange(request))
        finally:
            if self.remembers_calls:
                self.remember(request, self.seconds - before)
        self.last_return = (name, value)
        return value

    def remember(self, request: list[messages.Buffer], seconds: float) -> float:
        """Note how long a call took. Return how long it took the first time, or 0 if this is it."""
        digest = hashlib.sha256()
        for part in request:
            digest.update(part)
        if (key := digest.digest()) in self._first_calls:
            return self._first_calls[key]
        self._first_calls[key] = seconds
        return 0.0

    def _request(self, method: str, arguments: dict[str, Any]) -> Any:
        return self.read(self.exchange(messages.encode_parts([method, arguments])))

    def read(self, body: messages.Buffer) -> Any:
        """Return the value in a reply, or raise the failure that it reports."""
        try:
            reply = messages.decode(body)
        except messages.MessageError as error:
            raise self._unusable(error) from None
        match reply:
            case ["result", {"value": value}]:
                return value
            case [
                "result",
                {"failure": str(kind), "cause": str(cause), "line": int() | None as line},
            ] if kind in _REPORTED and 0 <= (line or 0) < 10**9:
                if kind != "error":
                    raise self._stop(kind, cause, line)
                self.last_error = {"failure": kind, "cause": cause, "line": line}
                raise ProgramError(cause)
            # In these two cases the call went well, but its result could not be sent.
            case ["error", {"out_of_memory": True}]:
                raise self._stop("memory", "MemoryError while sending the result")
            case ["error", {"trace": str(trace), "unsendable": str(reason)}]:
                raise self._unusable(reason or trace.strip().rpartition("\n")[2])
        raise self._garbled()

    def exchange(self, request: list[messages.Buffer]) -> messages.Buffer:
        """Send a request, and return the body of its reply."""
        if self.fatal:
            raise ProgramStopped
        started = time.monotonic()
        deadline = started + self._timeout - self.seconds
        try:
            messages.send(self._channel, request, deadline)
            return messages.read_reply(self._channel, self._message_bytes, deadline)
        except TimeoutError:
            cause = f"The program ran past its time limit of {self._timeout:g} s."
            raise self._stop("timeout", cause) from None
        except (EOFError, ConnectionError):
            raise self._stop("lost", "") from None
        except messages.MessageError as error:
            raise self._unusable(error) from None
        finally:
            self.seconds += time.monotonic() - started

    def _unusable(self, reason: object) -> ProgramStopped:
        return self._stop("invalid", f"The result cannot be used: {reason}. {_PLAIN}")

    def _garbled(self) -> ProgramStopped:
        return self._stop("invalid", "The program wrote to the channel that carries its results.")

    def _stop(self, kind: str, cause: str, line: int | None = None) -> ProgramStopped:
        self.fatal = {"failure": kind, "cause": cause, "line": line}
        return ProgramStopped()


class MissingFunction(AttributeError):
    """The scorer asked for a function that the candidate does not define."""


def call_request(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[messages.Buffer]:
    return messages.encode_parts(["call", {"name": name, "args": args, "kwargs": kwargs}])


class Function:
    """This stands for one function of the candidate."""

    def __init__(self, link: Link, name: str) -> None:
        self.link, self.__name__ = link, name

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.link.call(self.__name__, *self.bind(*args, **kwargs))

    def bind(self, /, *args: Any, **kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Return the arguments as the candidate's process takes them."""
        return args, kwargs


class _Run(Function):
    def bind(
        self, stdin: str | bytes = "", arguments: Iterable[Any] = ()
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if not isinstance(stdin, str | bytes) or isinstance(arguments, str):
            raise TypeError("run() takes text or bytes, and then a list of arguments")
        return (stdin, list(map(str, arguments))), {}


class Command:
    """This stands for a program that the task's `run` command starts.

    `run(stdin, arguments)` runs it once, and returns its standard output: as bytes if `stdin` is,
    else as text.
    """

    def __init__(self, link: Link) -> None:
        self.run = _Run(link, "run")


class Program:
    """A program has one attribute for each of the candidate's functions, and no others."""

    def __init__(self, link: Link, names: list[Any]) -> None:
        self.__link = link
        self.__names = names

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in self.__names:
            raise MissingFunction(f"The program must define a function `{name}` at its top level.")
        function = vars(self)[name] = Function(self.__link, name)
        return function
