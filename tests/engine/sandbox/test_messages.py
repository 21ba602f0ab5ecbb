import pickle

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from evogrove.engine.sandbox.messages import HEADER, MessageError, decode, encode

quick = settings(derandomize=True, deadline=None)
leaves = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
plain = st.recursive(
    leaves | st.binary() | st.integers(-(2**200), 2**200),
    lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.integers(), inner),
    max_leaves=10,
)
numeric = (
    arrays.boolean_dtypes()
    | arrays.integer_dtypes()
    | arrays.floating_dtypes()
    | arrays.complex_number_dtypes()
)


def head(dtype, shape):
    packed = msgpack.packb([dtype, shape])
    return len(packed).to_bytes(2) + packed


def attached(size, *heads):
    arrays = msgpack.packb([msgpack.ExtType(3, each) for each in heads])
    return b"\xc1" + size.to_bytes(15) + bytes(size) + arrays


def round_trip(value):
    return decode(encode(value)[HEADER.size :])


@quick
@given(plain)
def test_plain_data_survives(value):
    assert round_trip(value) == value


@quick
@given(arrays.arrays(numeric, arrays.array_shapes(min_dims=0, min_side=0)))
def test_arrays_survive_and_can_be_written(array):
    back = round_trip(array.T)
    np.testing.assert_array_equal(back, array.T, strict=True)
    assert back.flags.writeable


@pytest.mark.parametrize("buffer", [bytes, bytearray])
def test_large_arrays_survive_among_other_values(buffer):
    rng = np.random.default_rng(0)
    odd, wide = rng.random(70_001) < 0.5, rng.random((300, 200)).astype(">c16")
    given = [odd, np.arange(3), wide.T, wide[::2], odd]
    back = decode(buffer(encode({"arrays": given})[HEADER.size :]))["arrays"]
    for before, after in zip(given, back, strict=True):
        np.testing.assert_array_equal(after, before, strict=True)
        assert after.flags.writeable and after.flags.aligned
    assert not np.shares_memory(back[0], back[-1])
    with pytest.raises(MessageError, match="limit is 100,000"):
        encode([odd, odd], limit=100_000)


def test_numpy_scalars_and_tuples_become_plain():
    back = round_trip((np.int8(3), np.float32(0.5), np.True_))
    assert [(type(each), each) for each in back] == [(int, 3), (float, 0.5), (bool, True)]


@pytest.mark.parametrize("value", [object(), {1}, np.array(["a"]), np.array([None]), "\ud800"])
def test_other_values_are_refused(value):
    with pytest.raises(MessageError):
        encode([value])


def test_a_cycle_and_an_oversized_value_are_refused():
    cycle = []
    cycle.append(cycle)
    with pytest.raises(MessageError):
        encode(cycle)
    with pytest.raises(MessageError, match="limit is 100"):
        encode(bytes(200), limit=100)


@pytest.mark.parametrize(
    "body",
    [
        pickle.dumps([1, 2]),
        msgpack.packb(msgpack.ExtType(1, head("|O", [1]) + bytes(8))),
        msgpack.packb(msgpack.ExtType(1, head("<f8", [10**12]) + bytes(8))),
        msgpack.packb(msgpack.ExtType(9, b"")),
        attached(8, head("<f8", [2])),
        attached(16, head("<f8", [2]), head("<f8", [2])),
        attached(16, head("<f8", [-1])),
        b"\xc1\x00",
        b"\x91" * 5000 + b"\x01",
    ],
    ids=lambda body: body[:40].hex(),
)
def test_forged_messages_are_refused(body):
    with pytest.raises(MessageError):
        decode(body)


@quick
@given(st.binary(max_size=40), st.booleans())
def test_any_bytes_give_a_value_that_can_be_sent_on_or_a_message_error(body, as_array):
    try:
        value = decode(msgpack.packb(msgpack.ExtType(1, body)) if as_array else body)
    except MessageError:
        return
    assert encode(round_trip(value)) == encode(value)
