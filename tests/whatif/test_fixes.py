"""Each finding's fix has a remedy, and a remedy saves what the same traffic saves when it is billed with the fix."""

from dataclasses import replace

import pytest
from msgspec import structs

from cachewatch.config import WhatIf
from cachewatch.whatif.remedies import compare
from tests.support.agents import START, Agent, Item, prose, tool, with_line
from tests.support.crowds import ImplicitCache, MarkedCache, billed, healthy_crowd
from tests.support.reports import audited, report_of, savings

both_caches = pytest.mark.parametrize("cache", [MarkedCache, ImplicitCache])


def loop(rounds):
    """One conversation with a round every ten seconds."""
    plan = {request.round: request for request in healthy_crowd(4, 1, forks=False, rounds=(rounds, rounds))}
    return [replace(request, time=START + 10 * number) for number, request in plan.items()]


def one_shots(count, **fields):
    plan = {request.family: request for request in healthy_crowd(4, count, rounds=(1, 1))}
    return [replace(request, time=START + 10 * number, **fields) for number, request in plan.items()]


def report_for(plan, cache=MarkedCache):
    return report_of(audited(billed(plan, cache())[0]))


def difference(plan, fixed, cache=MarkedCache):
    return pytest.approx(billed(plan, cache())[1] - billed(fixed, cache())[1], rel=0.05)


@both_caches
@pytest.mark.parametrize("line", [1, 100])
def test_stable_first_moves_a_line_about_the_user_behind_the_policy(cache, line):
    calls = list(enumerate(one_shots(6, marks=("system",))))
    about = [f"The user likes {prose(number, 1)}" for number, _ in calls]
    plan = [replace(it, system=(with_line(it.system[0], line, about[number]),)) for number, it in calls]
    fixed = [replace(it, system=(*it.system, about[number])) for number, it in calls]
    assert savings(report_for(plan, cache))["stable_first"] == difference(plan, fixed, cache)
    assert "stable_first" not in savings(report_for(fixed, cache))


def test_markers_on_text_that_never_recurs_are_dropped():
    plan = [replace(it, system=(prose(it.task, 200),), tools=()) for it in one_shots(5)]
    unmarked = [replace(it, marks=()) for it in plan]
    assert savings(report_for(plan))["drop_unread_markers"] == difference(plan, unmarked)


def test_a_marker_stays_with_the_writer_whose_entry_other_conversations_read():
    plan = [replace(it, task=prose(it.task, 100)) for it in one_shots(5)]
    fixed = [replace(it, marks=("system",)) for it in plan]
    assert savings(report_for(plan))["drop_unread_markers"] == difference(plan, fixed)
    assert "drop_unread_markers" not in savings(report_for(fixed))


def test_the_moving_marker_of_a_loop_is_not_dropped():
    assert "drop_unread_markers" not in savings(report_for(loop(5)))


@both_caches
def test_a_sliding_window_is_kept_whole_or_trimmed_in_steps(cache):
    whole = loop(22)
    sliding = [replace(it, turns=it.turns[-6:]) for it in whole]
    # The history grows to twice the window, and is then cut back to it.
    stepped = [replace(it, turns=it.turns[max(0, (len(it.turns) - 6) // 7 * 7) :]) for it in whole]
    remedies = {remedy.name: remedy for remedy in report_for(sliding, cache).what_if.report.remedies}
    keep, trim = remedies["keep_history"], remedies["trim_in_steps"]
    assert keep.saved_usd == difference(sliding, whole, cache)
    assert trim.cost_usd == pytest.approx(billed(stepped, cache())[1], rel=0.1)
    assert trim.peak_tokens < 0.75 * keep.peak_tokens
    assert not {"keep_history", "trim_in_steps"} & savings(report_for(whole[:8], cache)).keys()


def paused(plan, after_round, pause_s):
    return [replace(it, time=it.time + pause_s * (it.round > after_round)) for it in plan]


def test_pings_are_paid_for_and_bridge_a_pause():
    plan = paused(loop(6), 4, 1000)
    pings = [replace(plan[3], time=plan[3].time + 270 * number) for number in (1, 2, 3)]
    assert savings(report_for(plan))["keep_warm"] == difference(plan, plan[:4] + pings + plan[4:])
    assert "keep_warm" not in savings(report_for(paused(loop(6), 4, 200)))


def test_pings_that_give_up_before_the_pause_ends_lose_money():
    audits = audited(billed(paused(loop(6), 4, 1000), MarkedCache())[0])
    [pings] = [it for it in compare(audits, WhatIf(ping_for_s=600)).remedies if it.name == "keep_warm"]
    assert pings.saved_usd == pytest.approx(-2 * audits[3].usage.input_total * 0.3e-6, rel=0.02)


def test_parallel_requests_are_staggered():
    plan = one_shots(4, marks=("system",))
    cold = [billed([request], MarkedCache()) for request in plan]
    at_once = [structs.replace(exchange, time=START + 0.1 * number) for number, ([exchange], _) in enumerate(cold)]
    report = report_of(audited(at_once))
    saved = sum(usd for _, usd in cold) - billed(plan, MarkedCache())[1]
    assert [finding.cause for finding in report.summary.findings] == ["concurrent"]
    assert savings(report)["stagger"] == pytest.approx(saved, rel=0.05)
    assert "stagger" not in savings(report_for(plan))


def test_one_cache_saves_what_a_change_of_workspace_cost():
    plan = loop(6)
    (first, first_usd), (second, second_usd) = billed(plan[:4], MarkedCache()), billed(plan[4:], MarkedCache())
    exchanges = [
        structs.replace(exchange, response_headers={"anthropic-workspace-id": workspace})
        for workspace, part in (("first", first), ("second", second))
        for exchange in part
    ]
    saved = first_usd + second_usd - billed(plan, MarkedCache())[1]
    assert savings(report_of(audited(exchanges)))["one_cache"] == pytest.approx(saved, rel=0.05)
    assert "one_cache" not in savings(report_for(plan))


def setting(name, value, read=0, **options):
    def fault(agent):
        setattr(agent, name, value(agent) if callable(value) else value)
        agent.work().send(read=read, **options)

    return fault


def pauses(agent):
    for _ in range(3):
        agent.work().send(read=0, after_s=900)


def many_blocks(agent):
    agent.history += [Item("assistant", "Go on."), *(Item("user", f"Note {number}.") for number in range(30))]
    agent.send(read="head")


def old_result(text):
    def history(agent):
        return [*agent.history[:3], replace(agent.history[3], text=text(agent.history[3].text)), *agent.history[4:]]

    return setting("history", history, "head")


FAULTS = {
    "tool added": (setting("tools", lambda agent: [*agent.tools, tool("fetch")]), "tools_changed"),
    "tool removed": (setting("tools", lambda agent: agent.tools[:-1]), "tools_changed"),
    "tools reordered": (setting("tools", lambda agent: agent.tools[::-1]), "tools_changed"),
    "system edited": (setting("system", lambda agent: [with_line(agent.system[0], 9, "Be quick.")]), "system_changed"),
    "system block added": (setting("system", lambda agent: ["Be quick.", *agent.system]), "system_changed"),
    "result edited": (old_result(lambda text: with_line(text, 1, "Updated.")), "history_changed"),
    "result cleared": (old_result(lambda text: "[cleared]"), "history_changed"),
    "result shortened": (old_result(lambda text: text[:1000]), "history_changed"),
    "window rolled": (setting("history", lambda it: it.history[:1] + it.history[4:], "head"), "history_changed"),
    "tool_choice": (setting("fields", {"tool_choice": {"type": "any"}}, "head"), "parameter_changed"),
    "model": (setting("model", "claude-sonnet-4-6"), "model_changed"),
    "host": (setting("host", "gateway.test"), "scope_changed"),
    "pauses": (pauses, "expired"),
    "no marker": (setting("marks", ()), "no_breakpoint"),
    "marker behind": (setting("marks", ("system",), "head"), "breakpoint_misplaced"),
    "marker out of reach": (many_blocks, "breakpoint_misplaced"),
}


@pytest.mark.parametrize(("fault", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_culprits_remedy_is_listed_and_saves_most_of_its_loss(fault, cause):
    agent = Agent().warmed(8)
    fault(agent)
    report = report_of(agent.audits)
    [finding], [culprit] = report.summary.findings, agent.audits[-1].cache.causes
    assert (culprit.cause, finding.remedy) == (cause, culprit.remedy)
    assert finding.remedy_saved_usd == savings(report)[culprit.remedy]
    assert 0.7 * finding.cost.usd < finding.remedy_saved_usd < 1.1 * finding.cost.usd


def test_a_rare_pause_shows_pings_where_the_longer_lifetime_would_lose_money():
    report = report_for(paused(loop(12), 2, 400))
    [finding] = report.summary.findings
    assert savings(report)["longer_lifetime"] < 0 < savings(report)["keep_warm"]
    assert (finding.remedy, finding.remedy_saved_usd) == ("keep_warm", savings(report)["keep_warm"])
