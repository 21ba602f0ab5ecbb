"""Offers scorers `timed`, which times a candidate's function without the transfer of its data.

The candidate may have rewritten everything in its process, so nothing that it says is believed.
The scorer's clock runs without a break from the first byte of the arguments to the last byte of
the result. What is then taken off is what the same transfer costs here, without the candidate.
"""

import socket
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter, thread_time
from typing import Any, NamedTuple

from evogrove.engine.programs.proxy import Function, Link, call_request
from evogrove.engine.sandbox import messages

__all__ = ["Timed", "timed"]

_HOLD, _GO, _FETCH = (messages.encode_parts([method, {}]) for method in ("hold", "go", "fetch"))

Link.remembers_calls = True


class Timed(NamedTuple):
    result: Any
    seconds: float


def timed(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Timed:
    """Call one of the program's functions, and return its result and the seconds that it took.

    A call that repeats the arguments of an earlier one takes at least as long as that one did,
    since the program may have kept the answer.
    """
    if not isinstance(function, Function):
        raise TypeError(
            "timed() takes a function of the program and then its arguments, as in "
            f"timed(program.solve, data), and not a {type(function).__name__}"
        )
    link, name = function.link, function.__name__
    link.timed = True
    request = call_request(name, *function.bind(*args, **kwargs))
    arrival_cost = _arrival_cost(request)
    link.read(link.exchange(_HOLD))

    started = perf_counter()
    try:
        link.read(link.exchange(request))
        arrived = perf_counter()
        link.read(link.exchange(_GO))
        returned = perf_counter()
        reply = link.exchange(_FETCH)
    finally:
        ended = perf_counter()
        first_time = link.remember(request, ended - started)
    result = link.read(reply)
    link.last_return = (name, result)

    # The candidate chooses its result's size, so padding must not buy more than the arguments do.
    departure_cost = min(_departure_cost(result), arrival_cost)
    left_out = min(arrived - started, arrival_cost) + min(ended - returned, departure_cost)
    return Timed(result, max(ended - started, first_time) - left_out)


# These two count processor time, which a candidate cannot stretch by crowding the scorer out.
def _arrival_cost(request: list[messages.Buffer]) -> float:
    started = thread_time()
    value = messages.decode(_through_socket(request)[messages.HEADER.size :])
    cost = thread_time() - started
    del value  # only now, since the candidate frees its copy after the call
    return cost


def _departure_cost(result: Any) -> float:
    started = thread_time()
    frame = _through_socket(messages.encode_parts(result))
    cost = thread_time() - started
    del frame
    return cost


def _through_socket(parts: list[messages.Buffer]) -> memoryview:
    """Send a frame to this very process, and return it with its body aligned as a real one is."""
    frame = messages.allocate(messages.HEADER.size + sum(map(len, parts)))[messages.HEADER.size :]
    received = 0
    near, far = socket.socketpair()
    with near, far:
        near.setblocking(False)
        for part in parts:
            start, end = received, received + len(part)
            sent = start
            while received < end:
                if sent < end:
                    with suppress(BlockingIOError):
                        sent += near.send(memoryview(part)[sent - start :])
                received += far.recv_into(frame[received:end])
    return frame
