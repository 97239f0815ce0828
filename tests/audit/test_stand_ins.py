"""Calls whose prompts were not recorded."""

from dataclasses import replace

import pytest

from cachewatch.apis.call import Stretch
from cachewatch.apis.identity import Identity
from cachewatch.apis.prompt import Hint
from cachewatch.audit.auditor import Auditor
from cachewatch.config import Config, WhatIf
from cachewatch.history.reader import Selection, read_history
from cachewatch.records import ProviderDiagnosis
from cachewatch.reports.report import build_report
from cachewatch.sketches.key import key_in
from cachewatch.sketches.store import SketchStore
from tests.support.audits import stored
from tests.support.usage_calls import HAIKU, MAIN, SONNET, audited, call


def outcome(audit):
    return audit.cache.verdict, [it.cause for it in audit.cache.causes], audit.cache.lost_tokens


@pytest.mark.parametrize("identity", [MAIN, Identity(session="s"), Identity(thread="t")])
def test_a_healthy_thread_is_one_conversation_of_hits(identity):
    sizes = [(0, 9000, 0), (10, 9500, 9000), (20, 12_000, 9500)]
    audits = audited(*(call(*each, identity=identity) for each in sizes))
    assert [(audit.round, audit.cache.verdict) for audit in audits] == [(1, "cold"), (2, "hit"), (3, "hit")]
    assert [audit.input_tokens for audit in audits] == [9000, 9500, 12_000]


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        (call(400, 9500, 0), ("miss", ["expired"], 9000)),
        (call(10, 9500, 0, HAIKU), ("miss", ["model_changed"], 9000)),
        (call(10, 9500, 2000), ("miss", ["unexplained"], 7000)),
        (call(10, 9500, 0, settings={"output_config.effort": "low"}), ("miss", ["parameter_changed"], 9000)),
        (call(10, 9500, 0, diagnosis=ProviderDiagnosis("system_changed")), ("miss", ["system_changed"], 9000)),
        (call(10, 9500, 0, hints=(Hint("tools_changed", "added", "Loaded."),)), ("miss", ["tools_changed"], 9000)),
        (call(10, 9500, 9000, hints=(Hint("tools_changed", "added", "Loaded."),)), ("hit", [], 0)),
        (call(400, 9500, 9000), ("hit", [], 0)),
    ],
)
def test_usage_decides_and_only_what_is_known_explains(second, expected):
    assert outcome(audited(call(0, 9000, 0), second)[1]) == expected


def test_a_write_shows_the_longer_lifetime():
    assert outcome(audited(call(0, 9000, 0, long=9000), call(400, 9500, 0))[1]) == ("miss", ["unexplained"], 9000)


def test_a_much_smaller_prompt_is_a_compaction_and_no_loss():
    _, compacted, after = audited(call(0, 90_000, 0), call(10, 12_000, 8000), call(20, 12_500, 12_000))
    assert (compacted.window.event.kind, compacted.window.event.tokens_freed) == ("compacted", 78_000)
    assert (outcome(compacted), outcome(after), after.round) == (("hit", [], 0), ("hit", [], 0), 3)


def test_a_small_call_to_another_model_in_a_session_is_a_conversation_of_its_own():
    session = Identity(session="s")
    calls = call(0, 30_000, 0), call(5, 5000, 0, HAIKU), call(10, 31_000, 30_000)
    first, title, second = audited(*(replace(each, identity=session) for each in calls))
    assert (title.round, title.run, title.cache.verdict) == (1, first.run, "cold")
    assert (second.conversation, outcome(second)) == (first.conversation, ("hit", [], 0))


@pytest.mark.parametrize(
    ("calls", "rounds"),
    [
        ([call(0, 5000, 0, HAIKU), call(10, 6000, 0)], [1, 1]),
        ([call(0, 5000, 0), call(10, 30_000, 0), call(20, 31_000, 30_000), call(30, 5500, 5000)], [1, 1, 2, 2]),
        ([call(0, 20_000, 0), call(10, 19_000, 0), call(20, 21_000, 19_000), call(30, 22_000, 20_000)], [1, 1, 2, 2]),
        ([call(number / 100, 20_000 + number, 0, duration_s=10) for number in range(3)], [1, 1, 1]),
    ],
    ids=["a router", "a planner and a worker", "two agents", "parallel calls"],
)
def test_agents_that_share_a_session_are_not_taken_for_one(calls, rounds):
    audits = audited(*(replace(each, identity=Identity(session="s")) for each in calls))
    assert [(audit.round, audit.cache.lost_tokens) for audit in audits] == [(number, 0) for number in rounds]


@pytest.mark.parametrize("model", [SONNET, HAIKU])
def test_side_calls_do_not_push_the_main_loop_out_of_its_session(model):
    calls = call(0, 50_000, 0), *(call(10 + n, 5000 - n, 0, model) for n in range(5)), call(400, 52_000, 0)
    audits = audited(*(replace(each, identity=Identity(session="s")) for each in calls))
    assert outcome(audits[-1]) == ("miss", ["expired"], 50_000)


def test_a_loop_that_only_its_session_names_still_shows_its_miss():
    calls = call(0, 9000, 0, duration_s=5), call(5, 9500, 0)
    audits = audited(*(replace(each, identity=Identity(session="s")) for each in calls))
    assert outcome(audits[1]) == ("miss", ["unexplained"], 9000)


def test_a_subagent_belongs_to_the_run_and_a_fork_should_read_its_parent():
    helper = call(5, 7000, 0, identity=Identity("s", "helper", "s"))
    fork = call(9, 9400, 0, identity=Identity("f", "f", "s"), forks=True)
    main, helper, fork = audited(call(0, 9000, 0), helper, fork)
    assert (helper.parent, helper.run, helper.cache.verdict) == (main.conversation, main.run, "cold")
    assert (fork.parent, outcome(fork)) == (main.conversation, ("miss", ["unexplained"], 9000))


def test_a_call_without_a_name_has_only_its_spend():
    audit = Auditor().audit_call(call(0, 9000, 0, identity=Identity()))
    assert audit.is_usage_only
    assert audit.cost_usd


def test_stretches_share_the_growth_and_a_repeat_is_ballast():
    def reads(call_id):
        asked = Stretch("assistant", 40, "call", "assistant", "Read", call_id, content=7)
        return asked, Stretch("tool_results", 7960, "result", "user", "", call_id, content=8)

    *_, last = audited(
        call(0, 9000, 0), call(9, 11_000, 9000, added=reads(1)), call(20, 13_000, 11_000, added=reads(2))
    )
    assert last.sections["tool_results"].total == pytest.approx(3980, abs=5)
    assert [(tool.name, len(tool.new_outputs)) for tool in last.tools] == [("Read", 1)]
    assert last.ballast["duplicates"].tokens == pytest.approx(1990, abs=5)


def test_another_process_carries_the_thread_on(tmp_path):
    for each in (call(0, 9000, 0), call(400, 9500, 0)):
        store = SketchStore(Config(), key_in(tmp_path), tmp_path)
        auditor = Auditor(Config(), store)
        audit = auditor.audit_call(each)
        auditor.save()
        store.close()
    assert (audit.round, outcome(audit)) == (2, ("miss", ["expired"], 9000))


def test_what_if_prices_a_longer_lifetime_as_the_provider_would(tmp_path):
    as_sent = audited(call(0, 50_000, 0), call(900, 51_000, 0), call(1800, 52_000, 0))
    longer = audited(
        call(0, 50_000, 0, long=50_000), call(900, 51_000, 50_000, long=1000), call(1800, 52_000, 51_000, long=1000)
    )
    with read_history(stored(tmp_path, as_sent)) as reader:
        report = build_report(reader, Selection(), reader.tally(Selection()), "", WhatIf())
    saved = {remedy.name: remedy.saved_usd for remedy in report.what_if.report.remedies}
    assert saved["longer_lifetime"] == pytest.approx(sum(a.cost_usd for a in as_sent) - sum(a.cost_usd for a in longer))
