import gzip
import json
import pickle
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cachewatch.errors import NotAuditable, OverLimit, Unparsed
from cachewatch.telemetry.bodies import JSON, PROTOBUF, Post, entries_in
from cachewatch.telemetry.intake import Payload
from tests.support.telemetry import as_otlp, as_protobuf, chat, content, intake, litellm_payload, span

LIMIT = 2**20
ATTRIBUTES = {"text": "é", "count": 2**40, "flag": False, "share": 0.5, "nested": [{"a": [1]}]}
SPAN = span(0, ATTRIBUTES, parent_id="00ff00ff00ff00ff", failed=True)
EVENT = span(0, ATTRIBUTES, is_event=True, is_log=True, start=None, name="gen_ai.choice", body=ATTRIBUTES)


@pytest.mark.parametrize(("path", "record"), [("/v1/traces", SPAN), ("/v1/logs", EVENT)])
def test_both_encodings_give_the_record_that_was_sent(path, record):
    as_json = json.dumps(as_otlp([record]) | {"aFutureField": 1}).encode()
    assert entries_in(Post(path, JSON), as_json, LIMIT) == [record]
    assert entries_in(Post(path, PROTOBUF, "gzip"), gzip.compress(as_protobuf([record])), LIMIT) == [record]


@pytest.mark.parametrize("body", [b'[{"a": 1}, {"a": 2}]', b'{"a": 1}\n{"a": 2}\n'])
def test_litellm_posts_an_array_or_lines(body):
    assert entries_in(Post("/litellm", JSON), body, LIMIT) == [Payload({"a": 1}), Payload({"a": 2})]


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        (PROTOBUF, b"\n\xff\xff"),
        (JSON, b"{"),
        (JSON, b"[]"),
        (JSON, b"[" * 100_000),
        (JSON, b'{"resourceSpans": 5}'),
        (JSON, b'{"resourceSpans": [{"scopeSpans": [{"spans": [{"endTimeUnixNano": "soon"}]}]}]}'),
    ],
    ids=range(6),
)
def test_what_cannot_be_decoded_is_refused(content_type, body):
    with pytest.raises(Unparsed):
        entries_in(Post("/v1/traces", content_type), body, LIMIT)


def test_the_limit_is_on_the_decompressed_size():
    with pytest.raises(OverLimit, match=r"ingest\.body_bytes"):
        entries_in(Post("/v1/traces", PROTOBUF, "gzip"), gzip.compress(bytes(2 * LIMIT)), LIMIT)


SMALL = [span(0, chat(0) | {"gen_ai.input.messages": content(1)["gen_ai.input.messages"]})]
BODIES = [
    (Post("/v1/traces", PROTOBUF), as_protobuf(SMALL)),
    (Post("/v1/traces", JSON), json.dumps(as_otlp(SMALL)).encode()),
    (Post("/litellm", JSON), json.dumps(litellm_payload(0, messages=[{"role": "user", "content": "Hi"}])).encode()),
]


@settings(max_examples=200, deadline=None)
@given(st.sampled_from(BODIES), st.lists(st.tuples(st.integers(0, 2000), st.integers(0, 255)), max_size=4))
def test_a_damaged_body_is_refused_or_read_and_breaks_nothing(sample, damage):
    post, body = sample[0], bytearray(sample[1])
    for position, byte in damage:
        body[position % len(body)] = byte
    taken = intake()
    with suppress(NotAuditable):
        assert ".py:" not in taken.add(entries_in(post, bytes(body), LIMIT), 0).problem
    assert all(pickle.dumps(call) for call in taken.flush())
    assert taken.held_bytes == 0
