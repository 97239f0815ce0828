"""Prompts that come as one event for each message."""

import json
from dataclasses import replace
from itertools import cycle, islice

import pytest

from cachewatch.audit.auditor import Auditor
from cachewatch.telemetry import otlp_json, otlp_protobuf
from cachewatch.telemetry.scattered import MAX_WAIT_S, ScatteredPrompts
from tests.support.telemetry import (
    HOLD_S,
    PRIVATE,
    START,
    TASK,
    as_otlp,
    as_protobuf,
    audits_in,
    calls_in,
    chat,
    content,
    culprits_of,
    intake,
    result_text,
    span,
    system_text,
)

CITY = {"city": "Oslo"}
GPT = {"provider": "openai", "model": "gpt-4.1"}


def asked(turn):
    return {"id": f"call_{turn}", "type": "function", "function": {"name": "locate", "arguments": json.dumps(CITY)}}


def used(turn):
    return [{"toolUse": {"toolUseId": f"call_{turn}", "name": "locate", "input": CITY}}]


def answered(turn):
    return [{"toolResult": {"toolUseId": f"call_{turn}", "content": [{"text": result_text(turn)}]}}]


def of_openai(number, system):
    yield "system.message", {"content": system}
    yield "user.message", {"content": TASK}
    for turn in range(number):
        yield "assistant.message", {"tool_calls": [asked(turn)]}
        yield "tool.message", {"id": f"call_{turn}", "content": result_text(turn)}
    yield "choice", {"message": {"role": "assistant", "content": "Let me look.", "tool_calls": [asked(number)]}}


def of_botocore(number, system):
    yield "system.message", {"content": [{"text": system}, {"cachePoint": {"type": "default"}}]}
    yield "user.message", {"content": [{"text": TASK}]}
    for turn in range(number):
        yield "assistant.message", {"content": used(turn), "tool_calls": [asked(turn)]}
        yield "tool.message", {"id": f"call_{turn}", "content": [{"text": result_text(turn)}]}
        yield "user.message", {"content": answered(turn)}
    yield "choice", {"message": {"role": "assistant", "content": used(number), "tool_calls": [asked(number)]}}


def of_adk(number, system):
    def said(role, **part):
        return {"content": {"role": role, "parts": [part]}}

    yield "system.message", {"content": system}
    yield "user.message", said("user", text=TASK)
    for turn in range(number):
        yield "user.message", said("model", function_call={"name": "locate", "args": {"street": turn}})
        yield "user.message", said("user", function_response={"name": "locate", "response": {"is": result_text(turn)}})
    yield "choice", said("model", function_call={"name": "locate", "args": {"street": number}})


def log(number, place=0, attributes=None, **fields):
    moment = START + 2 * number + place / 100
    return span(number, attributes or {}, start=None, end=moment, is_event=True, is_log=True, **fields)


def logs(number, emitter=of_openai, ticks=False):
    events = enumerate(emitter(number, system_text(number * ticks)))
    return [log(number, place, name=f"gen_ai.{name}", body=body) for place, (name, body) in events]


def loop(emitter, ticks=False, rounds=3):
    spans = [span(number, chat(number, cached=not ticks)) for number in range(rounds)]
    return spans, [record for number in range(rounds) for record in logs(number, emitter, ticks)]


def strands_span(number, ticks=False, spell=json.dumps, **fields):
    events = [("system.message", "content", [{"text": system_text(number * ticks)}])]
    events.append(("user.message", "content", [{"text": TASK}]))
    for turn in range(number):
        events += [("assistant.message", "content", used(turn)), ("tool.message", "content", answered(turn))]
    events.append(("choice", "message", used(number)))
    on_span = tuple(span(number, {key: spell(value)}, name=f"gen_ai.{name}") for name, key, value in events)
    return span(number, chat(number, cached=not ticks), events=on_span, **fields)


def through_json(records):
    return list(otlp_json.records(as_otlp(records)))


def spoken(number, *texts, has_fine_clock=True):
    """The system prompt, then the user and the model in turn, and last the reply."""
    roles = ["system.message", *islice(cycle(["user.message", "assistant.message"]), len(texts) - 2), "choice"]
    events = enumerate(zip(roles, texts, strict=True))
    return [
        log(number, at * has_fine_clock, name=f"gen_ai.{role}", body={"content": text}) for at, (role, text) in events
    ]


def have_content(*records):
    return [bool(call.request) for call in calls_in(*records)]


@pytest.mark.parametrize("emitter", [of_openai, of_botocore, of_adk])
def test_log_records_place_a_clock_and_are_silent_on_a_healthy_loop(emitter):
    spans, records = loop(emitter, ticks=True)
    audits = audits_in(*otlp_protobuf.logs(as_protobuf(records)), *spans)
    assert culprits_of(audits) == {("timestamp", "system[0].text", 2)}
    assert sum(tool.new_calls for audit in audits for tool in audit.tools) == 3

    spans, records = loop(emitter)
    audits = audits_in(*through_json(records), *spans)
    assert [audit.cache.verdict for audit in audits] == ["cold", "hit", "hit"]


def test_events_on_a_span_place_a_clock_and_are_silent_on_a_healthy_loop():
    ticking = otlp_protobuf.traces(as_protobuf([strands_span(number, ticks=True) for number in range(3)]))
    assert culprits_of(audits_in(*ticking)) == {("timestamp", "system[0].text", 2)}
    healthy = audits_in(*through_json([strands_span(number) for number in range(3)]))
    assert [audit.cache.verdict for audit in healthy] == ["cold", "hit", "hit"]


@pytest.mark.parametrize(
    "fields",
    [{"lacks_events": True}, {"spell": lambda value: json.dumps(value)[:200]}, {"spell": lambda _: "[REDACTED]"}],
    ids=["dropped", "cut", "withheld"],
)
def test_a_span_that_lacks_part_of_its_events_has_no_prompt(fields):
    assert have_content(*through_json([strands_span(1, **fields)])) == [False]


def test_records_may_come_late_out_of_order_and_twice():
    spans, records = loop(of_botocore)
    assert calls_in(*spans, *reversed(records), *records) == calls_in(*records, *spans)


@pytest.mark.parametrize(
    "lost",
    [{0}, {1}, {2}, {3}, {2, 3}, {4, 5}, {6}, {4, 5, 6}],
    ids=["system", "task", "call", "result", "first round", "last round", "reply", "end"],
)
def test_a_prompt_that_lost_records_is_not_used_and_later_ones_are(lost):
    records = [*logs(0), *logs(1), *(it for at, it in enumerate(logs(2)) if at not in lost), *logs(3), *logs(4)]
    # With no count of cached tokens, a change in the prompt would be reported on its own evidence.
    spans = [span(n, {key: it for key, it in chat(n, **GPT).items() if "cache" not in key}) for n in range(5)]
    used_ones = have_content(*records, *spans)
    assert used_ones[:3] == [True, True, False]
    assert used_ones[4]
    assert not culprits_of(audits_in(*records, *spans))


def test_without_content_the_reply_still_names_its_tools():
    records = [it if it.name == "gen_ai.choice" else replace(it, body=None) for it in logs(1)]
    (call,) = calls_in(*records, span(1, chat(1)))
    assert (call.request, call.reply.called) == (b"", ("locate",))


def test_an_event_with_a_whole_prompt_and_no_operation_serves_its_span():
    assert have_content(log(1, attributes=content(1)), span(1, chat(1))) == [True]


def test_records_whose_span_never_comes_are_bounded_in_size_and_time():
    taken = intake(memory_bytes=200_000)
    for number in range(20):
        taken.add([replace(it, span_id=str(number)) for it in logs(0)], 0)
    assert 0 < taken.held_bytes <= 50_000
    assert taken.dropped_prompts > 10
    assert not list(taken.due(MAX_WAIT_S + 1))
    assert taken.held_bytes == 0


def test_records_leave_with_their_call_and_no_text_is_kept_in_its_audit():
    taken = intake()
    taken.add(logs(1), 0)
    taken.add([span(1, chat(1))], 100)
    (call,) = taken.due(100 + HOLD_S)
    assert PRIVATE.encode() in call.request
    assert PRIVATE not in repr(Auditor().audit_call(call).without_text())
    assert taken.held_bytes == 0


def test_equal_messages_in_one_tick_of_the_clock_are_kept_and_a_post_that_is_sent_again_is_not():
    records = spoken(0, "Guide.", "Go on.", "Left.", "Go on.", "Right.", has_fine_clock=False)
    taken = intake()
    for post in (records, records, [span(0, chat(0))]):
        taken.add(post, 0)
    (call,) = taken.flush()
    assert call.request.count(b"Go on.") == 2


def test_a_flood_does_not_make_each_post_look_at_all_that_waits():
    asked_about = []
    scattered = ScatteredPrompts(500_000, has_call=asked_about.append)
    record = log(0, name="gen_ai.user.message", body={"content": TASK})
    posts = 1000
    for number in range(posts):
        scattered.add(replace(record, span_id=str(number)), 0)
        scattered.end_post(0)
        assert scattered.held_bytes <= 500_000
    assert len(asked_about) < 10 * posts


def test_examples_that_equal_replies_cost_one_call_its_prompt_and_not_all():
    examples = "Is it red?", "Wait.", "Is it green?", "Walk."
    records = [it for n in range(4) for it in spoken(n, system_text(n), *examples, f"Is light {n} green?", "Walk.")]
    assert have_content(*records, *(span(n, chat(n)) for n in range(4))) == [True, False, True, True]


def test_a_body_that_cannot_be_read_costs_only_the_prompt_of_its_call():
    spans, records = loop(of_openai, rounds=2)
    request = as_otlp(records)
    request["resourceLogs"][-2]["scopeLogs"][0]["logRecords"][0]["body"] = {"intValue": "many"}
    assert have_content(*otlp_json.records(request), *spans) == [True, False]
