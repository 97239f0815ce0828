import pytest

from cachewatch.config import WhatIf
from cachewatch.whatif.remedies import combine, compare
from cachewatch.whatif.shapes import rebuild
from tests.support.agents import APIS, Agent, Item, prose


def remedies(agent, **settings):
    return {remedy.name: remedy for remedy in compare(agent.audits, WhatIf(**settings)).remedies}


def loop(rounds, read="all", after_s=10, clock=False, **options):
    agent = Agent(**options)
    for number in range(rounds):
        agent.system = [f"Time: 10:{number:02}\n" * clock + prose("system", 250)]
        agent.work().send(read=read, after_s=after_s)
    return agent


def billed(agent):
    return sum(audit.input_usd for audit in agent.audits)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("fault", [{}, {"read": 0, "clock": True}])
def test_with_no_remedy_the_replay_is_the_bill(api, fault):
    agent = loop(12, api=api, **fault)
    assert compare(agent.audits, WhatIf()).baseline_usd == pytest.approx(billed(agent), rel=0.04)


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("stable_prefix", {"clock": True}),
        ("breakpoints", {"marks": ()}),
        ("stable_prefix_and_breakpoints", {"clock": True, "marks": ()}),
    ],
)
def test_the_right_remedy_ranks_first_and_gives_the_cost_of_a_healthy_loop(name, fault):
    best = compare(loop(12, read=0, **fault).audits, WhatIf()).remedies[0]
    assert (best.name, best.cost_usd) == (name, pytest.approx(billed(loop(12)), rel=0.03))


def test_a_rolling_window_costs_more_than_leaving_a_cached_history_alone():
    agent = loop(30)
    rolling = remedies(agent)["rolling_window"]
    assert rolling.cost_usd > 2 * billed(agent)
    assert rolling.saved_usd < 0 and rolling.monthly_usd == pytest.approx(1000 * rolling.saved_usd)
    assert rolling.peak_tokens < agent.audits[-1].usage.input_total / 2


def test_the_longer_lifetime_pays_only_across_pauses():
    assert (
        remedies(loop(8, read=0, after_s=600))["longer_lifetime"].saved_usd
        > 0
        > remedies(loop(8))["longer_lifetime"].saved_usd
    )


def test_dropping_unused_tools_saves_what_their_ballast_cost():
    agent = loop(10)
    ballast = sum(audit.ballast["unused_tools"].usd for audit in agent.audits)
    assert remedies(agent)["drop_unused_tools"].saved_usd == pytest.approx(ballast, rel=0.1)


def test_a_cap_shrinks_outputs_without_breaking_the_cache():
    agent = loop(10)
    outputs = sum(audit.sections["tool_results"].usd for audit in agent.audits)
    half = agent.audits[-1].sections["tool_results"].total // 20
    assert remedies(agent, cap_output_tokens=half)["cap_outputs"].saved_usd == pytest.approx(outputs / 2, rel=0.1)


def test_a_compaction_pays_for_its_summary():
    agent = loop(12)
    short, long = (remedies(agent, compact_at_tokens=15_000, summary_tokens=size)["compaction"] for size in (100, 1100))
    assert long.cost_usd - short.cost_usd > 1000 * 15e-6
    assert long.saved_usd < 0


def test_clearing_lowers_the_peak_and_pays_where_nothing_is_cached():
    clearing = remedies(loop(20, read=0, marks=()), clear_at_tokens=10_000)["clearing"]
    assert clearing.saved_usd > 0 and clearing.peak_tokens <= 11_000


def test_remedies_that_a_provider_does_not_offer_are_left_out():
    assert not {"breakpoints", "longer_lifetime"} & remedies(loop(3, api="gemini")).keys()


def test_an_unpriced_model_has_no_replay():
    assert compare(loop(2, model="unheard-of").audits, WhatIf()) is None


def test_a_month_is_runs_of_the_average_conversation():
    reports = [compare(loop(rounds, read=0, clock=True).audits, WhatIf(runs_per_month=10)) for rounds in (3, 6)]
    saved = sum(report.remedies[0].saved_usd for report in reports)
    best = combine([*reports, None]).remedies[0]
    assert (best.saved_usd, best.monthly_usd) == pytest.approx((saved, saved * 5), abs=1e-5)


def test_shapes_are_rebuilt_through_every_kind_of_edit_and_not_across_a_gap():
    agent = Agent().warmed(3)
    for edit in (
        agent.tools.reverse,
        lambda: agent.history.insert(1, Item("user", "More.")),
        lambda: agent.history.__delitem__(slice(2, 5)),
    ):
        edit()
        agent.work().send(read=0)
    shapes = list(rebuild(agent.audits))
    assert len(shapes) == 7
    for audit, pieces in shapes:
        total = audit.trace.lead_tokens + sum(piece.tokens for piece in pieces) * audit.trace.scale
        assert total == pytest.approx(audit.usage.input_total, abs=1)
    assert len(list(rebuild(agent.audits[:2] + agent.audits[3:]))) == 2


def test_the_pair_of_remedies_never_sums_to_less_than_one_of_them():
    loops = [loop(6, read=0, clock=True, marks=()), loop(6, read=0, clock=True, api="openai-chat")]
    saved = {r.name: r.saved_usd for r in combine(compare(each.audits, WhatIf()) for each in loops).remedies}
    assert saved["stable_prefix_and_breakpoints"] > saved["stable_prefix"] > 0


def test_the_replay_keeps_a_read_from_before_a_change_that_was_undone():
    agent = loop(6)
    stored = agent.sent
    for read in (0, stored):
        agent.tools = agent.tools[::-1]
        agent.work().send(read=read)
    assert compare(agent.audits, WhatIf()).baseline_usd == pytest.approx(billed(agent), rel=0.03)


def test_well_placed_breakpoints_lose_nothing_before_a_rewrite_of_the_history():
    agent = loop(6)
    agent.history[6].text = "[cleared]"
    agent.work().send(read="head")
    assert remedies(agent)["breakpoints"].saved_usd >= 0
