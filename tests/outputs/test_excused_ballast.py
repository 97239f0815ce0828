import pytest

from cachewatch.outputs.excused_ballast import BallastExcuses
from cachewatch.records import Audit, ToolBallast, ToolUse
from tests.support.agents import Agent, prose, with_line


def unused(minute, app="shop"):
    return Audit(app=app, time=60 * minute, ballast_by_tool=(ToolBallast("unused_tools", "book", None, 80, 1.0, 1),))


def called(minute):
    return Audit(app="shop", time=60 * minute, tools=(ToolUse("book", new_calls=1),))


@pytest.mark.parametrize(
    ("audits", "usd"),
    [
        ([unused(0), unused(1), called(2), called(3)], [0, 0, 2, 0]),
        ([called(0), unused(60), unused(61), called(62)], [0, 1, 0, 1]),
        ([unused(0), called(61)], [0, 0]),
        ([unused(0), unused(61), called(62)], [0, 0, 1]),
        ([unused(0, "blog"), called(1), unused(2, "blog")], [0, 0, 0]),
    ],
)
def test_a_call_excuses_its_tool_once_in_its_own_app_for_an_hour_each_way(audits, usd):
    excuses = BallastExcuses()
    assert [excuses.observe(audit)["tool_called"] for audit in audits] == usd


def after_a_new_clock(agent):
    for second in range(2):
        agent.system = [with_line(prose("system", 250), 1, f"Time: 2026-11-03T10:00:0{second}Z")]
        audit = agent.work().send(read=0)
    return audit


def test_an_accepted_miss_leaves_ballast_at_the_price_of_a_read():
    known = after_a_new_clock(Agent())
    assert BallastExcuses().observe(known)["accepted"] == 0

    accepted = [{"finding": culprit.finding, "reason": "known"} for culprit in known.cache.causes]
    audit = after_a_new_clock(Agent.configured(accepted=accepted))
    ballast = audit.ballast["unused_tools"]
    excuses = BallastExcuses()
    left = ballast.usd - excuses.observe(audit)["accepted"]
    assert left == pytest.approx(ballast.tokens * audit.trace.rates.read, rel=0.01)

    call = Audit(model=audit.model, time=audit.time, tools=tuple(ToolUse(it.name, new_calls=1) for it in audit.tools))
    assert excuses.observe(call)["tool_called"] == pytest.approx(left)
