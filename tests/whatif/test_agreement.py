"""A finding, its fix and the what-if table tell one story, and an independent cache bears it out."""

from dataclasses import replace

import pytest
from msgspec import structs

from cachewatch.diagnosis.choices import NOTHING_PAYS, ONLY_TOGETHER
from tests.support.agents import START, prose, with_line
from tests.support.audits import summary_of
from tests.support.crowds import MarkedCache, billed, healthy_crowd
from tests.support.reports import audited, report_of, savings

LONG_MARKER = (("type", "ephemeral"), ("ttl", "1h"))
CLAUDE_CODE = {"user-agent": "claude-cli/2.1.358 (external, cli)"}


def crowd(conversations, rounds):
    """They take turns, with a request every ten seconds."""
    plan = healthy_crowd(4, conversations, forks=False, rounds=(rounds, rounds))
    once = {(request.family, request.round): request for request in plan}
    return [replace(request, time=START + 10 * number) for number, request in enumerate(once.values())]


def with_pauses(plan, after_rounds, pause_s):
    return [replace(it, time=it.time + pause_s * sum(it.round > number for number in after_rounds)) for it in plan]


def audits_of(plan, cache=MarkedCache, headers=()):
    return audited([structs.replace(it, request_headers=dict(headers)) for it in billed(plan, cache())[0]])


def saved_usd(plan, fixed, cache=MarkedCache, fixed_cache=MarkedCache):
    return billed(plan, cache())[1] - billed(fixed, fixed_cache())[1]


@pytest.mark.parametrize("conversations", [1, 4])
@pytest.mark.parametrize(("after_rounds", "pays"), [((1,), False), ((3, 6, 9), True)])
def test_the_finding_and_the_what_if_agree_on_the_longer_lifetime(conversations, after_rounds, pays):
    plan = with_pauses(crowd(conversations, 12), after_rounds, 900)
    real_usd = saved_usd(plan, [replace(it, marker=LONG_MARKER) for it in plan])
    audits = audits_of(plan)
    report = report_of(audits)
    [finding] = report.summary.findings
    assert (real_usd > 0) == pays
    assert finding.longer_lifetime_usd == pytest.approx(real_usd, rel=0.05)
    assert savings(report)["longer_lifetime"] == pytest.approx(real_usd, rel=0.05)
    assert ('"1h"' in finding.fix) == pays
    [without_a_replay] = summary_of(*audits).findings
    assert ('"1h"' in without_a_replay.fix) == pays


def test_a_pause_that_nothing_bridges_at_a_profit_gets_no_fix():
    report = report_of(audits_of(with_pauses(crowd(1, 12), (1,), 3500)))
    [finding] = report.summary.findings
    assert max(savings(report)["longer_lifetime"], savings(report)["keep_warm"]) < 0
    assert finding.fix == NOTHING_PAYS


def test_pings_are_not_offered_to_the_user_of_a_program():
    plan = with_pauses(crowd(1, 12), (1,), 400)
    of_code, of_program = report_of(audits_of(plan)), report_of(audits_of(plan, headers=CLAUDE_CODE))
    assert [finding.remedy for finding in of_code.summary.findings] == ["keep_warm"]
    assert [finding.fix for finding in of_program.summary.findings] == [NOTHING_PAYS]
    assert "keep_warm" not in savings(of_program)


def test_a_fix_that_pays_only_with_another_says_so():
    fixed = crowd(1, 8)
    clock = "Time: 2020-01-02 10:0{}:00"
    plan = [replace(it, marks=(), system=(with_line(it.system[0], 1, clock.format(it.round)),)) for it in fixed]
    findings = report_of(audits_of(plan)).summary.findings
    assert {finding.cause for finding in findings} == {"system_changed", "no_breakpoint"}
    for finding in findings:
        assert finding.fix.endswith(ONLY_TOGETHER)
        assert finding.remedy_saved_usd == pytest.approx(saved_usd(plan, fixed), rel=0.05)


class ParallelCalls(MarkedCache):
    """Bedrock looks back 20 blocks, and counts each call and each result as one."""

    model = "global.anthropic.claude-sonnet-4-5-20250929-v1:0"
    url = f"https://bedrock-runtime.us-east-1.amazonaws.com/model/{model}/invoke"
    calls = 15
    marks_previous_end = False

    def body(self, request):
        body = super().body(replace(request, turns=(), marks=("system",)))
        messages = body["messages"]
        for turn in request.turns:
            ids = [f"{turn.call_id}_{number}" for number in range(self.calls)]
            calls = [{"type": "tool_use", "id": it, "name": min(request.tools), "input": {"id": it}} for it in ids]
            results = [{"type": "tool_result", "tool_use_id": it, "content": prose(it, 15)} for it in ids]
            messages += [{"role": "assistant", "content": calls}, {"role": "user", "content": results}]
        for message in messages[-3::2] if self.marks_previous_end else messages[-1:]:
            message["content"][-1]["cache_control"] = dict(request.marker)
        return body | {"model": self.model, "anthropic_version": "bedrock-2023-05-31"}


class ParallelCallsFixed(ParallelCalls):
    marks_previous_end = True


class FewParallelCalls(ParallelCalls):
    calls = 5


def test_the_what_if_agrees_with_the_finding_on_bedrocks_parallel_calls():
    plan = crowd(1, 6)
    report = report_of(audits_of(plan, ParallelCalls))
    [finding], what_if = report.summary.findings, report.what_if.report
    real_usd = saved_usd(plan, plan, ParallelCalls, ParallelCallsFixed)
    assert "the block that ended the previous request" in finding.fix
    assert what_if.baseline_usd == pytest.approx(what_if.billed_usd, rel=0.02)
    assert finding.cost.usd == pytest.approx(real_usd, rel=0.05)
    assert finding.remedy_saved_usd == pytest.approx(real_usd, rel=0.05)


@pytest.mark.parametrize("cache", [ParallelCallsFixed, FewParallelCalls])
def test_parallel_calls_within_reach_are_no_finding(cache):
    assert report_of(audits_of(crowd(1, 6), cache)).summary.findings == []


@pytest.mark.parametrize("marks", [(), ("system",), ("last",)])
@pytest.mark.parametrize("varies", ["ahead", "behind"])
def test_a_block_that_must_be_split_is_named_at_once(marks, varies):
    """The fixed traffic has no finding, so no second round of advice is needed."""
    plan, fixed = [], []
    for request in crowd(6, 1):
        policy, about = request.system[0], f"The user likes {prose(request.family, 20)}"
        joined = f"{about}\n{policy}" if varies == "ahead" else f"{policy}\n{about}"
        plan.append(replace(request, system=(joined,), marks=marks))
        fixed.append(replace(request, system=(policy, about), marks=("system",)))
    findings = report_of(audits_of(plan)).summary.findings
    assert "Split the block" in findings[0].fix
    assert findings[0].remedy_saved_usd == pytest.approx(saved_usd(plan, fixed), rel=0.1)
    assert report_of(audits_of(fixed)).summary.findings == []


def test_requests_that_share_nothing_do_not_cancel_the_saving_of_markers():
    chat = crowd(1, 4)
    unique = [replace(it, tools=(), system=(prose(it.task, 400),), marks=()) for it in crowd(12, 1)]
    unique = [replace(it, time=it.time + 100) for it in unique]
    plan = [replace(it, marks=()) for it in chat] + unique
    [finding] = report_of(audits_of(plan)).summary.findings
    assert finding.remedy_saved_usd == pytest.approx(saved_usd(plan, chat + unique), rel=0.05)
    assert savings(report_of(audits_of(unique)))["breakpoints"] == 0


class SharedDocument(MarkedCache):
    """Every request opens with the same document, in a block ahead of its question."""

    def body(self, request):
        body = super().body(replace(request, marks=()))
        document = {"type": "text", "text": prose("document", 600)}
        if "document" in request.marks:
            document["cache_control"] = dict(request.marker)
        body["messages"][0]["content"].insert(0, document)
        return body


@pytest.mark.parametrize(("cache", "shared_end"), [(MarkedCache, "system"), (SharedDocument, "document")])
def test_the_first_of_the_requests_that_share_a_prefix_pays_for_its_write(cache, shared_end):
    plan = [replace(it, marks=()) for it in crowd(2, 1)]
    fixed = [replace(it, marks=(shared_end,)) for it in plan]
    [finding] = report_of(audits_of(plan, cache)).summary.findings
    assert finding.remedy_saved_usd == pytest.approx(saved_usd(plan, fixed, cache, cache), rel=0.05)


def test_an_app_that_never_pauses_does_not_cancel_the_longer_lifetime_of_one_that_does():
    pausing = billed(with_pauses(crowd(1, 6), (3, 4, 5), 900), MarkedCache())[0]
    busy = [structs.replace(it, app="busy") for it in billed(crowd(6, 12), MarkedCache())[0]]
    report = report_of(audited(sorted(pausing + busy, key=lambda exchange: exchange.time)))
    [finding] = report.summary.findings
    assert savings(report)["longer_lifetime"] < 0 < finding.longer_lifetime_usd
    assert '"1h"' in finding.fix
    assert finding.remedy_saved_usd == pytest.approx(finding.longer_lifetime_usd, rel=0.01)
