import sqlite3
import stat
import subprocess
import sys
import time
from contextlib import closing

import pytest

from cachewatch.config import Config
from cachewatch.history import database, retention, writer
from cachewatch.history.reader import Selection, read_history
from cachewatch.history.writer import HistoryWriter
from tests.support.audits import audit, loop, stored
from tests.support.requirements import CHECKOUT

WRITING_PROCESS = """
import sys
from cachewatch.config import Config
from cachewatch.history.writer import HistoryWriter
from tests.support.audits import audit

history = HistoryWriter(Config(data_dir=sys.argv[1]), lambda problem: print(problem, file=sys.stderr))
for n in range(int(sys.argv[2])):
    history.add(audit(time=None))
    if n % 5 == 4:
        history.flush()
        print(n + 1, flush=True)
history.close()
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data" / database.FILE_NAME


@pytest.fixture
def problems():
    return []


@pytest.fixture
def start(path, problems):
    return lambda **settings: closing(HistoryWriter(Config(data_dir=path.parent, history=settings), problems.append))


def counts(path):
    """Audits in the totals, in the conversation and as rows, which must agree."""
    with read_history(path) as reader:
        conversation = reader.conversation("c1")
        rows = reader.latest_requests(Selection(), 10**6)
        return {reader.tally(Selection()).audited, conversation.tally.audited if conversation else 0, len(rows)}


def write(history, count=1):
    for _ in range(count):
        history.add(audit(time=None))
    history.flush()


def writing_process(path, count):
    command = [sys.executable, "-c", WRITING_PROCESS, path.parent, str(count)]
    return subprocess.Popen(command, cwd=CHECKOUT, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def test_history_survives_a_restart_in_private_files_without_prompt_text(start, path, problems):
    for _ in range(2):
        with start() as history:
            for each in loop(10, start=time.time()):
                history.add(each)
            history.flush()
            modes = {stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()}
    assert (counts(path), problems) == ({20}, [])
    assert (modes, stat.S_IMODE(path.parent.stat().st_mode)) == ({0o600}, 0o700)
    with read_history(path) as reader:
        assert "It is 10" not in repr((reader.rounds("c1", 20), reader.tally(Selection())))


def test_a_disabled_history_touches_nothing(start, path):
    with start(enabled=False) as history:
        write(history)
    assert not path.parent.exists()


def test_expired_audits_are_pruned_at_start(start, path):
    stored(path.parent, [audit(time=time.time() - 3 * 86400, conversation="old")])
    with start(max_age_days=2) as history:
        write(history)
    assert counts(path) == {1}


def test_one_wrong_clock_deletes_nothing_and_a_long_pause_still_does_in_the_end(start, path, monkeypatch):
    now = time.time()
    stored(path.parent, [audit(time=now)])
    for days, kept in ((40, 1), (0, 1), (80, 1), (80.1, 1), (80.6, 0)):
        monkeypatch.setattr(time, "time", lambda days=days: now + days * 86_400)
        with start() as history:
            history.flush()
        assert counts(path) == {kept}


def test_audits_are_written_while_pruning_goes_on(start, path, problems, monkeypatch):
    def endless_pruning(*_):
        while True:
            yield

    monkeypatch.setattr(retention, "steps", endless_pruning)
    with start() as history:
        write(history, 3)
        assert counts(path) == {3}
        history.add(audit(time=None))
    assert (counts(path), problems) == ({4}, [])


def test_the_size_limit_holds_while_writing(start, path):
    with start(max_bytes=500_000) as history:
        for each in loop(600, start=time.time()):
            history.add(each)
    assert 250_000 < path.stat().st_size <= 500_000


def test_two_processes_share_a_folder_and_lose_no_update(path):
    processes = [writing_process(path, 200) for _ in range(2)]
    assert [process.communicate()[1] for process in processes] == [b"", b""]
    assert counts(path) == {400}


def test_a_killed_writer_leaves_a_consistent_history(start, path, problems):
    with writing_process(path, 10**9) as process:
        flushed = [int(process.stdout.readline()) for _ in range(10)][-1]
        process.kill()
    with start() as history:
        write(history)
    [count] = counts(path)
    assert count > flushed and problems == []


def test_a_damaged_file_is_reported_once_left_alone_and_can_be_moved_away(start, path, problems):
    path.parent.mkdir()
    path.write_bytes(b"not a database" * 100)
    with start() as history:
        write(history)
        write(history)
        assert path.read_bytes() == b"not a database" * 100
        path.rename(path.with_suffix(".damaged"))
        write(history)
    [problem] = problems
    assert "damaged" in problem and str(path) in problem
    assert counts(path) == {3}


def test_a_full_disk_is_reported_and_the_backlog_is_stored_once_there_is_room(start, path, problems, monkeypatch):
    def open_on_full_disk(path, opened=database.open_for_writing):
        db = opened(path)
        db.execute("PRAGMA max_page_count = 1")  # SQLite then fails just as it does on a full disk.
        return db

    stored(path.parent, [audit(time=time.time())])
    with monkeypatch.context() as full:
        full.setattr(database, "open_for_writing", open_on_full_disk)
        with start() as history:
            write(history, 200)
            assert counts(path) == {1}
            full.undo()
            history.flush()
    [problem] = problems
    assert "disk is full" in problem
    assert counts(path) == {201}


def test_adding_does_not_wait_for_a_locked_database_and_the_backlog_is_bounded(start, path, problems, monkeypatch):
    monkeypatch.setattr(writer, "MAX_BACKLOG_BYTES", 20_000)
    with start() as history:
        history.flush()
        with closing(sqlite3.connect(path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            for _ in range(25):
                history.add(audit(time=None))
    assert counts(path) == {10}
    assert problems == [f"15 audits could not be stored in the history at {path}."]


def test_an_audit_that_cannot_be_encoded_costs_only_itself(start, path, problems):
    with start() as history:
        for tokens in (1, 2, 10**30, 4, 5):
            history.add(audit(time=None, tokens=tokens, read=0))
    assert counts(path) == {4}
    assert problems == [f"1 audit could not be stored in the history at {path}."]


def test_a_deleted_history_starts_afresh(start, path):
    with start() as history:
        write(history, 3)
        for file in path.parent.iterdir():
            file.unlink()
        write(history)
    assert counts(path) == {1}


def test_a_folder_that_cannot_be_made_is_reported_with_what_was_lost(start, path, problems):
    path.parent.write_text("a file")
    with start() as history:
        write(history, 2)
    assert "--data-dir" in problems[0] and problems[1].startswith("2 audits")
