"""Sends plain data between processes as msgpack, with arrays and large integers but no pickle.

A frame is an 8-byte length and then the body. Tuples arrive as lists and numpy scalars as
Python numbers. numpy is imported only once an array is met, so a bare worker starts quickly.
"""

import re
import socket
import struct
import time
from functools import partial
from typing import Any

import msgpack

HEADER = struct.Struct("!Q")
_ARRAY, _INTEGER = 1, 2
_NUMERIC_DTYPE = re.compile(r"[<>|][biufc]\d{1,2}")


class MessageError(Exception):
    """A value is not plain data, or some bytes are not a message within the size limit."""


def encode(value: Any, limit: int | None = None) -> bytes:
    """Return the frame for `value`, whose body may take up to `limit` bytes."""
    packer = msgpack.Packer(default=partial(_pack_extension, limit), autoreset=False)
    try:
        packer.pack(value)
    except ValueError as error:  # nested too deeply, or text with lone surrogates
        raise MessageError(f"it cannot be sent as plain data ({error})") from None
    with packer.getbuffer() as body:
        check_size(len(body), limit)
        return b"".join([HEADER.pack(len(body)), body])


def decode(body: bytes | bytearray) -> Any:
    """Return the value in a frame's body, which may come from hostile code."""
    try:
        return msgpack.unpackb(body, ext_hook=_unpack_extension, strict_map_key=False)
    except (ValueError, TypeError, OverflowError, MemoryError, msgpack.UnpackException) as error:
        raise MessageError(f"it is not readable as plain data ({error!r})") from None


def check_size(size: int, limit: int | None) -> None:
    if limit is not None and size > limit:
        raise MessageError(f"it takes {size:,} bytes, and the limit is {limit:,}")


def receive(channel: socket.socket, limit: int | None = None, deadline: float | None = None) -> Any:
    """Wait for one message. Raise EOFError, or TimeoutError at the monotonic `deadline`."""
    (size,) = HEADER.unpack(read_exactly(channel, HEADER.size, deadline))
    check_size(size, limit)
    return decode(read_exactly(channel, size, deadline))


def read_exactly(channel: socket.socket, size: int, deadline: float | None = None) -> bytearray:
    data = bytearray(size)
    rest = memoryview(data)
    while rest:
        if deadline is not None:
            expire_at(channel, deadline)
        count = channel.recv_into(rest)
        if not count:
            raise EOFError
        rest = rest[count:]
    return data


def expire_at(channel: socket.socket, deadline: float) -> None:
    """Make the channel's next operation raise TimeoutError at the monotonic `deadline`."""
    remaining = deadline - time.monotonic()
    if remaining <= 0:
        raise TimeoutError
    channel.settimeout(remaining)


def _pack_extension(limit: int | None, value: Any) -> Any:
    if isinstance(value, int):
        size = value.bit_length() // 8 + 1
        return msgpack.ExtType(_INTEGER, value.to_bytes(size, "big", signed=True))
    import numpy as np

    if isinstance(value, np.bool_ | np.integer):
        return value.item()
    if isinstance(value, np.floating):
        return float(value)
    if not isinstance(value, np.ndarray):
        raise MessageError(f"it holds a value of type {type(value).__name__}")
    if not _NUMERIC_DTYPE.fullmatch(value.dtype.str):
        raise MessageError(f"it holds an array of dtype {value.dtype}")
    check_size(value.nbytes, limit)  # before any copy is made
    head = msgpack.packb([value.dtype.str, value.shape])
    return msgpack.ExtType(_ARRAY, b"".join([head, np.ascontiguousarray(value).data]))


def _unpack_extension(code: int, data: bytes) -> Any:
    if code == _INTEGER:
        return int.from_bytes(data, "big", signed=True)
    if code != _ARRAY:
        raise ValueError(f"unknown extension type {code}")
    import numpy as np

    head = msgpack.Unpacker(max_buffer_size=1024)
    head.feed(data[:1024])
    dtype, shape = head.unpack()
    if not _NUMERIC_DTYPE.fullmatch(dtype):
        raise ValueError("an array must hold numbers")
    return np.frombuffer(data, dtype, offset=head.tell()).reshape(shape).copy()
