"""Holds the server's handle on one confined process. Nothing that the process sends is trusted."""

import fcntl
import os
import socket
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO, Any

import anyio

from evogrove.engine.sandbox import messages
from evogrove.engine.sandbox.jobs import MB, Job, ProcessExit, describe_breach, describe_exit

_TAIL_BYTES = 32_768
_STACK_SECONDS = 0.5


class WorkerError(Exception):
    """The method raised, and the text is its traceback. The worker lives."""


class WorkerLost(Exception):
    """The worker timed out, crashed or was killed, and is dead.

    `reason` has no subject, as in "exited with status 1", and `cause` is the whole sentence.
    """

    def __init__(
        self,
        reason: str,
        last_report: Any = None,
        output: str = "",
        timed_out: bool = False,
        subject: str = "The worker",
    ) -> None:
        self.reason, self.cause = reason, f"{subject} {reason}."
        self.last_report, self.output, self.timed_out = last_report, output, timed_out
        super().__init__(f"{self.cause}\n{output}".strip())


def output_file() -> IO[bytes]:
    """Open a nameless file for what a process prints. It needs no draining, and can be emptied."""
    file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - the caller owns it
    fcntl.fcntl(file, fcntl.F_SETFL, os.O_APPEND)
    return file


def tail(file: IO[bytes]) -> str:
    start = max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES)
    return os.pread(file.fileno(), _TAIL_BYTES, start).decode(errors="replace")


class Worker:
    """`Sandbox.start` makes a worker. Calls to it from several tasks take turns."""

    def __init__(
        self, job: Job, control: socket.socket, on_end: Callable[["Worker", bool], str]
    ) -> None:
        """Ask the parent behind `control` for a fork, without waiting for it.

        `on_end` learns whether the parent was lost, and if so returns what the parent printed.
        """
        self._limits = job.limits
        self._on_end = on_end
        self._turn = anyio.Lock(fast_acquire=True)
        self._ending: ProcessExit | None = None
        self._output, self._called = output_file(), False
        self._status, status = socket.socketpair()
        self._channel, channel = socket.socketpair()
        # If the parent has just died, the closed ends tell the first call so.
        with status, channel, suppress(ConnectionError):
            self._status.sendall(messages.encode(job.to_plain()))
            socket.send_fds(
                control, [b"+"], [end.fileno() for end in (status, channel, self._output)]
            )
        self._status.setblocking(False)
        self._channel.setblocking(False)

    @property
    def alive(self) -> bool:
        if self._ending is None:
            try:
                self._status.recv(1, socket.MSG_PEEK)
            except BlockingIOError:
                return True
            except ConnectionError:
                pass
        return False

    async def call(
        self,
        method: str,
        arguments: Mapping[str, Any] | None = None,
        timeout: float = 60.0,
        *,
        patience: float | None = None,
        peer: "Worker | None" = None,
    ) -> Any:
        """Call the service's `method` with plain data. Each report restarts the `timeout`.

        With `patience`, `timeout` holds only after a report that is not empty, and `patience` at
        other times. With a `peer`, the method also gets `peer=`, a socket on which it can call
        that worker directly. Cancelling a call kills the worker.
        """
        request = messages.encode([method, dict(arguments or {})])
        passed = [peer._channel.fileno()] if peer else []
        async with self._turn:
            if self._ending is not None:
                raise WorkerLost(self._ending.cause)
            reason, last_report, timed_out = "", None, False
            # Before the first call, what was printed may be why the service did not start.
            if self._called:
                self._output.truncate(0)
            self._called = True
            allowed = patience or timeout
            try:
                with anyio.fail_after(allowed) as clock:
                    await _send(self._channel, request, passed)
                    while (reply := await self._reply())[0] == "report":
                        last_report = reply[1]
                        allowed = timeout if last_report else patience or timeout
                        clock.deadline = anyio.current_time() + allowed
            except TimeoutError:
                reason, timed_out = f"timed out after {allowed:g} s", True
            except messages.MessageError as error:
                reason = f"sent a bad message: {error}"
            except (EOFError, ConnectionError):
                pass
            except BaseException:
                await self._end(0)
                raise
            else:
                if reply[0] == "error":
                    raise WorkerError(reply[1])
                return reply[1]
            ending = await self._end(_STACK_SECONDS, interrupt=bool(reason))
            raise WorkerLost(reason or ending.cause, last_report, ending.output, timed_out)

    async def close(self, *, show_stack: bool = False) -> ProcessExit:
        """End the worker, and wait until its processes and files are gone. Safe to repeat.

        With `show_stack`, a worker that is still running first prints the line that it is on.
        """
        with anyio.CancelScope(shield=True):
            if self._turn.locked():
                self._kill()  # which ends the call in progress
            async with self._turn:
                ending = await self._end(_STACK_SECONDS if show_stack else 0, interrupt=show_stack)
        return ending

    async def _reply(self) -> tuple[str, Any]:
        reply = await _receive(self._channel, self._limits.message_mb * MB)
        match reply:
            case ["report" | "result", value] | ["error", {"trace": str(value)}]:
                return reply[0], value
        raise messages.MessageError("it is not a reply")

    def _kill(self) -> None:
        with suppress(OSError):
            self._status.shutdown(socket.SHUT_WR)

    async def _end(self, grace: float, *, interrupt: bool = False) -> ProcessExit:
        """Give the process `grace` seconds to end by itself, then kill it."""
        if self._ending is not None:
            return self._ending
        with anyio.CancelScope(shield=True):
            if interrupt:
                with suppress(ConnectionError):
                    self._status.send(b"?")
            if grace:
                with anyio.move_on_after(grace):
                    await anyio.wait_readable(self._status)
            self._kill()
            try:
                breach, code, killed = await _receive(self._status, None)
            except (EOFError, ConnectionError):
                log = self._on_end(self, True)
                ending = ProcessExit("", "was lost with its parent process", log, orphaned=True)
            else:
                self._on_end(self, False)
                if os.fstat(self._output.fileno()).st_size > self._limits.output_mb * MB:
                    breach = "output"
                cause = describe_breach(breach, self._limits) if breach else describe_exit(code)
                ending = ProcessExit(breach, cause, tail(self._output), killed=killed)
        for resource in (self._status, self._channel, self._output):
            resource.close()
        self._ending = ending
        return ending


async def _send(channel: socket.socket, frame: bytes, descriptors: Sequence[int]) -> None:
    rest = memoryview(frame)
    while rest:
        try:
            sent = (
                socket.send_fds(channel, [rest], descriptors) if descriptors else channel.send(rest)
            )
        except BlockingIOError:
            await anyio.wait_writable(channel)
        else:
            rest, descriptors = rest[sent:], ()


async def _receive(channel: socket.socket, limit: int | None) -> Any:
    await anyio.wait_readable(channel)  # also yields, so a flood of reports starves nobody
    (size,) = messages.HEADER.unpack(await _read_exactly(channel, messages.HEADER.size))
    messages.check_size(size, limit)
    return messages.decode(await _read_exactly(channel, size))


async def _read_exactly(channel: socket.socket, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        try:
            chunk = channel.recv(min(size - len(data), MB))
        except BlockingIOError:
            await anyio.wait_readable(channel)
            continue
        if not chunk:
            raise EOFError
        data += chunk
    return data
