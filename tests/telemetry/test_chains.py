"""Calls with usage alone."""

import pytest

from tests.support.telemetry import START, audits_in, chat, intake, span, tokens

AGENTS = "openinference.instrumentation.openai_agents"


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


def turn(number, cached=False, scope=AGENTS, tool=(("tool.name", "locate"),), tool_s=0.5):
    """A call on the Responses API without content, which says `stop` whatever it asked for, and the span beside it."""
    counts = {"prompt": tokens(number), "completion": 20, "prompt_details.cache_read": 2560 if cached else 0}
    attributes = {"openinference.span.kind": "LLM", "llm.system": "openai", "llm.model_name": "gpt-4.1"}
    attributes |= {"llm.finish_reason": "stop"} | {f"llm.token_count.{key}": it for key, it in counts.items()}
    within = {"scope": scope, "trace_id": "run", "parent_id": f"turn {number}"}
    call = span(number, attributes, **within)
    of_tool = {"openinference.span.kind": "TOOL", **dict(tool)}
    return call, span(number, of_tool, span_id=f"tool {number}", start=call.end, end=call.end + tool_s, **within)


def test_in_the_agents_sdk_the_span_of_a_tool_links_two_calls():
    assert verdicts(*turn(0), *turn(1)) == ["cold", "miss"]
    assert verdicts(*turn(0), *turn(1, cached=True)) == ["cold", "hit"]


def test_the_span_of_a_tool_may_come_after_its_call_was_audited():
    taken, (call, tool) = intake(), turn(0)
    taken.add([call], 0)
    (first,) = taken.flush()
    taken.add([tool, *turn(1)], 60)
    (second,) = taken.flush()
    assert first.identity.thread == second.identity.thread


@pytest.mark.parametrize(
    "records",
    [
        [turn(0)[0], *turn(1)],
        [*turn(0, tool=()), *turn(1)],
        [*turn(0, tool_s=5), *turn(1)],
        [
            *turn(0, scope="openinference.instrumentation.openai"),
            *turn(1, scope="openinference.instrumentation.openai"),
        ],
    ],
    ids=["answered", "handed off", "an agent within the tool", "the app's own tool"],
)
def test_no_other_span_beside_a_call_links_it(records):
    assert verdicts(*records) == ["cold", "cold"]


def test_a_start_that_was_cut_to_a_whole_millisecond_still_follows_the_round_before():
    assert verdicts(span(0, chat(0), end=START + 1.0009), span(1, chat(1), start=START + 1)) == ["cold", "miss"]
