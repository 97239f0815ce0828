"""Rounds that are audited apart from the others of their conversation still use the cache and count their tools."""

import json

import pytest

from cachewatch.telemetry.intake import Payload
from tests.support.telemetry import START, audits_in, chat, content, litellm_payload, span

SESSION = {"gen_ai.conversation.id": "walk"}
ANSWERED = {"gen_ai.response.finish_reasons": ["stop"]}


def asking(number):
    parts = [{"type": "tool_call", "id": f"call_{number}", "name": "locate"}]
    return {"gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": parts}])}


def at(time_s, number, attributes):
    return span(number, attributes, start=START + time_s, end=START + time_s + 1)


def rounds(kinds, names, times=(0, 200, 400, 600), missed=3):
    """`kinds` has a C for each round with content. The cache lives for 300 seconds."""
    for number, kind in enumerate(kinds):
        attributes = chat(number, cached=number != missed) | names
        yield at(times[number], number, attributes | content(number) if kind == "C" else attributes)


def causes_of(audit):
    return [culprit.cause for culprit in audit.cache.causes]


def calls_of_tools(*records):
    return sum(tool.new_calls for audit in audits_in(*records) for tool in audit.tools)


@pytest.mark.parametrize("names", [{}, SESSION])
@pytest.mark.parametrize("kinds", ["C--C", "--CC", "C-C-", "CCCC"])
def test_each_call_of_a_tool_counts_once(kinds, names):
    assert calls_of_tools(*rounds(kinds, names | asking(0))) == 4


def test_calls_that_no_reply_named_count_when_they_are_sent_back():
    other_task = at(-10, 9, chat(9) | SESSION | asking(9))
    assert calls_of_tools(*rounds("C--C", SESSION)) == 3
    assert calls_of_tools(other_task, *rounds("CCCC", SESSION)) == 1 + 3


@pytest.mark.parametrize(("kinds", "names"), [("C--C", {}), ("C--C", SESSION), ("-CC-", SESSION | ANSWERED)])
def test_a_miss_is_called_expired_only_after_a_pause(kinds, names):
    busy = audits_in(*rounds(kinds, names))[3]
    assert (causes_of(busy), busy.trace.idle_s) == (["unexplained"], 200)
    (culprit,) = audits_in(*rounds(kinds, names, times=(0, 200, 400, 900)))[3].cache.causes
    assert (culprit.cause, culprit.gap_s) == ("expired", 500)


@pytest.mark.parametrize("kinds", ["CC", "--"])
def test_a_side_call_in_a_pause_does_not_hide_it(kinds):
    side_call = chat(9) | SESSION | ANSWERED | (content(0) if kinds == "--" else {})
    audits = audits_in(*rounds(kinds, SESSION, times=(0, 400), missed=1), at(300, 9, side_call))
    assert causes_of(audits[2]) == ["expired"]


def test_a_replay_is_lent_what_the_rounds_between_kept_alive():
    last = audits_in(*rounds("C--C", SESSION, missed=None))[3]
    assert (last.cache.verdict, last.trace.loans[0].used_at) == ("hit", START + 400)
    assert last.cache.longer_lifetime_usd <= 0


def test_a_marker_is_not_blamed_for_the_way_that_it_moved_in_the_rounds_between():
    first, last = Payload(litellm_payload(0)), Payload(litellm_payload(15))
    last.value["messages"][0] = first.value["messages"][0]
    between = Payload(litellm_payload(14, messages=None))
    assert causes_of(audits_in(first, last)[1]) == ["breakpoint_misplaced"]
    assert causes_of(audits_in(first, between, last)[2]) == ["unexplained"]
