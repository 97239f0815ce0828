"""Several writers on one PostgreSQL history: none waits for another, and every audit counts once."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from cachewatch import sql
from cachewatch.config import Config, History
from cachewatch.databases import HistoryError
from cachewatch.history import database, retention, store, writer
from cachewatch.history.listing import Search
from cachewatch.history.reader import Selection, read_history
from cachewatch.history.totals import DAY, HOUR
from cachewatch.history.writer import HistoryWriter
from cachewatch.postgres.connection import Connection
from tests.support.audits import MIDNIGHT, audit, loop, miss, stored, tally_of

FINDING = "system_changed/timestamp"
TAGGED = {"tags": {"release": "a"}}


@pytest.fixture
def connect(address):
    """A statement that waits for a lock fails at once."""
    with ExitStack() as connections:

        def connect():
            db = connections.enter_context(closing(database.open_for_writing(address)))
            db.configure(lock_timeout="1ms")
            return db

        yield connect


def counts(address):
    """Of audits: in the totals, under their tag, in their conversations, as rows and in their finding."""
    with read_history(address) as reader:
        tally, everything = reader.tally(Selection()), Selection()
        [life] = reader.watched_findings("default")
        return {
            "totals": tally.audited,
            "tagged": reader.tally(Selection(app="default", tags=(("release", "a"),))).audited,
            "conversations": sum(it.tally.audited for it in reader.latest_conversations(everything, 999)),
            "rows": len(reader.latest_requests(everything, 9999)),
            "finding": life.lost.count,
        }


def test_a_writer_that_stalls_in_its_transaction_holds_up_no_other(address, connect):
    stalled, other = connect(), connect()
    store.append(other, address, [miss(**TAGGED)])
    with sql.writing(stalled):
        store.write(stalled, [miss(**TAGGED)])
        for _ in range(2):
            store.append(other, address, [miss(**TAGGED)])
        assert counts(address) == {"totals": 3, "tagged": 3, "rows": 3, "conversations": 1, "finding": 1}
    store.catch_up(connect(), address)
    assert set(counts(address).values()) == {4}
    store.append(other, address, [miss(**TAGGED)])
    for table in ("revision", "tags", "conversations"):
        assert other.execute(f"SELECT count(*) FROM {table}").fetchone() == (1,)
    assert other.execute(
        "SELECT max(c) FROM (SELECT count(*) AS c FROM totals GROUP BY app, span) AS t"
    ).fetchone() == (1,)


def test_calls_that_look_alike_hold_up_no_other_writer(address, connect, monkeypatch):
    stalled, other = connect(), connect()

    def before_the_commit(db, advance=store.revision.advance):
        advance(db)
        if db is stalled:
            store.append(other, address, [miss(reply_id="msg_1", **TAGGED)])

    monkeypatch.setattr(store.revision, "advance", before_the_commit)
    store.append(stalled, address, [miss(reply_id="msg_1", **TAGGED)])
    store.catch_up(other, address)
    assert set(counts(address).values()) == {2}


def test_a_postponed_finding_brings_its_news_once(address, connect):
    stalled, other = connect(), connect()
    store.append(other, address, [miss(round=2), miss(round=3)])
    with sql.writing(stalled):
        news = store.write(stalled, [audit(round=2)])
        news += store.append(other, address, [audit(round=2) for _ in range(10)])
    news += store.catch_up(stalled, address) + store.catch_up(other, address)
    assert [(it.finding, it.state) for it in news] == [(FINDING, "fixed")]


def test_writers_and_retention_at_full_speed_lose_and_double_nothing(address):
    start = MIDNIGHT + 5 * HOUR
    stored(address, [miss(time=MIDNIGHT + n * 60, conversation=f"old{n}", **TAGGED) for n in range(200)])

    def write(seed):
        chance = random.Random(seed)
        with closing(database.open_for_writing(address)) as db:
            for step in range(25):
                batch = [miss(time=start + step, conversation=f"c{chance.randrange(9)}", **TAGGED) for _ in range(4)]
                store.append(db, address, batch)
                if step % 8 == seed:
                    retention.prune(db, History(max_age_days=1), start + DAY)
            store.settle(db, address)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write, range(4)))
    found = counts(address)
    del found["finding"]  # A finding keeps its cost when its requests expire.
    assert set(found.values()) == {400}


def test_retention_runs_on_one_replica_at_a_time_and_holds_up_no_writer(address, connect, monkeypatch):
    pruner, other = connect(), connect()
    store.append(other, address, [miss(**TAGGED), miss(time=MIDNIGHT + 2 * HOUR, conversation="kept", **TAGGED)])
    settings, now, seen = History(max_age_days=1), MIDNIGHT + DAY + HOUR, []

    def before_the_commit(db, advance=retention.revision.advance):
        advance(db)
        if db is pruner:
            seen.append((list(retention.steps(other, settings, now)), retention.time_to_prune_by(other, now)))
            store.append(other, address, [miss(time=MIDNIGHT + 3 * HOUR, **TAGGED)])

    monkeypatch.setattr(retention.revision, "advance", before_the_commit)
    retention.prune(pruner, settings, now)
    store.catch_up(other, address)
    assert seen == [([], None)]
    assert counts(address) == {"totals": 2, "tagged": 2, "rows": 2, "conversations": 2, "finding": 3}


def test_the_size_limit_goes_by_the_live_rows_and_keeps_the_newest(address, connect):
    audits = [it for n in range(30) for it in loop(20, conversation=f"c{n}", start=MIDNIGHT + n * HOUR)]
    stored(address, audits)
    db = connect()
    limit = sql.used_bytes(db) // 2
    for _ in range(2):
        retention.prune(db, History(max_bytes=limit), audits[-1].time)
    with read_history(address) as reader:
        kept = reader.latest_requests(Selection(), len(audits))[::-1]
    assert 0.35 * len(audits) < len(kept) < 0.5 * len(audits)
    assert [it.id for it in kept] == [it.id for it in audits[-len(kept) :]]


@pytest.mark.parametrize("is_committed", [True, False])
def test_a_batch_whose_commit_went_unanswered_counts_once(address, tmp_path, monkeypatch, is_committed):
    settled, failures = [], [HistoryError("the connection broke")]
    config = Config(data_dir=tmp_path, history={"url": address.url})
    monkeypatch.setattr(writer, "BATCH_INTERVAL_S", 3600)
    history = HistoryWriter(config, lambda _: None, lambda stored, _lost: settled.extend(stored))
    history.flush()

    def breaks_at_commit(db, query, values=(), execute=Connection.execute):
        if query == "COMMIT" and failures:
            execute(db, "COMMIT" if is_committed else "ROLLBACK")
            raise failures.pop()
        return execute(db, query, values)

    monkeypatch.setattr(Connection, "execute", breaks_at_commit)
    with closing(history):
        for seq in range(4):
            history.add(miss(time=time.time(), seq=seq, **TAGGED))
            if seq == 1:
                history.flush()
    assert (set(counts(address).values()), settled, failures) == ({4}, [0, 1, 2, 3], [])


def test_a_value_that_the_server_refuses_costs_only_its_audit(address, tmp_path):
    problems = []
    too_long_to_index = random.Random(0).randbytes(9000).hex()
    with closing(HistoryWriter(Config(data_dir=tmp_path, history={"url": address.url}), problems.append)) as history:
        for fields in ({}, {"conversation": too_long_to_index}, {"session": "a\0b"}, {"round": 2**63}):
            history.add(audit(time=time.time(), **fields))
    with read_history(address) as reader:
        assert reader.tally(Selection()).audited == 2
    assert problems == [f"2 audits could not be stored in the history at {address}."]


def test_a_conversation_goes_by_its_latest_round_whichever_replica_stores_first(address):
    rounds = [audit(round=1, model="early", parent="p"), audit(round=2, model="late", time=MIDNIGHT + 9)]
    for each in reversed(rounds):
        stored(address, [each])
    with read_history(address) as reader:
        found = reader.conversation("c1")
        assert reader.listing(Selection()).roots(Search("late"), 9) == ["c1"]
    assert (found.model, found.parent, found.tally.main.spend) == ("late", "p", tally_of(*rounds).main.spend)


def test_a_process_with_no_limits_of_its_own_keeps_to_the_fleets(address, tmp_path):
    def audits_after_a_start(**limits):
        with closing(HistoryWriter(Config(data_dir=tmp_path, history={"url": address.url} | limits), print)) as history:
            history.flush()
        with read_history(address) as reader:
            return reader.tally(Selection()).audited

    stored(address, [audit(time=time.time() - days * DAY, conversation=f"c{days}") for days in (200, 50, 0)])
    starts = [{"max_age_days": 365}, {}, {"max_age_days": 100}, {"max_bytes": "1GiB"}]
    assert [audits_after_a_start(**limits) for limits in starts] == [3, 3, 2, 2]
