"""A new process carries on where the last one stopped, with none of its text."""

import lzma
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from cachewatch.audit.auditor import Auditor
from cachewatch.sketches.database import FILE_NAME
from cachewatch.tokens import encoder
from tests.support.agents import APIS, Agent, Item, diagnosis, prose, tool, with_line
from tests.support.restarts import AlwaysRestarting, Restarts


def set_line(agent, text):
    agent.system[0] = with_line(agent.system[0], 7, text)


def shorten_result(agent):
    agent.history[3].text = agent.history[3].text[:200]


FAULTS = {
    ("system_changed", "timestamp"): lambda agent: set_line(agent, "It is 2026-10-01 10:22:31 and request 4 of 9."),
    ("system_changed", "counter"): lambda agent: set_line(agent, "It is 2026-10-01 10:07:00 and request 5 of 9."),
    ("system_changed", "edited"): lambda agent: set_line(agent, "Answer in French from now on."),
    ("tools_changed", "reordered"): lambda agent: agent.tools.reverse(),
    ("tools_changed", "added"): lambda agent: agent.tools.insert(0, tool("deploy")),
    ("history_changed", "truncated"): shorten_result,
}


def run_with(fault, api, auditor):
    agent = Agent(api, auditor=auditor)
    set_line(agent, "It is 2026-10-01 10:07:00 and request 4 of 9.")
    agent.warmed()
    FAULTS[fault](agent)
    agent.work().send(read="head" if fault[0] == "history_changed" else 0)
    agent.work().send()
    return agent.audits


def essence(audit):
    """All but what needs the earlier text."""
    causes = tuple(replace(it, before=None, after=None, column=None, changed_lines=()) for it in audit.cache.causes)
    return replace(audit, trace=None, cache=replace(audit.cache, causes=causes))


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_restart_before_each_request_changes_no_verdict_place_or_dollar(api, fault, tmp_path):
    restarted = run_with(fault, api, AlwaysRestarting(tmp_path))
    assert diagnosis(restarted[4]) == [fault]
    assert list(map(essence, restarted)) == list(map(essence, run_with(fault, api, Auditor())))


def test_a_clock_keeps_its_line_and_column_and_loses_only_the_earlier_excerpt(tmp_path):
    [culprit] = run_with(("system_changed", "timestamp"), "anthropic", AlwaysRestarting(tmp_path))[4].cache.causes
    assert (culprit.path, culprit.line, culprit.column, culprit.before) == ("system[0].text", 7, 7, None)
    assert "10:22:31" in culprit.after


@pytest.mark.parametrize(
    ("model", "after_s", "cause"), [("", 900, "expired"), ("claude-opus-4-1", 10, "model_changed")]
)
def test_resuming_after_a_pause_or_on_another_model_is_priced(tmp_path, model, after_s, cause):
    agent = Agent(auditor=AlwaysRestarting(tmp_path)).warmed()
    agent.model, resent = model, agent.sent
    audit = agent.work().send(read=0, after_s=after_s)
    assert (audit.round, diagnosis(audit)) == (5, [(cause, None)])
    assert audit.cache.lost_tokens == pytest.approx(resent, rel=0.02)


def test_a_streak_of_zero_reads_goes_on_and_warns_once(tmp_path):
    agent = Agent(auditor=AlwaysRestarting(tmp_path))
    for second in range(7):
        set_line(agent, f"It is 2026-10-01 10:00:0{second}.")
        agent.work().send(read=0)
    assert [audit.round for audit in agent.audits if audit.warning] == [3]


def test_a_learnt_block_size_is_kept(tmp_path):
    restarts = Restarts(tmp_path)
    agent = Agent("openai-chat", "homemade", restarts.start(), host="llm.test", system=[prose("system", 500)])
    for _ in range(12):
        agent.work().send(read=agent.sent // 4096 * 4096)
    agent.auditor = restarts.start()
    assert {diagnosis(agent.work().send(read=agent.sent // 4096 * 4096)) for _ in range(4)} == {"hit"}


def test_each_tool_call_is_counted_once(tmp_path):
    agent = Agent(auditor=AlwaysRestarting(tmp_path)).warmed(6)
    assert sum(use.new_calls for audit in agent.audits for use in audit.tools) == 6


def test_no_text_is_tokenized_twice(tmp_path, monkeypatch):
    texts, encode = Counter(), encoder.encoding().encode_ordinary
    monkeypatch.setattr(encoder.encoding(), "encode_ordinary", lambda text: texts.update([text]) or encode(text))
    page = "<div><p>Opening hours</p></div>" * 50
    first = Agent(auditor=AlwaysRestarting(tmp_path)).work(output=page).warmed()
    stranger = first.fork(tools=[tool("other")], system=[prose("other", 200)], history=[Item("user", "Hello.")])
    stranger.work(output=page).send(read=0)
    assert page in texts
    assert set(texts.values()) == {1}


def released_agent(auditor):
    """`version-1.sql.xz` holds what was stored of the first four requests of this agent, under a key of zeros."""
    agent = Agent(auditor=auditor)
    set_line(agent, "It is 2026-10-01 10:00:00.")
    return agent.warmed()


def test_sketches_of_format_1_still_open(tmp_path):
    (tmp_path / "digest.key").write_text("0" * 64)
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db:
        db.executescript(lzma.decompress(Path(__file__).with_name("version-1.sql.xz").read_bytes()).decode())
    agent = released_agent(Auditor())
    agent.auditor = Restarts(tmp_path, history={"max_age_days": 36_500}).start()
    set_line(agent, "It is 2026-10-01 10:09:00.")
    audit = agent.work().send(read=0)
    assert (audit.round, diagnosis(audit), audit.cache.causes[0].line) == (5, [("system_changed", "timestamp")], 7)
