import json
from dataclasses import replace
from itertools import permutations

from cachewatch.telemetry.labels import labels_of
from tests.support.telemetry import (
    audits_in,
    calls_in,
    content,
    counts_of,
    culprits_of,
    event,
    system_text,
    tokens,
)
from tests.support.transcripts import outcomes

MODEL = "gemini-2.5-flash"


def records_of(number, size, read=0, prompt=None, **more):
    """The GenAI event before the request, and the two for its reply."""
    common = {"session.id": "s", "event.timestamp": f"moment {number}"}
    asked = {"gen_ai.operation.name": "generate_content", "gen_ai.provider.name": "gcp.gen_ai"}
    asked |= {"gen_ai.request.model": MODEL} | (prompt or {})
    asked.pop("gen_ai.tool.definitions", None)
    counted = {"input_token_count": size, "output_token_count": 40, "cached_content_token_count": read}
    counted |= {"event.name": "gemini_cli.api_response", "thoughts_token_count": 100, "duration_ms": 900}
    answered = {"gen_ai.response.id": f"r{number}", "gen_ai.usage.input_tokens": size, "gen_ai.usage.output_tokens": 40}
    before, own, after = (
        event(number, common | attributes, scope="gemini-cli")
        for attributes in (asked, counted | {"model": MODEL, "role": "main"} | more, asked | answered)
    )
    # A record is stamped when it is emitted, which can be a moment after its event was made.
    return [replace(before, end=before.end - 1), own, replace(after, end=after.end + 0.002)]


def test_the_three_events_are_one_call_with_the_id_the_prompt_and_all_the_counts():
    for ordered in permutations(records_of(1, 9000, 8000, content(1))):
        (call,) = calls_in(*ordered)
        assert (counts_of(call), call.reply.id, call.omitted) == ((9000, 8000, 0, 140), "r1", ())
        assert call.request


def test_without_its_own_event_the_reads_are_said_to_be_left_out():
    before, _, after = records_of(0, 9000, 8000)
    assert [call.omitted for call in calls_in(before, after)] == [("cache_reads",)]


def test_routes_and_subagents_are_no_rounds_of_the_main_thread():
    audits = audits_in(
        *records_of(0, 20_000),
        *records_of(1, 21_000, role="utility_router"),
        *records_of(2, 22_000, role="subagent", prompt_id="a#0"),
        *records_of(3, 23_000, role="subagent", prompt_id="b#0"),
        *records_of(4, 24_000, role="subagent", prompt_id="a#1"),
        *records_of(5, 25_000, 19_950),
    )
    assert outcomes(audits) == ["cold", "cold", "cold", "cold", "unexplained", "hit"]
    assert len({audit.run for audit in audits}) == 1


def test_with_the_prompt_a_clock_is_placed():
    rounds = (records_of(number, tokens(number), 0, content(number, ticks=True)) for number in range(3))
    audits = audits_in(*(record for records in rounds for record in records))
    assert ("timestamp", 2) in {(kind, line) for kind, _, line in culprits_of(audits)}


def test_a_subagent_with_its_parents_system_prompt_is_cold_since_their_tools_are_not_known():
    own = {"gen_ai.system_instructions": json.dumps([{"type": "text", "content": f"{system_text()}\nReport back."}])}
    own["gen_ai.input.messages"] = json.dumps([{"role": "user", "parts": [{"type": "text", "content": "Look."}]}])
    main, subagent = records_of(0, 9000, 0, content(0)), records_of(1, 9000, 0, own, role="subagent", prompt_id="a#0")
    assert outcomes(audits_in(*main, *subagent)) == ["cold", "cold"]


def test_the_version_of_node_is_no_version_of_the_app():
    def tags(version):
        resource = {"service.version": version, "process.runtime.version": "20.20.2"}
        return labels_of(event(0, {}, resource=resource), {"version"}).tags

    assert (tags("v20.20.2"), tags("0.72.0")) == ({}, {"version": "0.72.0"})
