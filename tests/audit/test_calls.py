from dataclasses import replace

import pytest

from cachewatch.apis.call import Call
from cachewatch.apis.reply import Reply, Usage
from cachewatch.audit.auditor import Auditor
from cachewatch.config import WhatIf
from cachewatch.history.reader import Selection, read_history
from cachewatch.whatif.remedies import compare
from tests.support.agents import Agent, diagnosis, with_line
from tests.support.audits import stored


@pytest.fixture
def told_twice():
    """(the relay's audit, the same call as telemetry tells of it), for a loop with a clock."""
    agent, pairs = Agent(), []
    for number in range(3):
        agent.system[0] = with_line(agent.system[0], 3, f"Built on 2020-01-01T10:0{number}:00Z")
        exchange = agent.exchange(read=0, reply={"id": f"msg_{number}"})
        audit = agent.auditor.audit(exchange)
        usage = Usage(audit.usage.input_total, 0, audit.usage.cache_write, 40, reports_cache=True)
        known = {"api": "anthropic", "host": "api.anthropic.com", "model": audit.model, "time": exchange.time}
        reply = Reply(usage, id=f"msg_{number}")
        pairs.append((audit, Call(via="telemetry", reply=reply, request=exchange.request_body, **known)))
        agent.work()
    return pairs


def test_a_call_gets_the_verdict_and_the_price_that_the_relay_gives(told_twice):
    auditor = Auditor()
    for relayed, call in told_twice:
        audit = auditor.audit_call(call)
        assert (diagnosis(audit), audit.cost_usd, audit.round) == (diagnosis(relayed), relayed.cost_usd, relayed.round)


def test_a_prompt_that_cannot_be_read_still_has_its_spend(told_twice):
    relayed, call = told_twice[0]
    audit = Auditor().audit_call(replace(call, request=b"{"))
    assert (audit.result, audit.cost_usd) == ("unparsed", relayed.cost_usd)


def test_the_history_counts_a_call_once(told_twice, tmp_path):
    auditor = Auditor()
    told = [auditor.audit_call(call) for _, call in told_twice]
    for audits in ([told_twice[0][0]], told + told[-1:], told):
        path = stored(tmp_path, audits)
    with read_history(path) as reader:
        assert [audit.via for audit in reader.latest_requests(Selection(), 10)] == ["telemetry", "telemetry", "relay"]


def test_markers_that_were_not_recorded_are_nothing_to_drop(told_twice):
    def remedies(unrecorded):
        audit = Auditor().audit_call(replace(told_twice[0][1], unrecorded=frozenset(unrecorded)))
        return [remedy.name for remedy in compare([audit], WhatIf()).remedies]

    assert "drop_unread_markers" in remedies([])
    assert "drop_unread_markers" not in remedies(["markers"])
