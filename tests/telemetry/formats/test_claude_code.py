from dataclasses import replace
from itertools import permutations

import pytest

from tests.support.telemetry import START, audits_in, calls_in, counts_of, event, span
from tests.support.transcripts import outcomes

INTERACTION = {"trace_id": "a" * 32, "span_id": "b" * 16}


def told(number, size, read, more):
    counts = {"input_tokens": 3, "output_tokens": 40, "cache_read_tokens": read}
    counts["cache_creation_tokens"] = size - read - 3
    return {"session.id": "s", "model": "claude-opus-4-5", "request_id": f"req_{number}", **counts, **more}


def logged(number, size, read=0, within=None, **more):
    attributes = {"event.name": "api_request", "duration_ms": 1000, "query_source": "repl_main_thread"}
    attributes |= told(number, size, read, more)
    return event(number, attributes, scope="com.anthropic.claude_code.events", **within or {})


def traced(number, size, read=0, **more):
    attributes = {"span.type": "llm_request", "gen_ai.operation.name": "chat", "query_source_safe": "sdk"}
    attributes |= {"gen_ai.response.id": f"msg_{number}"} | told(number, size, read, more)
    where = {"trace_id": INTERACTION["trace_id"], "parent_id": INTERACTION["span_id"]}
    return span(number, attributes, scope="com.anthropic.claude_code.tracing", **where)


@pytest.mark.parametrize("spelled", [int, str])
def test_cached_tokens_are_added_to_the_input_and_the_call_began_before_its_event(spelled):
    record = logged(0, 20_000, 15_000)
    record.attributes.update({key: spelled(value) for key, value in record.attributes.items() if type(value) is int})
    (call,) = calls_in(record)
    assert (counts_of(call), call.time, call.duration_s) == ((20_000, 15_000, 4997, 40), START, 1)


def test_a_miss_is_named_where_the_events_show_why():
    audits = audits_in(
        logged(0, 20_000, effort="low"),
        logged(1, 21_000, 19_997, effort="low"),
        logged(2, 22_000, effort="low"),
        logged(3, 23_000, effort="high"),
        logged(4, 24_000, effort="high", model="claude-sonnet-4-5"),
        logged(400, 25_000, effort="high", model="claude-sonnet-4-5"),
    )
    assert outcomes(audits) == ["cold", "hit", "unexplained", "parameter_changed", "model_changed", "expired"]


@pytest.mark.parametrize("request_id", [None, "", "always the same"])
def test_events_and_spans_count_once_in_any_order(request_id):
    more = {} if request_id is None else {"request_id": request_id}
    rounds = [(0, 20_000, 0), (1, 21_000, 19_997)]
    records = [logged(*each, within=INTERACTION, **more) for each in rounds] + [traced(*it, **more) for it in rounds]
    for ordered in permutations(records):
        calls = calls_in(*ordered)
        assert [(call.reply.id, counts_of(call)[0]) for call in calls] == [("msg_0", 20_000), ("msg_1", 21_000)]


def test_two_subagents_with_equal_counts_at_one_moment_are_two_calls():
    records = []
    for agent in "ab":
        more = {"agent_id": agent, "request_id": f"req_{agent}"}
        records.append(logged(0, 9000, query_source="agent:custom", **more))
        records.append(traced(0, 9000, **more, **{"gen_ai.response.id": f"msg_{agent}"}))
    assert [(call.identity.thread, call.reply.id) for call in calls_in(*records)] == [("a", "msg_a"), ("b", "msg_b")]
    assert len({audit.id for audit in audits_in(*records[::2])}) == 2


@pytest.mark.parametrize("duration_ms", [200, 1800])
def test_unnamed_subagents_that_run_at_once_do_not_continue_each_other(duration_ms):
    rounds = [(0, 14_050, 0), (0.005, 14_800, 13_647), (1, 15_624, 14_047), (1.005, 16_374, 14_797)]
    records = []
    for number, (moment, size, read) in enumerate(rounds):
        record = logged(number, size, read, query_source="", duration_ms=duration_ms)
        records.append(replace(record, end=START + 2 * moment))
    audits = audits_in(*records)
    assert "unexplained" not in outcomes(audits)
    assert [audit.round for audit in audits] == [1, 1, 2, 2]


@pytest.mark.parametrize("named", [{"agent_id": "a"}, {}])
def test_subagents_and_titles_are_no_rounds_of_the_main_thread(named):
    subagent = {"query_source": "agent:builtin:Explore"} | named
    audits = audits_in(
        logged(0, 20_000),
        logged(1, 21_000, query_source="generate_session_title"),
        logged(2, 22_000, **subagent),
        logged(3, 23_000, 21_997, **subagent),
        logged(4, 24_000, 19_997),
    )
    assert outcomes(audits) == ["cold", "cold", "cold", "hit", "hit"]
    assert [audit.parent for audit in audits] == [None, *[audits[0].conversation] * 3, None]


@pytest.mark.parametrize(
    ("source", "outcome", "verdict"), [("compact", "compacted", "hit"), ("prompt_suggestion", "unexplained", "miss")]
)
def test_a_prompt_that_shrinks_a_little_after_a_summary_was_compacted(source, outcome, verdict):
    audits = audits_in(
        logged(0, 30_000),
        logged(1, 31_000, 29_997, query_source=source),
        logged(2, 30_500, 29_997),
        logged(3, 26_000, 18_000),
        logged(4, 25_000, 18_000),
    )
    assert outcomes(audits)[2:] == ["hit", outcome, "unexplained"]
    assert audits[3].cache.verdict == verdict


def test_writes_for_an_hour_cost_more_whichever_record_tells_of_them():
    def cost(*records):
        return audits_in(*records)[0].cost_usd

    by_event = logged(0, 100_003, cache_creation_1h_tokens=100_000)
    assert cost(by_event) == cost(traced(0, 100_003, cache_ttl="1h")) == cost(traced(0, 100_003), by_event)
    assert cost(by_event) - cost(logged(0, 100_003)) == pytest.approx(100_000 * (10 - 6.25) / 1e6)


def test_writes_of_an_unknown_lifetime_are_noted():
    accounts = [logged(0, 9000)], [traced(0, 9000, cache_ttl="5m")], [logged(0, 9000, 8997)]
    accounts += ([traced(0, 9000), logged(0, 9000, cache_creation_1h_tokens=0)],)
    assert [audits_in(*records)[0].omitted for records in accounts] == [("lifetime",), (), (), ()]


def test_an_inference_profile_is_priced_as_its_model_on_bedrock():
    on_bedrock = {"anthropic.provider": "bedrock", "canonical_model": "claude-opus-4-5"}
    (call,) = calls_in(logged(0, 9000, model="arn:aws:bedrock:us-east-1:1:profile/x", **on_bedrock))
    assert (call.model, call.host) == ("claude-opus-4-5", "bedrock-runtime.us-east-1.amazonaws.com")


def test_fast_mode_has_its_own_price():
    normal, fast = (audits_in(logged(0, 9000, model="claude-opus-5-6", speed=it))[0] for it in ("normal", "fast"))
    assert fast.cost_usd > normal.cost_usd


def test_a_switch_to_fast_mode_explains_a_miss():
    assert outcomes(audits_in(logged(0, 9000), logged(1, 9500, speed="fast"))) == ["cold", "parameter_changed"]
