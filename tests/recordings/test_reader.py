import gzip
import json
import lzma
import os
import resource
from datetime import datetime, timedelta, timezone

import pytest
from msgspec.structs import replace

from cachewatch.audit.auditor import Auditor
from cachewatch.errors import UserError
from cachewatch.exchange import Exchange
from cachewatch.recordings import archives, reader
from cachewatch.recordings.reader import BrokenRow, read
from cachewatch.recordings.rows import BadRow, parse_time
from cachewatch.recordings.writer import RecordingWriter
from tests.support.agents import APIS, Agent, diagnosis, prose

LIMIT = 10**6
ROW = {
    "source": "s",
    "url": "https://x.test/v1/messages",
    "time": "2026-11-03T09:42:17Z",
    "request_body": "{}",
    "response_body": "é",
}
LINES = [json.dumps(ROW | {"seq": seq}, ensure_ascii=False).encode() for seq in range(3)]


@pytest.fixture
def load(tmp_path):
    def load(content, limit=LIMIT):
        (tmp_path / "file").write_bytes(content)
        return list(read(str(tmp_path / "file"), limit))

    return load


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + b"\r\n".join(LINES) + b"\r\n",
        b"\n\n" + b"\n \n".join(LINES),
        b"\r".join(LINES),
        gzip.compress(b"\n".join(LINES)),
        lzma.compress(b"\n".join(LINES)),
        b"[\n" + b",\n".join(LINES) + b"\n]",
        b"\n".join(json.dumps(json.loads(line), indent=2).encode() for line in LINES),
        b"\n".join(LINES).replace(b'"url"', b'"URL"').replace(b'"{}"', b"{}"),
    ],
    ids=["bom and crlf", "blank lines", "cr", "gzip", "xz", "array", "indented", "key case and object body"],
)
def test_files_as_people_save_them_read_the_same(load, content):
    assert load(content) == load(b"\n".join(LINES))


@pytest.mark.parametrize(
    "broken",
    [
        b'{"url": "cut',
        b"\xff\xfd",
        b"7",
        b'{"url": 1}',
        b"[" * 5000 + b"x",
        b'{"url": "u", "status": "ok"}',
        b'{"url": "u", "method": "POST."}',
    ],
)
@pytest.mark.parametrize("at", [0, 2])
def test_a_broken_line_is_named_and_the_rest_is_read(load, broken, at):
    rows = load(b"\n".join([*LINES[:at], broken, *LINES[at:]]))
    assert [row.line for row in rows if isinstance(row, BrokenRow)] == [at + 1]
    assert len(rows) == 4


def test_a_line_past_the_limit_and_a_cut_archive_lose_only_themselves(load):
    assert [type(row) is BrokenRow for row in load(b"x" * 5000 + b"\n" + LINES[0], limit=100)] == [True, False]
    cut = gzip.compress(LINES[0] + b"\n") + gzip.compress(LINES[1])[:-20]
    assert [type(row) is BrokenRow for row in load(cut)] == [False, True]


def test_utf_16_and_a_missing_file_name_their_cause(load, tmp_path):
    assert "save the file as UTF-8" in load(LINES[0].decode().encode("utf-16"))[0].problem
    with pytest.raises(UserError, match="No such file"):
        list(read(str(tmp_path / "absent"), LIMIT))


@pytest.mark.parametrize(
    "time",
    [
        "2026-11-13T10:42:17+01:00",
        "2026-11-13 09:42:17",
        "2026/11/13 09:42:17",
        "Fri, 13 Nov 2026 09:42:17 GMT",
        "13.11.2026 09:42:17",
        1794562937,
        1794562937000,
    ],
)
def test_spellings_of_one_moment(time):
    assert parse_time(time) == 1794562937


@pytest.mark.parametrize("time", ["03/11/2026 09:42", "09:42", "2026-11-03 09:42 CST", "soon", 1e30])
def test_a_time_with_no_single_reading_is_refused(time):
    with pytest.raises(BadRow, match="`time`"):
        parse_time(time)


def test_a_har_file(load):
    exchange = Agent().exchange(read=0)
    headers = [{"name": "X-Api-Key", "value": "secret"}, {"name": "Content-Encoding", "value": "gzip"}]
    entry = {
        "startedDateTime": "2026-11-03T09:42:17.000Z",
        "timings": {"dns": -1, "send": 100, "wait": 400},
        "request": {
            "method": "POST",
            "url": exchange.url + "?key=secret",
            "headers": headers,
            "postData": {"text": exchange.request_body.decode()},
        },
        "response": {"status": 200, "headers": headers, "content": {"text": exchange.response_body.decode()}},
    }
    [found, broken] = load(json.dumps({"log": {"entries": [entry, {}]}}, indent=1).encode())
    assert (found.first_byte_s, "secret" in repr(found), Auditor().audit(found).cache.verdict) == (0.5, False, "cold")
    assert broken.problem.startswith("entry 2")


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 1, 0), (2, 0, 3, 1)])
def test_har_entries_are_read_in_time_order(load, order):
    agent, auditor = Agent(), Auditor()
    exchanges = [agent.work().exchange() for _ in order]
    # Each is stamped in another zone, so sorting the stamps as text would not do.
    stamps = [datetime.fromtimestamp(it.time, timezone(timedelta(hours=-n))) for n, it in enumerate(exchanges)]
    entries = [
        {
            "startedDateTime": stamps[n].isoformat(),
            "request": {
                "method": "POST",
                "url": exchanges[n].url,
                "postData": {"text": exchanges[n].request_body.decode()},
            },
            "response": {"status": 200, "content": {"text": exchanges[n].response_body.decode()}},
        }
        for n in order
    ]
    found = load(json.dumps({"log": {"entries": entries}}).encode())
    assert [it.time for it in found] == [it.time for it in exchanges]
    assert [diagnosis(auditor.audit(it)) for it in found] == ["cold", "hit", "hit", "hit"]


@pytest.mark.parametrize("api", APIS)
def test_bare_bodies_give_predictions_and_no_usage(load, api):
    agent, bodies = Agent(api), []
    for clock in ("09:41", "09:41", "09:42"):
        agent.system = [f"Time: {clock}\n{prose('system', 500)}"]
        bodies.append(
            json.dumps(
                {"model": "claude-sonnet-4-5" if "bedrock" in api else "gemini-2.5-flash"}
                | json.loads(agent.work().exchange().request_body)
            )
        )
    audits = [agent.auditor.audit(exchange) for exchange in load("\n".join(bodies).encode())]
    assert [diagnosis(audit) for audit in audits] == ["cold", "hit", [("system_changed", "timestamp")]]
    assert {(audit.api, audit.cache.predicted, audit.usage) for audit in audits} == {(api, True, None)}


@pytest.mark.parametrize("name", ["traffic.jsonl", "traffic.jsonl.gz"])
def test_a_recording_reads_back_and_holds_no_token_from_a_body(tmp_path, name):
    agent = Agent(fields={"mcp_servers": [{"authorization_token": "CANARY"}]})
    exchanges = [agent.exchange(app="shop"), replace(agent.exchange(), response_body=b"\0\xff")]
    for exchange in (*exchanges, replace(exchanges[0], url="https://x.test/oauth/token")):
        writer = RecordingWriter(tmp_path / name, LIMIT)
        writer.write(exchange)
        writer.close()
    expected = [
        replace(each, api="anthropic", request_body=each.request_body.replace(b"CANARY", b"[removed]"))
        for each in exchanges
    ]
    assert list(read(str(tmp_path / name), LIMIT)) == expected
    assert (tmp_path / name).stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("name", ["traffic.jsonl", "traffic.jsonl.gz"])
def test_a_row_that_does_not_fit_on_the_disk_loses_only_itself(tmp_path, name):
    writer, exchange = RecordingWriter(tmp_path / name, LIMIT), Agent().exchange()
    writer.write(replace(exchange, seq=0))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, ((tmp_path / name).stat().st_size + 50_000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            writer.write(replace(exchange, seq=1, response_body=os.urandom(100_000)))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    writer.write(replace(exchange, seq=2))
    writer.close()
    assert [(type(row), row.seq) for row in read(str(tmp_path / name), LIMIT)] == [(Exchange, 0), (Exchange, 2)]


def test_recording_to_a_pipe_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(UserError, match="is a pipe"):
        RecordingWriter(tmp_path / "pipe", LIMIT)


def har_entry(second):
    request = {"method": "POST", "url": ROW["url"], "postData": {"text": f'{{"text": "\U0001f600 {second}"}}'}}
    return {"startedDateTime": f"2026-11-03T09:42:{second:02}Z", "request": request, "response": {"status": 200}}


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("opening", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize("value", [{"log": {"entries": [har_entry(n) for n in (3, 1, 2)]}}, [ROW, {}, ROW]])
def test_a_large_document_reads_like_a_small_one_without_being_parsed_whole(load, monkeypatch, indent, opening, value):
    content = opening + json.dumps(value, indent=indent, ensure_ascii=False).encode()
    small, parsed_chars, decode = load(content), [], json.JSONDecoder.raw_decode
    monkeypatch.setattr(reader, "LARGE_BYTES", 200)
    monkeypatch.setattr(
        json.JSONDecoder,
        "raw_decode",
        lambda self, text, idx=0: parsed_chars.append(len(text)) or decode(self, text, idx),
    )
    assert load(content) == small
    assert max(parsed_chars, default=0) < len(content) * 0.6
    assert [row.seq for row in small] == ([1, 2, 0] if "log" in value else [0, 1, 2])


def test_a_large_har_file_that_is_cut_short_is_refused_in_one_line(load, monkeypatch):
    monkeypatch.setattr(reader, "LARGE_BYTES", 200)
    monkeypatch.setattr(archives, "MAX_PARSED_WHOLE_BYTES", 200)
    [broken] = load(json.dumps({"log": {"entries": [har_entry(n) for n in range(9)]}}, indent=1).encode()[:-99])
    assert "must be whole and valid" in broken.problem
