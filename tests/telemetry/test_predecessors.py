"""Conversations in which only some calls have their content."""

import pytest

from tests.support.telemetry import START, audits_in, chat, content, span, tokens

SESSION = {"gen_ai.conversation.id": "walk"}
NAMES = pytest.mark.parametrize("names", [{}, SESSION, SESSION | {"gen_ai.agent.name": "guide"}])


def rounds(names, with_content, missed=(), count=5, pause_s=2):
    for number in range(count):
        attributes = chat(number, cached=number not in missed) | names
        if number in with_content:
            attributes |= content(number)
        start = START + pause_s * number
        yield span(number, attributes, start=start, end=start + 1)


@NAMES
def test_a_miss_at_the_first_call_without_content_is_seen(names):
    audits = audits_in(*rounds(names, with_content={0, 1, 2}, missed={3}))
    assert [audit.cache.verdict for audit in audits] == ["cold", "hit", "hit", "miss", "hit"]
    assert audits[3].cache.lost_tokens == pytest.approx(tokens(2), abs=10)


@NAMES
@pytest.mark.parametrize("with_content", [{0, 1, 2}, {0, 2, 4}, {1, 3}, {2, 3, 4}])
def test_healthy_rounds_show_no_miss(names, with_content):
    audits = audits_in(*rounds(names, with_content))
    assert [audit.cache.verdict for audit in audits] == ["cold", "hit", "hit", "hit", "hit"]


@NAMES
def test_the_calls_with_content_between_kept_the_cache_alive(names):
    audits = audits_in(*rounds(names, with_content={1, 2, 3}, missed={4}, pause_s=200))
    assert [culprit.cause for culprit in audits[4].cache.causes] == ["unexplained"]


def test_a_call_of_another_session_continues_none_of_them():
    other = span(3, chat(3) | {"gen_ai.conversation.id": "ride"})
    audits = audits_in(*rounds(SESSION, with_content={0, 1, 2}, count=3), other)
    assert (audits[3].round, audits[3].cache.verdict) == (1, "cold")


def test_a_call_that_waits_for_no_tool_is_not_taken_to_go_on():
    done = {"gen_ai.response.finish_reasons": ["stop"]}
    audits = audits_in(*rounds(SESSION | done, with_content={0, 1, 2}, missed={3}, count=4))
    assert (audits[3].round, audits[3].cache.verdict) == (1, "cold")


def test_the_warning_of_zero_reads_is_not_spent_on_a_call_that_is_only_recalled():
    audits = audits_in(*rounds(SESSION, with_content={0, 2}, missed=range(6), count=6))
    assert sum(audit.warning is not None for audit in audits) == 1
