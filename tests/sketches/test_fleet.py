"""Replicas that take turns, with their sketches in PostgreSQL, judge as one process does."""

import itertools
import random
import time
from contextlib import ExitStack, closing

import pytest

from cachewatch import sql
from cachewatch.audit.auditor import Auditor
from cachewatch.config import Config, History
from cachewatch.history.reader import read_history
from cachewatch.postgres import link
from cachewatch.postgres.schemas import open_schema
from cachewatch.sketches import keeper, packing, tables
from cachewatch.sketches.fleet_key import key_at
from cachewatch.sketches.home import key_of
from cachewatch.sketches.schema import SCHEMA
from cachewatch.sketches.store import SketchStore
from cachewatch.whatif.shapes import rebuild
from tests.sketches.test_restarts import FAULTS, essence, run_with, set_line
from tests.support.agents import Agent, Item, diagnosis, prose
from tests.support.audits import stored
from tests.support.crowds import MarkedCache, billed, healthy_crowd
from tests.support.reports import report_from
from tests.support.servers import wait_until


class Fleet:
    """In the place of an auditor: each request goes to the next replica."""

    def __init__(self, address, resources):
        self._address, self._resources = address, resources
        self.stores, self.auditors, self.problems = [], [], []
        self._turns = itertools.count()

    def start(self, replicas, **history):
        config = Config(history={"url": self._address.url} | history)
        for _ in range(replicas):
            store = SketchStore(config, key_of(config, self._address), self._address, self.problems.append)
            self.stores.append(self._resources.enter_context(closing(store)))
            self.auditors.append(Auditor(config, store))
        return self

    def audit(self, exchange):
        auditor = self.auditors[next(self._turns) % len(self.auditors)]
        audit = auditor.audit(exchange)
        auditor.save()
        return audit


@pytest.fixture
def fleet(address, monkeypatch):
    # A busy test machine is no slow database.
    monkeypatch.setattr(link, "TIMEOUT_S", 30)
    monkeypatch.setattr(link, "MAX_LAG_S", 30)
    with ExitStack() as resources:
        yield Fleet(address, resources)


@pytest.fixture
def db(address):
    with closing(open_schema(address, SCHEMA, 30)) as db:
        yield db


@pytest.mark.parametrize(("fault", "api"), list(zip(FAULTS, itertools.cycle(["anthropic", "openai-chat", "gemini"]))))
def test_taking_turns_changes_no_verdict_place_or_dollar(fleet, fault, api):
    in_turns = run_with(fault, api, fleet.start(3))
    assert diagnosis(in_turns[4]) == [fault]
    assert list(map(essence, in_turns)) == list(map(essence, run_with(fault, api, Auditor())))


def test_a_crowd_with_forks_is_placed_as_by_one_process(fleet):
    def placed(auditor):
        audits = [auditor.audit(exchange) for exchange in exchanges]
        return [(it.conversation, it.parent, it.round, it.cache.verdict, it.cache.lost_tokens) for it in audits]

    exchanges, _ = billed(healthy_crowd(seed=3, conversations=5), MarkedCache())
    assert placed(fleet.start(3)) == placed(Auditor())


def test_a_retry_on_a_replica_that_is_one_round_behind_is_a_retry(fleet):
    def rounds(auditor):
        agent = Agent(auditor=auditor).warmed(rounds=1)
        agent.send()
        agent.work().send()
        return [(audit.round, diagnosis(audit)) for audit in agent.audits]

    assert rounds(fleet.start(2)) == rounds(Auditor())


def test_no_replica_works_out_the_facts_that_another_has_stored(fleet, monkeypatch):
    sealed, seal = [], packing.seal
    monkeypatch.setattr(packing, "seal", lambda block, facts: (sealed.append(block.digest), seal(block, facts)))
    Agent(auditor=fleet.start(3)).warmed(rounds=7)
    assert len(sealed) == len(set(sealed)) > 7


def warnings_of(agent, hour):
    """Of five rounds with a clock."""
    audits = []
    for minute in range(5):
        set_line(agent, f"It is 2026-10-01 {hour}:0{minute}:00.")
        audits.append(agent.work().send(read=0))
    return sum(audit.warning is not None for audit in audits)


def test_the_fleet_warns_once_and_again_only_after_a_recovery(fleet):
    fleet.start(3)
    # These begin side by side, so that none takes over another's streak.
    agents = [Agent(auditor=fleet, history=[Item("user", prose(task, 3))]).warmed(rounds=1) for task in range(3)]
    assert [warnings_of(agent, 10 + number) for number, agent in enumerate(agents)] == [1, 0, 0]
    for agent in agents:
        agent.work().send()
    assert [warnings_of(agent, 20 + number) for number, agent in enumerate(agents)] == [1, 0, 0]


def test_what_cannot_be_judged_while_the_database_is_away_is_counted(fleet, postgres, address, monkeypatch):
    monkeypatch.setattr(link, "RETRY_INTERVAL_S", 0.05)
    agent, name = Agent(auditor=fleet.start(2)).warmed(), address.url.rpartition("/")[2]
    postgres.run(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    postgres.run(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'")
    away = [agent.work().send() for _ in range(2)]
    postgres.run(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    wait_until(lambda: not any(store.is_away for store in fleet.stores))
    for auditor in fleet.auditors:
        auditor.save()
    back = agent.work().send()
    assert [(it.forgotten, diagnosis(it)) for it in (*away, back)] == [(True, "hit"), (True, "hit"), (False, "hit")]
    assert len({audit.conversation for audit in agent.audits}) == 1
    assert len(fleet.problems) == 2


def test_a_sketch_that_another_replica_holds_is_saved_later(fleet, db):
    [auditor] = fleet.start(1).auditors
    agent = Agent(auditor=fleet).warmed(rounds=1)
    with sql.writing(db):
        sql.claim(db, "sketches", [agent.audits[0].conversation])
        agent.work().send()
        assert auditor.has_unsaved
    auditor.save()
    assert not auditor.has_unsaved
    agent.auditor = fleet.start(1).auditors[1]
    assert agent.work().send().round == 4


def test_a_key_that_is_set_never_reaches_the_database_and_a_different_one_is_reported(fleet, db, monkeypatch):
    monkeypatch.setattr(keeper, "INTERVAL_S", 0.05)
    Agent(auditor=fleet.start(2, digest_key="ab" * 32)).warmed()
    assert (tables.count(db, "made_key"), tables.count(db), fleet.problems) == (0, 1, [])
    fleet.start(1)
    wait_until(lambda: fleet.problems)
    assert "different digest key" in fleet.problems[0]


def test_the_key_that_is_made_is_made_once(address):
    assert key_at(address) == key_at(address)


def test_sketches_are_kept_within_their_size_and_age(fleet, db, monkeypatch):
    monkeypatch.setattr(keeper.Keeper, "_run", lambda _: None)  # It would take the turn from the test.
    first = Agent(auditor=fleet.start(1)).warmed()
    for number in range(40):
        first.fork(history=[Item("user", prose(number, 100))]).send(read="head")

    def prune(now, **history):
        while keeper.prune_a_step(db, History(**history), now):
            pass
        return tables.count(db)

    used_bytes = sql.used_bytes(db)
    assert 10 < prune(time.time(), max_bytes=used_bytes) < 25
    assert sql.used_bytes(db) <= used_bytes / 2
    first.auditor = fleet.start(1).auditors[1]
    assert first.work().send().forgotten
    assert prune(time.time() + 2 * 86_400, max_age_days=1) == 0
    assert [tables.count(db, table) for table in ("keys", "sizes", "stubs")] == [0, 0, 0]


@pytest.mark.parametrize("seed", range(4))
def test_replicas_that_are_behind_say_so_and_their_rounds_can_all_be_replayed(fleet, address, seed):
    auditors, chance, agent = fleet.start(2).auditors, random.Random(seed), Agent()
    for number in range(14):
        agent.auditor = auditors[number % 2]
        set_line(agent, f"It is 2026-10-01 10:{number:02}:00.")
        agent.work().send(read=0)
        if number == 0 or chance.random() < 0.5:
            agent.auditor.save()
    rounds = [audit.round for audit in agent.audits]
    assert len(set(rounds)) < len(rounds)
    assert sum(audit.forgotten for audit in agent.audits) >= len(rounds) - len(set(rounds))
    stored(address, agent.audits[1::2] + agent.audits[::2])
    assert report_from(address).what_if.report.rounds == 14
    with read_history(address) as reader:
        rebuilt = {audit.id: len(pieces) for audit, pieces in rebuild(reader.rounds(agent.audits[0].conversation, 99))}
    assert [rebuilt[audit.id] for audit in agent.audits] == [8 + 3 * number for number in range(14)]


def test_a_request_that_is_early_waits_for_the_sketch_of_the_round_before(fleet):
    [first], asked = fleet.start(1).auditors, []

    def pauses(_exchange, _save):
        asked.append(True)
        yield
        first.save()
        yield

    agent = Agent(auditor=first).warmed(rounds=1)
    agent.auditor = Auditor(Config(), fleet.start(1).stores[1], pauses)
    assert [(audit.round, audit.forgotten) for audit in (agent.work().send(), agent.work().send())] == [
        (3, False),
        (4, False),
    ]
    assert asked == [True]


def test_a_replica_gives_its_key_to_a_database_that_was_made_anew(fleet, db, address, monkeypatch):
    monkeypatch.setattr(keeper, "INTERVAL_S", 0.05)
    [store] = fleet.start(1).stores
    db.execute("DELETE FROM made_key")
    wait_until(lambda: tables.count(db, "made_key"))
    assert key_at(address) == store.key


def test_a_reply_in_which_the_provider_ran_tools_is_no_missed_round(fleet):
    search = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "x"}}
    found = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}
    reply = {"role": "assistant", "content": [search, found, {"type": "text", "text": "Found it."}]}
    agent = Agent(
        auditor=fleet.start(2), marks=("system",), fields={"messages": [{"role": "user", "content": "Look."}]}
    )
    agent.send(read=0)
    agent.fields["messages"] += [reply, {"role": "user", "content": "Go on."}]
    audit = agent.send(read="head")
    assert (audit.round, audit.forgotten) == (2, False)
