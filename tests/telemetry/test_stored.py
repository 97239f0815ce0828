"""What `audit` makes of files."""

import base64
import json

import pytest

from cachewatch.config import Config
from cachewatch.errors import UserError
from cachewatch.reports.recordings import audit_files
from tests.support.telemetry import (
    as_otlp,
    as_protobuf,
    chat,
    content,
    culprits_of,
    litellm_payload,
    span,
    ticking_rounds,
)

CLOCK = {("timestamp", "system[0].text", 2)}


def lines(values):
    return "".join(json.dumps(value) + "\n" for value in values).encode()


def framed(body):
    return len(body).to_bytes(4) + body


def posted(record):
    body = base64.b64encode(as_protobuf([record])).decode()
    return {"path": "/v1/traces", "headers": {"Content-Type": "application/x-protobuf"}, "body_base64": body}


def audited(folder, files, **settings):
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return list(audit_files([str(folder / name) for name in files], Config(**settings), show_progress=False))


FILES = {
    "collector.jsonl": lines(as_otlp([record]) for record in reversed(ticking_rounds())),
    "indented.json": json.dumps(as_otlp(ticking_rounds()), indent=2).encode(),
    "one.pb": as_protobuf(ticking_rounds()),
    "collector.binpb": b"".join(framed(as_protobuf([record])) for record in ticking_rounds()),
    "posts.jsonl": lines(map(posted, ticking_rounds())),
    "litellm.jsonl": lines(map(litellm_payload, range(3))),
    "litellm.json": json.dumps([litellm_payload(number) for number in range(3)]).encode(),
}


@pytest.mark.parametrize("name", FILES)
def test_each_kind_of_file_is_read(name, tmp_path):
    audits = audited(tmp_path, {name: FILES[name]})
    assert (len(audits), culprits_of(audits)) == (3, CLOCK)


def test_spans_and_events_in_different_files_are_joined(tmp_path):
    events = [span(n, chat(n) | content(n, ticks=True), is_event=True, start=None) for n in range(3)]
    spans = [span(n, chat(n)) for n in range(3)]
    audits = audited(tmp_path, {"traces.json": lines([as_otlp(spans)]), "logs.pb": as_protobuf(events)})
    assert (len(audits), culprits_of(audits)) == (3, CLOCK)


def test_a_file_larger_than_the_memory_is_audited_as_it_is_read(tmp_path):
    data = lines(as_otlp([record]) for record in ticking_rounds(6))
    assert [audit.round for audit in audited(tmp_path, {"a": data}, ingest={"memory_bytes": 30_000})] == [*range(1, 7)]


@pytest.mark.parametrize(
    ("name", "ending", "problem"),
    [
        ("collector.jsonl", b'{"resourceSpans": 5}\n', "4: `resourceSpans` must be a list of objects"),
        ("collector.binpb", framed(b"12345")[:-1], "4: the file is cut short"),
    ],
)
def test_a_bad_ending_is_named_and_costs_nothing_else(name, ending, problem, tmp_path, capsys):
    audits = audited(tmp_path, {name: FILES[name] + ending})
    assert sorted(audit.result for audit in audits) == ["ok", "ok", "ok", "unparsed"]
    assert problem in capsys.readouterr().err


def test_telemetry_without_calls_says_so(tmp_path, capsys):
    with pytest.raises(UserError, match="nothing in a"):
        audited(tmp_path, {"a": lines([as_otlp([span(0, {"http.route": "/"})])])})
    assert "tells of a call to a model" in capsys.readouterr().err
