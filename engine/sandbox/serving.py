"""The loop in which a confined process answers calls, in the server's Python or a task's own."""

import faulthandler
import os
import signal
import socket
import sys
import traceback
from typing import Any, NoReturn

from evogrove.engine.sandbox import messages

_RIDER_BYTES = socket.CMSG_LEN(4)  # room for one descriptor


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
            try:  # noqa: SIM105 - `suppress` would add a tenth to a small call
                stream.flush()
            except (OSError, ValueError):  # full, or closed by the code that ran
                pass
        if os.getpid() != pid:  # that code forked, and this is the copy
            os._exit(0)
        messages.send(channel, messages.encode_parts([kind, value], limit))

    service = service_type(lambda value: send("report", value))
    while True:
        # A socket to another worker may ride on the first byte of a request.
        start, riders, _, _ = channel.recvmsg(messages.LARGE, _RIDER_BYTES)
        if not start:
            os._exit(0)
        method, arguments = messages.decode(messages.read_body(channel, None, None, start))
        if riders:
            descriptor = int.from_bytes(riders[0][2], sys.byteorder)
            arguments["peer"] = socket.socket(fileno=descriptor)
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
