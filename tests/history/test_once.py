"""One call, told of by two sources that share no id."""

import json
from contextlib import closing
from itertools import permutations

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from cachewatch.cli.main import main
from cachewatch.history import database
from cachewatch.history.reader import Reader, Selection
from cachewatch.service.service import Service
from tests.service.test_ingest import JSON, configured, send
from tests.support import transcripts as make
from tests.support.audits import stored
from tests.support.served import ANTHROPIC_ANSWER, prompt
from tests.support.sockets import Upstream, fetch, reply, until
from tests.support.telemetry import audits_in, chat, litellm_payload, span

MADE_UP = "chatcmpl-0b1c2d3e-0000-4000-8000-123456789abc"


def requests_after(home, audits, order):
    """Each is stored by a writer of its own."""
    for number in order:
        path = stored(home, [audits[number]])
    with closing(database.open_for_reading(path)) as db:
        return Reader(db).tally(Selection()).main.spend.count


@pytest.mark.parametrize("order", list(permutations(range(2))))
def test_a_transcript_and_telemetry_count_once_in_either_order(tmp_path, home, order):
    [told] = make.audited(make.write(tmp_path / "s.jsonl", [make.gemini_header(), *make.gemini_turn(0, 7000, 0)]))
    accounts = told, replace(told, via="telemetry", id="other", reply_id="only telemetry has it", time=told.time + 2)
    assert requests_after(home, accounts, order) == 1


@pytest.mark.parametrize("order", list(permutations(range(2))))
@pytest.mark.parametrize(
    ("via", "session", "client", "requests"),
    [
        ("transcript", "s", "claude-code", 1),
        ("telemetry", "s", "claude-code", 1),
        ("transcript", "another", "claude-code", 2),
        ("telemetry", "s", "langchain", 2),
    ],
)
def test_in_a_coding_agents_session_the_output_of_a_cut_stream_may_differ(home, order, via, session, client, requests):
    [told] = audits_in(span(0, chat(0, named=False) | {"session.id": "s"}))
    told = replace(told, client=client)
    other = replace(told, via=via, id="other", reply_id="msg_1", session=session, usage=replace(told.usage, output=1))
    assert requests_after(home, (told, other), order) == requests


@pytest.mark.parametrize("has_history", [True, False])
async def test_litellms_log_of_a_relayed_call_is_not_published(tmp_path, has_history):
    audits = []
    async with Upstream(reply(json.dumps(ANTHROPIC_ANSWER).encode())) as upstream:
        config = configured(tmp_path, upstream=upstream.url, history={"enabled": has_history})
        async with Service(config, audits.append, log_file=tmp_path / "log") as service:
            await fetch(service.url, "/v1/messages", prompt())
            await until(lambda: audits)
            times = {"startTime": audits[0].time - 0.1, "endTime": audits[0].time + 1}
            counts = {"usage_object": {"prompt_tokens": 120, "completion_tokens": 5}}
            payloads = [litellm_payload(0, id=MADE_UP, metadata=counts, **times), litellm_payload(1, **times)]
            await send(f"{service.ingest_url}/litellm", json.dumps(payloads), JSON)
    assert [audit.reply_id for audit in audits] == ["msg_1", "chatcmpl-of-round-1"]


def test_audit_counts_a_recording_and_a_transcript_of_it_once(tmp_path):
    session = make.ClaudeSession()
    session.turn(9000, 0, message={"id": ANTHROPIC_ANSWER["id"]})
    row = {
        "url": "https://api.anthropic.com/v1/messages",
        "request_body": json.loads(prompt()),
        "status": 200,
        "response_body": ANTHROPIC_ANSWER,
    }
    files = make.write(tmp_path / "s1.jsonl", session.rows), make.write(tmp_path / "wire.jsonl", [row])
    result = CliRunner().invoke(main, ["audit", *map(str, files), "--format", "json"])
    assert json.loads(result.stdout)["billed"]["spend"]["requests"] == 1
