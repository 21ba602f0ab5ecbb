"""Sends plain data between processes as msgpack, with arrays and large integers but no pickle.

A frame is an 8-byte length and then the body. Large arrays are attached ahead of the msgpack, so
that they are sent from where they lie and used where they land. Tuples arrive as lists and numpy
scalars as Python numbers. numpy is imported only once an array is met, so a bare worker starts
quickly.
"""

import gc
import math
import re
import socket
import struct
import sys
import time
from functools import lru_cache
from typing import Any

import msgpack

HEADER = struct.Struct("!Q")
LARGE = 2**16  # bytes
Buffer = bytes | bytearray | memoryview

_ARRAY, _INTEGER, _ATTACHED_ARRAY = 1, 2, 3
_NUMERIC_DTYPE = re.compile(r"[<>|][biufc]\d{1,2}")
_ALIGNMENT = 16
# A body with attachments starts with a byte that msgpack never uses, and with their total size.
_MARK = b"\xc1"
_PREFIX = struct.Struct("!c7xQ")
_HUGE = 2**22  # from this size numpy asks the system for huge pages
_UNREADABLE = (
    ValueError,
    TypeError,
    OverflowError,
    MemoryError,
    struct.error,
    msgpack.UnpackException,
)


class MessageError(Exception):
    """A value is not plain data, or some bytes are not a message within the size limit."""


def encode(value: Any, limit: int | None = None) -> bytes:
    """Return the frame for `value`, whose body may take up to `limit` bytes."""
    return b"".join(encode_parts(value, limit))


def encode_parts(value: Any, limit: int | None = None) -> list[Buffer]:
    """Return the frame in parts. Those of large arrays are views, so send them at once."""
    attached: list[Buffer] = []
    try:
        packed = msgpack.Packer(
            default=lambda other: _pack_extension(other, limit, attached), buf_size=1024
        ).pack(value)
    except (ValueError, RecursionError) as error:  # nested too deeply, or text with lone surrogates
        raise MessageError(f"it cannot be sent as plain data ({error})") from None
    if not attached:
        check_size(len(packed), limit)
        header = HEADER.pack(len(packed))
        return [header + packed] if len(packed) < LARGE else [header, packed]
    extent = sum(map(len, attached))
    size = _PREFIX.size + extent + len(packed)
    check_size(size, limit)
    return [HEADER.pack(size) + _PREFIX.pack(_MARK, extent), *attached, packed]


def decode(body: Buffer) -> Any:
    """Return the value in a frame's body, which may come from hostile code.

    Large arrays are views of `body`, if that can be written to.
    """
    # Plain data has no cycles, and looking for them would take most of a long list's time.
    pause = len(body) >= LARGE and gc.isenabled()
    if pause:
        gc.disable()
    try:
        unpack = _unpack_extension
        if body[:1] == _MARK:
            view = memoryview(body)
            end = _PREFIX.size + _PREFIX.unpack_from(view)[1]
            unpack, body = _Attachments(view[_PREFIX.size : end]).unpack, view[end:]
        return msgpack.unpackb(body, ext_hook=unpack, strict_map_key=False)
    except _UNREADABLE as error:
        raise MessageError(f"it is not readable as plain data ({error!r})") from None
    finally:
        if pause:
            gc.enable()


def check_size(size: int, limit: int | None) -> None:
    if limit is not None and size > limit:
        raise MessageError(f"it takes {size:,} bytes, and the limit is {limit:,}")


def send(channel: socket.socket, parts: list[Buffer], deadline: float | None = None) -> None:
    for part in parts:
        _expire_at(channel, deadline)
        channel.sendall(part)


def receive(channel: socket.socket) -> Any:
    """Wait for one message, and leave whatever follows it unread. Raise EOFError if none comes."""
    return decode(read_body(channel, None, None, b""))


def read_reply(channel: socket.socket, limit: int, deadline: float) -> Buffer:
    """Return the body of the only message under way, which takes one system call if it is small."""
    _expire_at(channel, deadline)
    return read_body(channel, limit, deadline, channel.recv(LARGE))


def read_body(
    channel: socket.socket, limit: int | None, deadline: float | None, start: bytes
) -> Buffer:
    """Return the body of the frame that begins with `start`, which is already read.

    Raise EOFError, or TimeoutError at the monotonic `deadline`.
    """
    if len(start) < HEADER.size:
        start += _fill(channel, memoryview(bytearray(HEADER.size - len(start))), 0, deadline)
    (size,) = HEADER.unpack_from(start)
    check_size(size, limit)
    known = start[HEADER.size : HEADER.size + size]
    if len(known) == size:
        return known
    body = allocate(size)
    body[: len(known)] = known
    return _fill(channel, body, len(known), deadline)


def allocate(size: int) -> memoryview:
    """Return room for a body. Huge pages spare a large one most of its page faults."""
    if size >= _HUGE and "numpy" in sys.modules:
        return memoryview(sys.modules["numpy"].empty(size, "u1"))
    return memoryview(bytearray(size))


def _fill(
    channel: socket.socket, room: memoryview, filled: int, deadline: float | None
) -> memoryview:
    while filled < len(room):
        _expire_at(channel, deadline)
        count = channel.recv_into(room[filled:])
        if not count:
            raise EOFError
        filled += count
    return room


def _expire_at(channel: socket.socket, deadline: float | None) -> None:
    """Make the channel's next operation raise TimeoutError at the monotonic `deadline`."""
    if deadline is None:
        return
    remaining = deadline - time.monotonic()
    if remaining <= 0:
        raise TimeoutError
    # Setting it is a system call, so a timeout that is right to within 10 ms stays.
    if not remaining <= (channel.gettimeout() or 0) < remaining + 0.01:
        channel.settimeout(remaining)


def _extension(code: int, data: bytes) -> msgpack.ExtType:
    return tuple.__new__(msgpack.ExtType, (code, data))  # its own checks take longer than packing


def _pack_extension(value: Any, limit: int | None, attached: list[Buffer]) -> Any:
    if isinstance(value, int):
        size = value.bit_length() // 8 + 1
        return _extension(_INTEGER, value.to_bytes(size, "big", signed=True))
    import numpy as np

    if not isinstance(value, np.ndarray):
        if isinstance(value, np.bool_ | np.integer):
            return value.item()
        if isinstance(value, np.floating):
            return float(value)
        raise MessageError(f"it holds a value of type {type(value).__name__}")
    head = _pack_head(value.dtype, value.shape)
    if value.nbytes < LARGE:
        return _extension(_ARRAY, head + np.asarray(value).tobytes())
    check_size(value.nbytes, limit)  # before any copy is made
    attached.append(np.ascontiguousarray(value).reshape(-1).view("u1").data)
    if padding := -value.nbytes % _ALIGNMENT:
        attached.append(bytes(padding))
    return _extension(_ATTACHED_ARRAY, head)


@lru_cache(maxsize=1024)
def _pack_head(dtype: Any, shape: tuple[int, ...]) -> bytes:
    """Describe an array: two bytes for the description's length, then its dtype and shape."""
    if not _NUMERIC_DTYPE.fullmatch(dtype.str):
        raise MessageError(f"it holds an array of dtype {dtype}")
    packed: bytes = msgpack.Packer(buf_size=64).pack([dtype.str, shape])
    return len(packed).to_bytes(2, "big") + packed


@lru_cache(maxsize=1024)
def _unpack_head(head: bytes) -> tuple[Any, tuple[int, ...]]:
    import numpy as np

    dtype, shape = msgpack.unpackb(head[2:])
    if not _NUMERIC_DTYPE.fullmatch(dtype):
        raise ValueError("an array must hold numbers")
    if len(shape) > 64 or not all(type(side) is int and side >= 0 for side in shape):
        raise ValueError("an array must have a shape")
    return np.dtype(dtype), tuple(shape)


def _unpack_extension(code: int, data: bytes) -> Any:
    if code == _INTEGER:
        return int.from_bytes(data, "big", signed=True)
    if code != _ARRAY:
        raise ValueError(f"unknown extension type {code}")
    import numpy as np

    start = 2 + int.from_bytes(data[:2], "big")
    dtype, shape = _unpack_head(data[:start])
    return np.frombuffer(data, dtype, -1, start).reshape(shape).copy()


class _Attachments:
    """This hands out a body's attachments in order, so that no two arrays share memory."""

    def __init__(self, view: memoryview) -> None:
        self._rest = view

    def unpack(self, code: int, data: bytes) -> Any:
        if code != _ATTACHED_ARRAY:
            return _unpack_extension(code, data)
        import numpy as np

        dtype, shape = _unpack_head(data)
        array = np.frombuffer(self._rest, dtype, math.prod(shape)).reshape(shape)
        self._rest = self._rest[array.nbytes + -array.nbytes % _ALIGNMENT :]
        return array if array.flags.writeable and array.flags.aligned else array.copy()
