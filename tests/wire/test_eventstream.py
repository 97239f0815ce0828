import struct
from contextlib import suppress
from zlib import crc32

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachewatch.errors import Unparsed
from cachewatch.wire.eventstream import EventStreamParser, Frame
from tests.support.cuts import bytewise, cut, cut_points, seeded

CHUNK = b"\x0b:event-type\x07\x00\x05chunk"


def with_crc(data):
    return data + struct.pack(">I", crc32(data))


def frame(headers, payload):
    return with_crc(with_crc(struct.pack(">II", 16 + len(headers) + len(payload), len(headers))) + headers + payload)


def parse(chunks):
    parser = EventStreamParser()
    return [item for chunk in chunks for item in parser.feed(chunk)]


def test_headers_of_other_types_are_stepped_over():
    others = b"\x01a\x00" + b"\x01b\x04" + bytes(4) + b"\x01c\x06\x00\x02\xff\xff" + b"\x01d\x09" + bytes(16)
    assert parse([frame(others + CHUNK, b"{}")]) == [Frame({":event-type": "chunk"}, b"{}")]


def test_a_cut_stream_gives_its_whole_frames():
    assert [item.payload for item in parse([frame(CHUNK, b"1") + frame(CHUNK, b"2")[:-1]])] == [b"1"]


def test_any_damaged_byte_is_noticed():
    good = frame(CHUNK, b"payload")
    for at in range(len(good)):
        with pytest.raises(Unparsed):
            parse([good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :]])


@pytest.mark.parametrize("stream", [with_crc(bytes(8)), frame(CHUNK[:-1], b""), frame(b"\x01a\x63", b"")])
def test_impossible_lengths_and_types_are_unparsed(stream):
    with pytest.raises(Unparsed):
        parse([stream])


@seeded
@given(st.lists(st.binary(max_size=40), max_size=5), cut_points)
def test_any_cutting_gives_the_same_frames(payloads, points):
    stream = b"".join(frame(CHUNK, payload) for payload in payloads)
    expected = [Frame({":event-type": "chunk"}, payload) for payload in payloads]
    assert parse(cut(stream, points)) == parse(bytewise(stream)) == expected


@seeded
@given(st.binary(max_size=60))
def test_garbage_raises_nothing_but_unparsed(garbage):
    for stream in (garbage, frame(garbage, b""), frame(b"\x01a" + garbage, b"")):
        with suppress(Unparsed):
            parse([stream])
