"""A call in the background counts once, when its reply is fetched, and a report says if that never happens."""

import gzip
import json

import pytest

from cachewatch.audit import background
from cachewatch.audit.auditor import Auditor
from cachewatch.config import Config
from cachewatch.recordings.archives import LARGE_ENTRY_BYTES
from cachewatch.reports.recordings import audit_files
from cachewatch.summary.notes import caveats
from tests.support.agents import prose
from tests.support.audits import tally_of
from tests.support.calls import FRIDAY_NOON, exchange, sse, tokens_of

URL = "https://api.openai.com/v1/responses"
REQUEST = {"model": "gpt-6-sol", "instructions": prose("system", 80), "input": "hi", "background": True}
USAGE = {"input_tokens": 1000, "input_tokens_details": {"cached_tokens": 0}, "output_tokens": 100}
USD = (1000 * 2 + 100 * 10) / 1e6


def response(status, reply_id="resp_1", **more):
    usage = USAGE if status == "completed" else None
    return {"id": reply_id, "model": "gpt-6-sol", "status": status, "usage": usage} | more


def start(reply_id="resp_1", request=REQUEST):
    return exchange(URL, request, response("queued", reply_id))


def fetch(status="completed", reply_id="resp_1", answer=None, url=URL, **fields):
    fields = {"method": "GET", "time": FRIDAY_NOON + 60} | fields
    return exchange(f"{url}/{reply_id}", b"", answer or response(status, reply_id), **fields)


def audited(*exchanges, **settings):
    auditor = Auditor(Config(**settings))
    return [auditor.audit(each) for each in exchanges]


def notes_on_background(audits):
    tally = tally_of()
    for audit in audits:
        tally.merge(tally_of(audit))
    return [note.partition(" in the background with")[0] for note in caveats(tally) if "no reply yet" in note]


def test_only_the_first_fetch_of_the_ended_call_counts():
    audits = audited(start(), fetch("in_progress"), fetch(), fetch())
    assert [audit.result for audit in audits] == ["ignored", "ignored", "ok", "ignored"]
    assert [audit.cost_usd for audit in audits] == [None, None, pytest.approx(USD), None]
    assert (audits[2].time, audits[2].duration_s, set(audits[2].sections)) == (FRIDAY_NOON, 60, {"system", "user"})
    assert notes_on_background(audits) == []


def test_a_report_counts_the_calls_whose_reply_never_came():
    audits = audited(start("resp_1"), start("resp_2"), start("resp_3"), fetch(), fetch("in_progress", "resp_2"))
    assert notes_on_background(audits) == ["Not in the totals: 2 calls"]


def test_it_also_counts_a_call_that_a_restart_forgot():
    assert notes_on_background(audited(start()) + audited(fetch())) == ["Not in the totals: 1 call"]


def test_it_also_counts_a_call_that_too_many_others_pushed_out(monkeypatch):
    monkeypatch.setattr(background, "MAX_WAITING", 1)
    audits = audited(start("resp_1"), start("resp_2"), fetch(), fetch(reply_id="resp_2"))
    assert [audit.result for audit in audits[2:]] == ["ignored", "ok"]
    assert notes_on_background(audits) == ["Not in the totals: 1 call"]


@pytest.mark.parametrize(
    "other",
    [
        fetch(reply_id="resp_2"),
        fetch(url="https://other.test/v1/responses"),
        fetch(source="another file"),
        fetch(method="DELETE"),
        fetch(answer=b"{broken"),
        fetch(response_headers={"content-encoding": "gzip"}),
        exchange(f"{URL}/resp_1", b"", response("completed"), method="GET", status=500),
    ],
)
def test_what_is_not_its_reply_leaves_the_call_waiting(other):
    assert [audit.result for audit in audited(start(), other, fetch())] == ["ignored", "ignored", "ok"]


def test_a_compressed_fetch_is_read():
    body = gzip.compress(json.dumps(response("completed")).encode())
    _, audit = audited(start(), fetch(answer=body, response_headers={"content-encoding": "gzip"}))
    assert tokens_of(audit) == (1000, 0, 100)


def test_a_stream_that_was_left_counts_when_it_is_resumed():
    left = exchange(URL, REQUEST, sse({"response": response("queued")}), outcome="client_abort")
    resumed = fetch(answer=sse({"type": "response.completed", "response": response("completed")}))
    audits = audited(left, resumed)
    assert [(audit.error, audit.cost_usd) for audit in audits] == [(None, None), (None, pytest.approx(USD))]


def test_a_stream_that_is_read_to_its_end_needs_no_fetch():
    stream = sse({"response": response("queued")}, {"type": "response.completed", "response": response("completed")})
    audits = audited(exchange(URL, REQUEST, stream), fetch())
    assert ([audit.result for audit in audits], notes_on_background(audits)) == (["ok", "ignored"], [])


def test_cancelling_a_call_ends_it_with_what_it_used():
    cancel = exchange(f"{URL}/resp_1/cancel", b"", response("cancelled", usage=USAGE))
    assert audited(start(), cancel)[1].cost_usd == pytest.approx(USD)


def test_a_call_that_failed_is_an_error_and_waits_no_more():
    audits = audited(start(), fetch(answer=response("failed", error={"code": "server_error"})))
    assert (audits[1].error, notes_on_background(audits)) == ("stream_error", [])


def test_the_next_call_continues_the_fetched_one():
    following = REQUEST | {"input": "go on", "previous_response_id": "resp_1"}
    _, first, _, second = audited(start(), fetch(), start("resp_2", following), fetch(reply_id="resp_2"))
    assert (second.conversation, second.round) == (first.conversation, 2)


def test_past_the_memory_limit_the_oldest_call_keeps_only_its_usage():
    large = REQUEST | {"input": prose("large", 1200)}
    calls = (start("resp_1", large), start("resp_2", large), fetch(), fetch(reply_id="resp_2"))
    audits = audited(*calls, limits={"memory_bytes": 2**20})
    assert [(audit.result, audit.cost_usd) for audit in audits[2:]] == [("skipped", USD), ("ok", USD)]
    assert notes_on_background(audits) == []


def test_a_call_whose_request_was_dropped_still_counts_its_usage():
    auditor = Auditor()
    audits = [auditor.count(start(request=b""), "dropped", "the queue is full"), auditor.audit(fetch())]
    assert (audits[1].cost_usd, notes_on_background(audits)) == (USD, [])


def test_a_large_reply_in_a_har_file_is_not_taken_for_a_download(tmp_path):
    def entry(method, url, request, answer):
        return {
            "request": {"method": method, "url": url, "postData": {"text": request}},
            "response": {"status": 200, "content": {"text": json.dumps(answer)}},
        }

    large = response("completed", metadata="x" * LARGE_ENTRY_BYTES)
    entries = [entry("POST", URL, json.dumps(REQUEST), response("queued")), entry("GET", f"{URL}/resp_1", "", large)]
    (tmp_path / "calls.har").write_text(json.dumps({"log": {"entries": entries}}))
    _, audit = audit_files([str(tmp_path / "calls.har")], Config(), show_progress=False)
    assert audit.cost_usd == pytest.approx(USD)
