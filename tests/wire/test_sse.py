import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachewatch.wire.sse import SseParser, events_with
from tests.support.cuts import bytewise, cut, cut_points, seeded


def parse(chunks):
    parser = SseParser()
    return [event for chunk in chunks for event in parser.feed(chunk)] + parser.close()


@pytest.mark.parametrize(
    ("stream", "events"),
    [
        (b"event: a\ndata: 1\n\ndata:2\n\n", [b"1", b"2"]),
        (b"data: 1\r\n\r\ndata: 2\r\rdata: 3\n\r\n", [b"1", b"2", b"3"]),
        (b"data: 1\r\ndata\r\ndata:  2\r\n\r\n", [b"1\n\n 2"]),
        (b"\xef\xbb\xbfdata: 1\n\n\xef\xbb\xbfdata: 2\n\n", [b"1"]),
        (b": ping\n\nevent: ping\n\ndatabase: 1\n\n", []),
        ("data: a\u2028b\x0b\x0c\x85\n\n".encode(), ["a\u2028b\x0b\x0c\x85".encode()]),
        (b"data: 1\n\ndata: cut", [b"1", b"cut"]),
        (b"data: cut\r", [b"cut"]),
    ],
)
def test_grammar_whole_and_byte_by_byte(stream, events):
    assert parse([stream]) == parse(bytewise(stream)) == events


def test_an_event_is_given_as_soon_as_it_is_finished():
    parser = SseParser()
    assert parser.feed(b"data: 1\r") == []
    assert parser.feed(b"\r") == [b"1"]
    assert parser.close() == []


fragments = st.sampled_from([b"data:", b"data: ", b"data", b"\r", b"\n", b"\r\n", b"\xef\xbb\xbf", b":"])


@seeded
@given(st.lists(fragments | st.binary(max_size=3), max_size=40).map(b"".join), cut_points)
def test_any_cutting_gives_the_same_events(stream, points):
    assert parse(cut(stream, points)) == parse(bytewise(stream)) == parse([stream])


@seeded
@given(st.lists(fragments | st.sampled_from([b"ab", b"cd", b"\n\n"]), max_size=60).map(b"".join))
def test_searching_finds_the_events_that_splitting_would(stream):
    def wanted(events):
        return [event for event in events if b"ab" in event or b"cd" in event]

    assert wanted(events_with(stream, (b"ab", b"cd"))) == wanted(parse([stream]))
