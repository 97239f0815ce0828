"""The files give nothing away, and their damage stops no audit."""

import sqlite3
import stat
from contextlib import closing

import pytest

from cachewatch.errors import UserError
from cachewatch.sketches.database import FILE_NAME
from cachewatch.sketches.key import key_in
from tests.support.agents import Agent, diagnosis
from tests.support.restarts import Restarts


def stored(folder):
    restarts = Restarts(folder)
    agent = Agent(auditor=restarts.start()).warmed()
    restarts.stop()
    return agent, restarts


def sql(folder, statement):
    with closing(sqlite3.connect(folder / FILE_NAME)) as db, db:
        return db.execute(statement).fetchall()


def digests_and_values(folder):
    agent, _ = stored(folder)
    queries = ["key FROM keys", "key FROM sizes", "value FROM sizes", "key FROM servers", "tip FROM conversations"]
    found = {value for query in queries for (value,) in sql(folder, f"SELECT {query}")}
    found |= {piece.digest for audit in agent.audits for edit in audit.trace.edits for piece in edit.pieces}
    return found, sql(folder, "SELECT sketch FROM conversations")[0][0]


def test_the_same_traffic_under_another_key_leaves_nothing_in_common(tmp_path):
    (ours, our_sketch), (theirs, their_sketch) = map(digests_and_values, (tmp_path / "a", tmp_path / "b"))
    assert len(ours) > 40
    assert ours.isdisjoint(theirs)
    assert not any(our_sketch[at : at + 8] in their_sketch for at in range(len(our_sketch) - 8))


def test_only_the_owner_can_read_the_files(tmp_path):
    stored(tmp_path)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}
    assert modes == {"digest.key": 0o600, FILE_NAME: 0o600}


def test_a_key_survives_an_editor(tmp_path):
    key = key_in(tmp_path)
    (tmp_path / "digest.key").write_bytes(f"\ufeff{key.secret.hex().upper()} \r\n\r\n".encode())
    assert key_in(tmp_path) == key


@pytest.mark.parametrize("content", [b"", b"abcd", b"\xff\xfe"])
def test_a_damaged_key_is_named_and_left_alone(tmp_path, content):
    (tmp_path / "digest.key").write_bytes(content)
    with pytest.raises(UserError, match="is not 64 hex digits"):
        key_in(tmp_path)
    assert (tmp_path / "digest.key").read_bytes() == content


def test_with_a_new_key_a_conversation_starts_anew_with_no_false_miss(tmp_path):
    agent, restarts = stored(tmp_path)
    (tmp_path / "digest.key").unlink()
    agent.auditor = restarts.start()
    assert [(audit.round, diagnosis(audit)) for audit in (agent.work().send(), agent.work().send())] == [
        (1, "hit"),
        (2, "hit"),
    ]


def test_a_damaged_sketch_counts_as_forgotten(tmp_path):
    agent, restarts = stored(tmp_path)
    sql(tmp_path, "UPDATE conversations SET sketch = substr(sketch, 2)")
    agent.auditor = restarts.start()
    audit = agent.work().send()
    assert (audit.round, audit.forgotten, diagnosis(audit)) == (5, True, "hit")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda folder: (folder / FILE_NAME).write_text("not a database" * 100), "is damaged"),
        (lambda folder: sql(folder, "PRAGMA user_version = 99"), "newer"),
    ],
)
def test_a_file_that_cannot_be_used_is_reported_once_and_left_alone(tmp_path, spoil, words):
    _, restarts = stored(tmp_path)
    spoil(tmp_path)
    content = (tmp_path / FILE_NAME).read_bytes()
    agent = Agent(auditor=restarts.start()).warmed()
    restarts.stop()
    assert [audit.round for audit in agent.audits] == [1, 2, 3, 4]
    [problem] = restarts.problems
    assert words in problem
    assert (tmp_path / FILE_NAME).read_bytes() == content
