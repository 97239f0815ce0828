"""Histories that were not recorded, and that lose results or thinking."""

import pytest

from cachewatch.apis.call import Stretch
from cachewatch.config import WhatIf
from cachewatch.whatif.remedies import compare
from tests.support.usage_calls import SONNET, audited, call

HEAD, RESULT, THINKING = 8000, 10_000, 4000
QUESTION = (Stretch("assistant", 40, role="assistant"), Stretch("user", 40))


def result(number, tokens=RESULT):
    return Stretch("tool_results", 4 * tokens, "result", call_id=number, content=number + tokens)


def step(number, *thinking):
    return *thinking, Stretch("assistant", 0, "call", "assistant", "read", number, number), result(number)


def loop(steps, *thinking, model=SONNET):
    growth = RESULT + sum(stretch.tokens for stretch in thinking)
    calls = [call(0, HEAD, 0, model)]
    for number in range(1, steps + 1):
        size = HEAD + number * growth
        calls.append(call(number, size, size - growth, model, added=step(number, *thinking)))
    return calls


def clearing(at_s, size, *numbers, read=HEAD):
    return call(at_s, size, read, added=QUESTION, shortened=tuple(result(number, 8) for number in numbers))


def test_one_large_clearing_is_deliberate_and_the_next_soon_after_is_a_loss():
    audits = audited(*loop(6), clearing(10, 48_040, 1, 2), clearing(11, 28_080, 3, 4))
    first, second = (audit.cache.causes for audit in audits[-2:])
    assert [(it.kind, it.deliberate) for it in (*first, *second)] == [("cleared", True), ("cleared", False)]
    assert audits[-1].cache.lost_tokens == pytest.approx(2 * RESULT, rel=0.01)
    assert (audits[-1].window.event.kind, audits[-1].sections["unseen"].total) == ("cleared", HEAD)
    replayed = compare(audits, WhatIf())
    assert replayed.baseline_usd == pytest.approx(replayed.billed_usd, rel=0.02)


def test_a_recorded_clearing_makes_no_miss_of_a_call_that_read_everything():
    assert audited(*loop(3), clearing(10, 38_020, 1, read=38_000))[-1].cache.verdict == "hit"


@pytest.mark.parametrize(
    ("model", "size", "read", "expected"),
    [
        (SONNET, 28_020, HEAD, ("miss", ["removed"], None)),
        (SONNET, 36_030, 36_002, ("hit", [], None)),
        (SONNET, 36_030, 0, ("miss", [None], None)),
        ("claude-sonnet-4-6", 28_020, HEAD, ("hit", [], "compacted")),
    ],
    ids=["dropped", "kept", "kept and evicted", "a model that keeps it"],
)
def test_thinking_is_blamed_only_where_the_model_drops_it_and_the_usage_shows_that(model, size, read, expected):
    thinking = Stretch("thinking", 4 * THINKING, "thinking", "assistant")
    last = audited(*loop(2, thinking, model=model), call(10, size, read, model, added=QUESTION))[-1]
    event = last.window.event
    assert (last.cache.verdict, [it.kind for it in last.cache.causes], event and event.kind) == expected


def test_no_more_is_lost_than_was_sent():
    """The fourth call shrinks all sizes alike, while the entries of the others keep their measured ones."""
    calls = [call(0, 30_000, 0), call(1, 40_000, 30_000, added=step(1))]
    calls += [call(2, 50_000, 40_000, added=step(2) + step(3)), call(3, 41_000, 40_000, added=QUESTION)]
    calls.append(call(4, 37_100, 0, added=QUESTION, rewound_to=37_000))
    assert audited(*calls)[-1].cache.lost_tokens == 37_100
