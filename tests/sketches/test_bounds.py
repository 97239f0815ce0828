"""What is remembered stays within its bounds, and whatever is forgotten is counted."""

import sqlite3
import time
from contextlib import closing

import pytest

from cachewatch.audit.auditor import Auditor
from cachewatch.config import Config
from cachewatch.conversations import comparison
from cachewatch.outputs.metrics import Metrics
from cachewatch.sketches.database import FILE_NAME
from tests.support.agents import Agent, Item, crowd_out, diagnosis, prose, with_line
from tests.support.reports import report_of
from tests.support.restarts import Restarts
from tests.support.scrape import Scrape
from tests.support.telemetry import MODEL, calls_in, chat, span


def take_turns(auditor, conversations):
    agents = [Agent(auditor=auditor, history=[Item("user", f"Task {n}.")]) for n in range(conversations)]
    for turn in range(3):
        for number, agent in enumerate(agents):
            agent.system = [with_line(agent.system[0], 1, f"Now: 2026-11-03T10:0{turn}:{number:02}Z")]
            agent.work().send(read=0)
    return [audit for agent in agents for audit in agent.audits]


def test_conversations_that_memory_has_no_room_for_lose_nothing(tmp_path):
    auditor = Restarts(tmp_path, limits={"memory_bytes": 200_000}).start()
    cramped, roomy = take_turns(auditor, 30), take_turns(Auditor(), 30)
    assert auditor.memory_bytes <= 200_000
    assert auditor.conversations == 30
    assert [audit.round for audit in cramped] == [1, 2, 3] * 30
    assert [audit.cache.lost_usd for audit in cramped] == [audit.cache.lost_usd for audit in roomy]


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_forgotten_conversation_is_counted_and_raises_no_alarm(tmp_path, on_disk):
    settings = {"limits": {"memory_bytes": 600_000}, "history": {"max_bytes": 2**20}}
    agent = Agent(auditor=Restarts(tmp_path, **settings).start() if on_disk else Auditor(Config(**settings))).warmed()
    crowd_out(agent, 100)
    assert agent.auditor.memory_bytes <= 600_000
    assert 1 < agent.auditor.conversations < 100
    returned, followed = agent.work().send(), agent.work().send()
    assert [(audit.round, audit.forgotten, diagnosis(audit)) for audit in (returned, followed)] == [
        (5, True, "hit"),
        (6, False, "hit"),
    ]
    assert {audit.conversation for audit in agent.audits} == {returned.conversation}
    assert sum(use.new_calls for audit in agent.audits for use in audit.tools) == 5
    assert any("1 request could not be judged" in note for note in report_of(agent.audits).summary.notes)
    metrics = Metrics(Config())
    for audit in agent.audits:
        metrics.observe(audit)
    assert Scrape(metrics.render()[0].decode()).total("forgotten_rounds_total") == 1


@pytest.mark.parametrize("names", [{}, {"gen_ai.conversation.id": "walk"}])
def test_a_forgotten_conversation_that_has_only_usage_is_counted_too(names):
    auditor = Auditor(Config(limits={"memory_bytes": 600_000}))
    calls = calls_in(*(span(number, chat(number, cached=True) | names) for number in range(3)))
    first = auditor.audit_call(calls[0])
    crowd_out(Agent(auditor=auditor), 100)
    later = [auditor.audit_call(call) for call in calls[1:]]
    assert [(audit.conversation, audit.round, audit.forgotten) for audit in later] == [
        (first.conversation, 2, True),
        (first.conversation, 3, False),
    ]


def test_a_side_call_of_the_session_does_not_take_the_place_of_a_forgotten_conversation():
    auditor, session = Auditor(Config(limits={"memory_bytes": 600_000})), {"gen_ai.conversation.id": "walk"}
    models = [MODEL, "claude-haiku-4-5", MODEL]
    calls = calls_in(*(span(number, chat(number, model=model) | session) for number, model in enumerate(models)))
    auditor.audit_call(calls[0])
    crowd_out(Agent(auditor=auditor), 100)
    assert [auditor.audit_call(call).forgotten for call in calls[1:]] == [False, True]


def test_the_file_stays_within_half_of_the_size_of_the_history(tmp_path):
    restarts = Restarts(tmp_path, history={"max_bytes": 2**20})
    crowd_out(Agent(auditor=restarts.start()), 100)
    assert 1 < restarts.start().conversations < 100
    restarts.stop()
    assert (tmp_path / FILE_NAME).stat().st_size <= 2**19


def test_everything_expires(tmp_path, monkeypatch):
    restarts = Restarts(tmp_path, history={"max_age_days": 2})
    Agent(auditor=restarts.start()).warmed()
    restarts.stop()
    now = time.time()
    for days, is_kept in ((1, True), (40, True), (3, False)):
        monkeypatch.setattr(time, "time", lambda days=days: now + days * 86_400)
        assert restarts.start().conversations == is_kept
        restarts.stop()
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db:
        tables = ("conversations", "keys", "sizes", "stubs", "servers")
        assert [db.execute(f"SELECT count(*) FROM {table}").fetchone() for table in tables] == [(0,)] * 5


def test_a_new_conversation_is_not_diffed_against_every_look_alike(monkeypatch):
    diffs, diff = [], comparison.compare_texts
    monkeypatch.setattr(comparison, "compare_texts", lambda was, now: diffs.append(now) or diff(was, now))
    auditor, counts = Auditor(), []
    for number in range(12):
        agent = Agent(auditor=auditor, history=[Item("user", f"Check input {number}.")])
        for step in range(10):
            agent.work(output=prose(f"{number} {step}", 50), seed=f"step {step}")
        diffs.clear()
        assert agent.send(read="head" if number else 0).round == 1
        counts.append(len(diffs))
    assert max(counts[3:]) <= counts[2]


def test_the_least_memory_changes_no_result(tmp_path):
    def edit_midway(auditor):
        agent = Agent(auditor=auditor).warmed(3)
        read_before = agent.sent
        for _ in range(8):
            agent.work().send()
        agent.history[12].text = with_line(agent.history[12].text, 1, "Updated.")
        agent.work().send(read=read_before)
        agent.work().send(read=0, after_s=900)
        return [(diagnosis(audit), audit.cache.expected_tokens, audit.cache.lost_usd) for audit in agent.audits]

    assert edit_midway(Restarts(tmp_path, limits={"memory_bytes": 10_000}).start()) == edit_midway(Auditor())


def test_a_sketch_does_not_grow_with_the_look_alikes_before_it(tmp_path):
    restarts = Restarts(tmp_path)
    crowd_out(Agent(auditor=restarts.start()), 60)
    restarts.stop()
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db:
        sizes = [size for (size,) in db.execute("SELECT length(sketch) FROM conversations ORDER BY last_seen")]
    assert sizes[-1] == pytest.approx(sizes[2], rel=0.02)
