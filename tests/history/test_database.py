import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from cachewatch.config import Config
from cachewatch.history import database, store
from cachewatch.history.database import HistoryError
from cachewatch.history.reader import Selection, read_history
from cachewatch.summary.totals import summarise
from tests.support.audits import audit, loop, stored

VERSION_1 = Path(__file__).with_name("version-1.sql")
"""Ten rounds of `loop`, as schema 1 stored them. Users have such files, so it must never be regenerated."""


def sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def version(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def audited(path):
    with read_history(path) as reader:
        return reader.tally(Selection()).audited


def test_the_default_folder_is_the_platforms(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert database.history_path(Config()).parent.name == "cachewatch"
    assert database.history_path(Config(data_dir=tmp_path)).parent == tmp_path


def test_what_version_1_stored_can_still_be_read_and_added_to(tmp_path):
    sql(tmp_path / database.FILE_NAME, VERSION_1.read_text(encoding="utf-8"))
    with read_history(stored(tmp_path, [audit()])) as reader:
        summary, rounds = summarise(reader.tally(Selection()), 1000), reader.rounds("c1", 99)
        assert reader.conversation("c1").tally.audited == summary.audited == 11
    [finding], billed = summary.findings, summary.billed
    assert (finding.place, finding.cost.usd, billed.lost.tokens) == ("system[0].text, line 12", 0.03, 9000)
    assert (billed.spend.tokens, billed.ballast.usd, billed.ballast_by_tool[0].rounds_carried) == (67_500, 0.001, 10)
    assert (billed.tools.by_tool[0].calls, billed.tools.by_tool[0].output_median) == (9, 450)
    assert [(it.trace, it.window, it.tools) for it in rounds[:10]] == [
        (it.trace, it.window, it.tools) for it in loop(10)
    ]


def test_an_older_history_is_migrated_when_opened(tmp_path, monkeypatch):
    path = stored(tmp_path, [audit()])
    monkeypatch.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, ["ALTER TABLE audits ADD COLUMN extra"]])
    assert (audited(path), version(path)) == (1, len(database.MIGRATIONS))
    sql(path, "SELECT extra FROM audits")


def test_a_migration_that_fails_changes_nothing(tmp_path, monkeypatch):
    path = stored(tmp_path, [audit()])
    with monkeypatch.context() as later:
        later.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, ["DELETE FROM totals", "SELECT nonsense"]])
        with pytest.raises(HistoryError):
            audited(path)
    assert (audited(path), version(path)) == (1, len(database.MIGRATIONS))


@pytest.mark.parametrize(
    ("change", "message"),
    [("PRAGMA user_version = 99", "newer cachewatch"), ("PRAGMA application_id = 7", "not a cachewatch history")],
)
def test_a_newer_or_foreign_database_is_refused_and_untouched(tmp_path, change, message):
    path = stored(tmp_path, [audit()])
    sql(path, change)
    before = path.read_bytes()
    for use in (audited, database.open_for_writing):
        with pytest.raises(HistoryError, match=message):
            use(path)
    assert path.read_bytes() == before


def test_a_running_writer_stops_when_a_newer_one_migrates_the_file(tmp_path):
    path = tmp_path / database.FILE_NAME
    with closing(database.open_for_writing(path)) as db:
        sql(path, "PRAGMA user_version = 99")
        with pytest.raises(HistoryError, match="newer"):
            store.append(db, path, [audit()])


def test_a_changed_byte_in_a_total_is_damage_and_not_a_wrong_figure(tmp_path):
    path = stored(tmp_path, [audit()])
    with closing(sqlite3.connect(path)) as db, db:
        blob = bytearray(db.execute("SELECT tally FROM totals").fetchone()[0])
        blob[len(blob) // 2] ^= 1
        db.execute("UPDATE totals SET tally = ?", (blob,))
    with pytest.raises(HistoryError, match="damaged"):
        audited(path)


def test_a_truncated_file_is_damage(tmp_path):
    path = stored(tmp_path, loop(50))
    path.write_bytes(path.read_bytes()[:10_000])
    with pytest.raises(HistoryError, match="damaged"):
        audited(path)


@pytest.mark.parametrize("garbled", [b"tallx BLOB", b"tally \x98(OB"])
def test_a_garbled_schema_is_damage(tmp_path, garbled):
    path = stored(tmp_path, [audit()])
    path.write_bytes(path.read_bytes().replace(b"tally BLOB", garbled))
    with pytest.raises(HistoryError, match="damaged"):
        audited(path)
