import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from cachewatch.databases import HistoryError
from cachewatch.history import database, store
from cachewatch.history.reader import Selection, read_history
from cachewatch.postgres.address import DatabaseAddress
from cachewatch.postgres.schemas import connect, version_of
from tests.support.audits import audit, stored

REPLICAS = 6


def audited(address):
    with read_history(address) as reader:
        return reader.tally(Selection()).audited


def version(address):
    with closing(connect(address, database.schema(), 10)) as db:
        return version_of(db, address, database.schema())


def start_together(address):
    start = threading.Barrier(REPLICAS)

    def replica(_):
        start.wait()
        stored(address, [audit()])

    with ThreadPoolExecutor(REPLICAS) as threads:
        list(threads.map(replica, range(REPLICAS)))


def test_replicas_that_start_together_make_the_schema_once_and_migrate_it_once(address, monkeypatch):
    start_together(address)
    monkeypatch.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, ["ALTER TABLE audits ADD COLUMN extra TEXT"]])
    start_together(address)
    assert (audited(address), version(address)) == (2 * REPLICAS, len(database.MIGRATIONS))


def test_reading_an_empty_database_makes_nothing(address):
    assert (audited(address), version(address)) == (0, 0)


def test_a_migration_that_fails_changes_nothing(address, monkeypatch):
    stored(address, [audit()])
    with monkeypatch.context() as later:
        later.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, ["DELETE FROM totals", "SELECT nonsense"]])
        with pytest.raises(HistoryError, match="nonsense"):
            audited(address)
    assert (audited(address), version(address)) == (1, len(database.MIGRATIONS))


def test_a_running_replica_stops_writing_when_a_newer_one_has_migrated(address):
    with closing(database.open_for_writing(address)) as db:
        db.execute("UPDATE schema_version SET number = 99")
        for use in (lambda: store.append(db, address, [audit()]), lambda: audited(address)):
            with pytest.raises(HistoryError, match="newer cachewatch"):
                use()
        assert db.execute("SELECT count(*) FROM audits").fetchone() == (0,)


def test_a_role_needs_only_its_schema_to_write_and_only_select_to_report(postgres, address):
    with closing(connect(address, database.schema(), 10)) as admin:
        admin.execute("CREATE ROLE writer LOGIN PASSWORD 'w'")
        admin.execute("CREATE ROLE viewer LOGIN PASSWORD 'v' IN ROLE pg_read_all_data")
        admin.execute("CREATE SCHEMA cachewatch AUTHORIZATION writer")
    place = address.url.rpartition("@")[2]
    stored(DatabaseAddress(f"postgresql://writer:w@{place}"), [audit()])
    assert audited(DatabaseAddress(f"postgresql://viewer:v@{place}")) == 1


def test_a_database_that_cannot_hold_every_name_is_refused(postgres):
    postgres.run("CREATE DATABASE latin ENCODING 'LATIN1' LOCALE_PROVIDER libc TEMPLATE template0")
    with pytest.raises(HistoryError, match="encoding LATIN1"):
        database.open_for_writing(DatabaseAddress(postgres.url("latin")))
