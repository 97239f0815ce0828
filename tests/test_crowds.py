"""A loss is what the fix would really save: random crowds are billed with each fault and without it."""

import json
from dataclasses import replace

import pytest
from msgspec import structs

from cachewatch.audit.auditor import Auditor
from tests.support.agents import prose, with_line
from tests.support.crowds import ImplicitCache, MarkedCache, billed, healthy_crowd
from tests.support.reports import audited, report_of, savings

SEEDS = range(3)
both_caches = pytest.mark.parametrize("cache", [MarkedCache, ImplicitCache])
each_seed = pytest.mark.parametrize("seed", SEEDS)


def is_victim(request, from_round):
    """The first conversation and its forks. A fault in a history is inherited."""
    return request.family == 0 and request.round >= from_round


def clock(request):
    return replace(request, system=(with_line(request.system[0], 20, f"Now: {request.time:.0f}"),))


def user_line(request):
    return replace(request, system=(f"You are talking to {request.task[:30]}.\n{request.system[0]}",))


def user_line_moved(request):
    return replace(request, task=f"You are talking to {request.task[:30]}.\n{request.task}")


def flip_flop(request):
    mode = "You are in plan mode." if request.round % 2 else "Go ahead and build it."
    return replace(request, system=(with_line(request.system[0], 3, mode),))


def tools_reordered(request):
    return replace(request, tools=request.tools[::-1]) if is_victim(request, 4) else request


def result_rewritten(request):
    if not is_victim(request, 5):
        return request
    first, *rest = request.turns
    return replace(request, turns=(replace(first, result=with_line(first.result, 1, "Updated.")), *rest))


def result_rewritten_and_restored(request):
    return result_rewritten(request) if request.round == 5 else request


def rolling_window(request):
    return replace(request, turns=request.turns[-6:])


def no_marker(request):
    return replace(request, marks=())


def marker_slips(request):
    return replace(request, marks=("system",)) if is_victim(request, 4) and request.round == 4 else request


def marker_stays_behind(request):
    return replace(request, marks=("system",))


def tool_choice(request):
    return replace(request, fields=(("tool_choice", {"type": "any"}),)) if is_victim(request, 5) else request


def unchanged(request):
    return request


ANY_CACHE = [
    (clock, unchanged, "stable_prefix"),
    (user_line, user_line_moved, "stable_first"),
    (flip_flop, unchanged, "stable_prefix"),
    (tools_reordered, unchanged, "stable_prefix"),
    (result_rewritten, unchanged, "stable_prefix"),
    (result_rewritten_and_restored, unchanged, "stable_prefix"),
    (rolling_window, unchanged, "keep_history"),
]
WITH_MARKERS = [
    (no_marker, unchanged, "breakpoints"),
    (marker_slips, unchanged, "breakpoints"),
    (marker_stays_behind, unchanged, "breakpoints"),
    (tool_choice, unchanged, "stable_prefix"),
]
CASES = [(MarkedCache, *case) for case in ANY_CACHE + WITH_MARKERS] + [(ImplicitCache, *case) for case in ANY_CACHE]


@each_seed
@pytest.mark.parametrize(("cache", "fault", "fix", "remedy"), CASES)
def test_the_loss_and_the_remedy_are_what_the_fault_cost(seed, cache, fault, fix, remedy):
    plan = healthy_crowd(seed, rounds=(9, 11))
    exchanges, faulty_usd = billed(map(fault, plan), cache())
    difference = faulty_usd - billed(map(fix, plan), cache())[1]
    report = report_of(audited(exchanges))
    assert report.summary.billed.lost.usd == pytest.approx(difference, rel=0.1)
    assert savings(report)[remedy] == pytest.approx(difference, rel=0.1)
    assert report.what_if.report.baseline_usd == pytest.approx(faulty_usd, rel=0.05)


@each_seed
@both_caches
@pytest.mark.parametrize("retrieved_first", [False, True])
def test_retrieved_text_beside_a_stable_system_prompt(seed, cache, retrieved_first):
    def with_passage(request, in_system):
        passage = prose(f"passage {request.task}", 150)
        if not in_system:
            return replace(request, task=f"{passage}\n{request.task}", marks=("system",))
        parts = (passage, *request.system) if retrieved_first else (*request.system, passage)
        return replace(request, system=("\n".join(parts),), marks=("system",))

    plan = healthy_crowd(seed, conversations=12, rounds=(1, 1))
    exchanges, faulty_usd = billed([with_passage(request, True) for request in plan], cache())
    difference = faulty_usd - billed([with_passage(request, False) for request in plan], cache())[1]
    report = report_of(audited(exchanges))
    close = pytest.approx(difference, rel=0.1, abs=0.02 * faulty_usd)
    assert (report.summary.billed.lost.usd, savings(report).get("stable_first", 0)) == (close, close)


@each_seed
@both_caches
def test_a_healthy_crowd_loses_nothing(seed, cache):
    exchanges, usd = billed(healthy_crowd(seed, conversations=6), cache())
    report = report_of(audited(exchanges))
    assert (report.summary.billed.lost.tokens, report.summary.findings) == (0, [])
    assert report.what_if.report.baseline_usd == pytest.approx(usd, rel=0.03)
    assert savings(report).get("drop_unread_markers", 0) < 0.01 * usd


def with_pause(plan, pause_s):
    middle = plan[len(plan) // 2].time
    return [replace(request, time=request.time + pause_s * (request.time >= middle)) for request in plan]


@each_seed
def test_a_pause_costs_what_it_adds_and_the_longer_lifetime_what_it_is_billed(seed):
    plan = healthy_crowd(seed)
    paused = with_pause(plan, 900)
    exchanges, usd = billed(paused, MarkedCache())
    for_an_hour = [replace(request, marker=(("type", "ephemeral"), ("ttl", "1h"))) for request in paused]
    report = report_of(audited(exchanges))
    [finding] = report.summary.findings
    assert finding.cost.usd == pytest.approx(usd - billed(plan, MarkedCache())[1], rel=0.1)
    saved = pytest.approx(usd - billed(for_an_hour, MarkedCache())[1], abs=0.03 * usd)
    assert (savings(report)["longer_lifetime"], finding.longer_lifetime_usd) == (saved, saved)
    assert 0 < savings(report)["keep_warm"] < finding.cost.usd


@each_seed
def test_the_replay_comes_from_the_model_and_does_not_echo_the_bill(seed):
    """A provider that reads nothing bills several times as much. The replay still gives the healthy bill."""
    exchanges, healthy_usd = billed(healthy_crowd(seed), MarkedCache())

    def read_nothing(exchange):
        reply = json.loads(exchange.response_body)
        reply["usage"]["cache_creation_input_tokens"] += reply["usage"].pop("cache_read_input_tokens")
        reply["usage"]["cache_read_input_tokens"] = 0
        return structs.replace(exchange, response_body=json.dumps(reply).encode())

    replayed = report_of(audited(map(read_nothing, exchanges))).what_if.report
    assert replayed.billed_usd > 3 * healthy_usd
    assert replayed.baseline_usd == pytest.approx(healthy_usd, rel=0.05)


@both_caches
@pytest.mark.parametrize("fault", [unchanged, clock, user_line, flip_flop, tool_choice])
def test_with_no_replies_the_prediction_finds_the_same_misses(cache, fault):
    plan = healthy_crowd(7)
    exchanges, _ = billed(map(fault, plan), cache())
    unanswered = [structs.replace(exchange, status=None, response_body=b"") for exchange in exchanges]
    answered, predicted = Auditor(), Auditor()
    assert [predicted.audit(exchange).cache.verdict for exchange in unanswered] == [
        answered.audit(exchange).cache.verdict for exchange in exchanges
    ]
