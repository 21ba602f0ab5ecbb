"""The loop in which a confined process answers calls, in the server's Python or a task's own."""

import faulthandler
import os
import signal
import socket
import sys
import traceback
from contextlib import suppress
from typing import Any, NoReturn

from evogrove.engine.sandbox import messages


def enable_stack_dumps() -> None:
    """Make a crash, or the request to stop after a timeout, print the line that was running."""
    faulthandler.enable(2, all_threads=False)
    faulthandler.register(signal.SIGTERM, 2, all_threads=False, chain=True)


def serve(service_type: Any, channel: socket.socket, limit: int) -> NoReturn:
    """Answer calls on `channel` until it closes. A reply may take up to `limit` bytes."""
    pid = os.getpid()
    streams = (sys.stdout, sys.stderr)

    def send(kind: str, value: Any) -> None:
        for stream in streams:
            with suppress(OSError, ValueError):  # full, or closed by the code that ran
                stream.flush()
        if os.getpid() != pid:  # that code forked, and this is the copy
            os._exit(0)
        channel.sendall(messages.encode([kind, value], limit))

    service = service_type(lambda value: send("report", value))
    while True:
        # A socket to another worker may ride on the first byte of a request.
        first, peers, _, _ = socket.recv_fds(channel, 1, 1)
        if not first:
            os._exit(0)
        header = first + messages.read_exactly(channel, messages.HEADER.size - 1)
        (size,) = messages.HEADER.unpack(header)
        method, arguments = messages.decode(messages.read_exactly(channel, size))
        if peers:
            arguments["peer"] = socket.socket(fileno=peers[0])
        try:
            send("result", getattr(service, method)(**arguments) if method else None)
        except Exception as error:  # noqa: BLE001 - raised again in the caller, as WorkerError
            send("error", _error_fields(error))
        del arguments


def _error_fields(error: Exception) -> dict[str, Any]:
    problem = str(error) if isinstance(error, messages.MessageError) else ""
    return {
        "trace": traceback.format_exc().encode(errors="replace").decode(),
        "out_of_memory": type(error) is MemoryError,
        "unsendable": problem.encode(errors="replace").decode(),  # why the result was not sent
    }
