"""The demo's traffic through the real proxy: the audit and the independent simulated cache must agree."""

from collections import defaultdict

from cachewatch.config import Config
from cachewatch.demo.agent import BROKEN_APP, FIXED_APP, LONG_APP, broken_run, fixed_run, long_run
from cachewatch.demo.provider import SimulatedProvider
from cachewatch.demo.traffic import send
from cachewatch.service.service import Service


async def audits_of(*runs):
    by_app = defaultdict(list)
    async with SimulatedProvider() as provider:
        config = Config(
            listen="127.0.0.1:0", admin_listen="127.0.0.1:0", upstream=provider.url, history={"enabled": False}
        )
        async with Service(config, lambda audit: by_app[audit.app].append(audit)) as service:
            for run in runs:
                await send(service.url, run)
    return by_app


async def test_the_clock_is_found_and_the_fixed_agent_only_has_ballast():
    by_app = await audits_of(broken_run(), fixed_run())
    broken, fixed = by_app[BROKEN_APP], by_app[FIXED_APP]
    culprits = {(c.cause, c.kind, c.path, c.line) for audit in broken for c in audit.cache.causes}
    assert culprits == {("system_changed", "timestamp", "system[0].text", 3)}
    assert any(audit.warning for audit in broken)

    assert {audit.cache.verdict for audit in fixed} == {"cold", "hit"}
    assert {audit.parent for audit in fixed} == {None, fixed[0].conversation}
    ballast = {(each.kind, each.server or each.tool) for each in fixed[-1].ballast_by_tool}
    assert {("unused_tools", "calendar"), ("markup", "fetch_page")} <= ballast
    assert ballast & {("duplicates", "read_file"), ("superseded", "read_file")}


async def test_the_long_run_nears_a_full_window_polls_and_compacts():
    audits = (await audits_of(long_run()))[LONG_APP]
    assert len({audit.conversation for audit in audits}) == 1
    assert {audit.window.state for audit in audits} == {"ok", "near"}
    assert [audit.window.event.kind for audit in audits if audit.window.event] == ["compacted"]
    assert any(audit.polling for audit in audits)
    assert any("stale_results" in audit.ballast for audit in audits)
    assert all(culprit.deliberate for audit in audits for culprit in audit.cache.causes)
