import json
from dataclasses import replace
from itertools import permutations

import pytest

from cachewatch.telemetry import groups
from tests.support.telemetry import (
    HOLD_S,
    START,
    calls_in,
    chat,
    content,
    counts_of,
    intake,
    span,
    tokens,
    without_usage,
)


def four_accounts(named):
    """A framework's span with the prompt, an instrumentation's span and event below it, and the SDK's below that."""
    overcounted = chat(0, named=named) | {"gen_ai.usage.output_tokens": 21}
    return [
        span(0, overcounted | content(0), scope="framework", span_id="a"),
        span(0, overcounted, span_id="b", parent_id="a"),
        span(0, overcounted, span_id="b", is_event=True, start=None),
        span(0, chat(0, named=named), scope="sdk", span_id="c", parent_id="b"),
    ]


@pytest.mark.parametrize("named", [True, False])
def test_one_call_is_the_same_in_every_order_and_when_sent_twice(named):
    [expected] = calls_in(*four_accounts(named))
    assert (bool(expected.request), counts_of(expected)) == (True, (tokens(0), 0, tokens(0), 20))
    for order in permutations(four_accounts(named)):
        assert calls_in(*order, *order) == [expected]


@pytest.mark.parametrize("named", [True, False])
def test_an_account_that_comes_after_its_call_was_given_out_is_late(named):
    first, *others = four_accounts(named)
    taken = intake()
    taken.add([first], 0)
    assert len(list(taken.due(HOLD_S))) == 1
    assert taken.add([first, *others], 99).fates == {"late": 4}
    assert (list(taken.flush()), taken.held_bytes) == ([], 0)


def test_a_parent_that_sums_its_calls_adds_nothing_in_any_order():
    children = [span(n, chat(n, named=False), trace_id="t", parent_id="root") for n in range(3)]
    total = {"gen_ai.usage.input_tokens": sum(map(tokens, range(3)))}
    root = span(0, chat(0, named=False) | total | content(2), trace_id="t", span_id="root", end=START + 5)
    for order in permutations([root, *children]):
        assert [(counts_of(call)[0], call.request) for call in calls_in(*order)] == [(tokens(n), b"") for n in range(3)]


def test_a_sum_does_not_win_by_its_cached_tokens_but_a_fuller_count_does():
    plain = chat(0, provider="openai", named=False)
    child = span(0, plain, scope="sdk", parent_id="root")

    def with_parent(input_tokens):
        counts = {"gen_ai.usage.input_tokens": input_tokens, "gen_ai.usage.cache_read.input_tokens": 1000}
        return [counts_of(call)[:2] for call in calls_in(child, span(0, plain | counts, span_id="root"))]

    assert with_parent(9000) == [(tokens(0), 0)]
    assert with_parent(tokens(0) + 1000) == [(tokens(0) + 1000, 1000)]


def test_equal_calls_at_the_same_time_stay_apart_and_each_finds_its_other_account():
    accounts = [
        span(0, chat(0, named=False), scope=scope, trace_id=f"{scope}{copy}") for scope in "ab" for copy in range(2)
    ]
    assert {len(calls_in(*order)) for order in permutations(accounts)} == {2}


def test_siblings_without_ids_are_one_call_although_one_overcounts_the_output():
    overcounted = span(0, chat(0, named=False) | {"gen_ai.usage.output_tokens": 21}, scope="other", span_id="b")
    assert [counts_of(call)[3] for call in calls_in(overcounted, span(0, chat(0, named=False)))] == [20]


def test_events_in_one_span_are_calls_of_their_own():
    events = [span(n, chat(n, named=False), trace_id="t", span_id="agent", is_event=True, start=None) for n in range(3)]
    assert len(calls_in(*events)) == 3


def test_ids_that_a_server_repeats_join_nothing():
    assert len(calls_in(*(span(n, chat(n) | {"gen_ai.response.id": "chatcmpl-42"}) for n in range(2)))) == 2


def test_a_prompt_whose_usage_was_dropped_finds_it_in_another_trace():
    bare = without_usage(chat(0, named=False))
    outer = span(0, bare | content(0), scope="framework", trace_id="other", start=START - 0.1, end=START + 1.1)
    [call] = calls_in(outer, span(0, chat(0)))
    assert (bool(call.request), counts_of(call)[0]) == (True, tokens(0))


def of_sdk(number, **fields):
    bare = without_usage(chat(number, named=False))
    return span(number, bare | content(number), scope="sdk", span_id=f"sdk {number}", **fields)


def test_a_prompt_whose_usage_was_dropped_finds_it_in_the_sibling_that_encloses_it_most_closely():
    where = {"trace_id": "t", "start": START}
    outer = [span(n, chat(n), parent_id="run", end=START + 1 + n / 10, **where) for n in range(2)]
    inner = [of_sdk(n, parent_id="run", end=START + 0.9 + n / 6, **where) for n in range(2)]
    inner[1] = replace(inner[1], start=START + 0.1)
    for records in permutations([*outer, *inner]):
        assert [len(json.loads(call.request)["messages"]) for call in calls_in(*records)] == [1, 3]
    assert len(calls_in(*outer, *(replace(it, parent_id="another") for it in inner))) == 4


def test_an_attempt_that_failed_is_no_account_of_the_call():
    failed = span(0, {"gen_ai.operation.name": "chat"} | content(1), span_id="x", failed=True)
    taken = intake()
    assert taken.add([failed, span(0, chat(0))], 0).fates == {"failed": 1, "taken": 1}


def test_what_is_remembered_is_bounded(monkeypatch):
    monkeypatch.setattr(groups, "REMEMBERED_GROUPS", 5)
    taken = intake()
    taken.add([span(number, chat(number)) for number in range(50)], 0)
    taken.add([replace(span(49, chat(49)), span_id=f"copy{number}") for number in range(100)], 0)
    assert taken.held_bytes == (49 + groups.MAX_ACCOUNTS) * groups.ACCOUNT_BYTES
    assert len(list(taken.flush())) == 50
    assert taken.add([span(0, chat(0)), span(48, chat(48))], 1).fates == {"taken": 1, "late": 1}
