"""Calls with usage alone."""

import pytest

from tests.support.telemetry import START, audits_in, chat, span, tokens


def verdicts(*records):
    return [audit.cache.verdict for audit in audits_in(*records)]


@pytest.mark.parametrize("labels", [{}, {"gen_ai.conversation.id": "walk"}])
def test_the_rounds_of_a_tool_loop_show_their_misses_and_healthy_ones_show_none(labels):
    audits = audits_in(*(span(number, chat(number) | labels) for number in range(3)))
    assert [audit.cache.lost_tokens for audit in audits] == pytest.approx([0, tokens(0), tokens(1)], abs=10)
    assert verdicts(*(span(n, chat(n, cached=True) | labels) for n in range(3))) == ["cold", "hit", "hit"]


@pytest.mark.parametrize(
    "records",
    [
        [span(0, chat(0) | {"gen_ai.response.finish_reasons": ["stop"]}), span(1, chat(1))],
        [span(0, chat(0)), span(1, chat(1), start=START + 0.5)],
        [span(0, chat(0)), span(1, chat(0, named=False) | {"gen_ai.usage.input_tokens": tokens(0) + 5})],
        [span(0, chat(0)), span(1, chat(1), resource={"service.name": "guide", "service.instance.id": "b"})],
        [span(0, chat(0), parent_id="one run"), span(1, chat(1), parent_id="another run")],
        [span(0, chat(0)), span(1, chat(1), start=START + 4000, end=START + 4001)],
        [span(0, chat(0)), span(1, chat(1), start=START + 0.5), span(2, chat(2))],
    ],
    ids=["answered", "overlapping", "not grown", "another process", "another run", "much later", "two that fit"],
)
def test_calls_that_may_be_unrelated_are_not_linked_and_still_count(records):
    audits = audits_in(*records)
    assert len({audit.conversation for audit in audits}) == len(records)
    assert all(audit.cost_usd and audit.cache.verdict != "miss" for audit in audits)


def test_of_two_that_fit_it_continues_the_one_that_it_read():
    audits = audits_in(span(0, chat(0)), span(1, chat(1), start=START + 0.5), span(2, chat(2, cached=True)))
    assert audits[0].conversation != audits[1].conversation == audits[2].conversation
