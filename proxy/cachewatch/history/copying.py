"""Copies a SQLite history into a shared one, in one transaction, while replicas go on writing.

A history that has nothing in common with the shared one is merged table by table. That keeps what only its sums know:
probes, requests that retention has removed, and the state of each finding. Of any other, such as one that was copied
before and has grown, only the requests that are missing are added, as a replica would add them.
"""

import sqlite3
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_128_hexdigest

from cachewatch import sql
from cachewatch.databases import Database, HistoryError
from cachewatch.errors import UserError
from cachewatch.history import conversation_rows, database, findings, links, once, revision, store, totals, unstored
from cachewatch.history.codec import unpack
from cachewatch.history.conversation_rows import PORTION_COLUMNS, Portion
from cachewatch.history.totals import Slot
from cachewatch.postgres.address import DatabaseAddress
from cachewatch.records import Audit
from cachewatch.sqlite_files import open_read_only
from cachewatch.summary.lives import Life
from cachewatch.summary.rows import MAX_EXACT_RUNS, FindingRow
from cachewatch.summary.tally import Tally

TURN_PAUSE_S = 0.02

_IDENTITY = {"audits": "id", "incidents": "record"}
"""With its time, this column tells a row from all others."""


class Copied(NamedTuple):
    audits: int
    """That the file has."""
    added: int


def copy_history(file: Path, address: DatabaseAddress) -> Copied:
    """The file is only read. Raises UserError, and has then copied nothing."""
    with _snapshot(file) as source, closing(database.open_for_writing(address)) as target:
        with _explained(file), sql.writing(target):
            if not sql.claim_all(target, "copying"):
                raise UserError(f"another copy into {address} is under way; try again when it has ended")
            copied = _copy(source, target)
            unstored.share(target, unstored.read(file.with_name(unstored.FILE_NAME)))
        store.settle(target, address)
    return copied


@contextmanager
def _explained(file: Path) -> Iterator[None]:
    """The usual advice is for a history that cachewatch has to write to."""
    try:
        with database.explained(file):
            yield
    except HistoryError as error:
        problem = str(error).rpartition(";")[0] if str(file) in str(error) else error
        raise UserError(f"{problem}; nothing was copied") from None


@contextmanager
def _snapshot(file: Path) -> Iterator[Database]:
    """At the latest schema. The file itself is not migrated, so the release that wrote it can still open it."""
    with tempfile.TemporaryDirectory(prefix="cachewatch-") as folder:
        path = Path(folder, database.FILE_NAME)
        with _explained(file):
            with closing(open_read_only(file)) as original, closing(sqlite3.connect(path)) as copy:
                database.check_version(original, file)
                original.backup(copy)
            source = database.open_for_writing(path)
        with closing(source):
            yield source


def _copy(source: Database, target: Database) -> Copied:
    (audits,) = source.execute("SELECT count(*) FROM audits").fetchone()
    if not sql.insert_new(target, "copies", [(_fingerprint(source),)]):
        return Copied(audits, 0)
    if _overlaps(source, target):
        return Copied(audits, _add_missing(source, target))
    _merge_rows(source, target)
    _merge_sums(source, target)
    _merge_lives(source, target)
    revision.advance(target)
    return Copied(audits, audits)


def _fingerprint(source: Database) -> str:
    """Any request changes a sum of all apps."""
    sums = source.execute("SELECT tally FROM totals WHERE app = ? ORDER BY span, start", (totals.ALL_APPS,))
    return xxh3_128_hexdigest(b"".join(blob for (blob,) in sums))


def _overlaps(source: Database, target: Database) -> bool:
    for table in _IDENTITY:
        if any(is_there for _, is_there in _records(source, target, table)):
            return True
    # A transcript's call has another id in each history. Relayed calls may share a key and still be different calls.
    keys = (key for (key,) in source.execute("SELECT id FROM calls"))
    if not sql.among(target, "SELECT 1 FROM calls WHERE id IN ({})", keys):
        return False
    audits = (unpack(record, Audit) for record, _ in _records(source, target, "audits"))
    return any(audit.via != "relay" and once.would_repeat(target, audit) for audit in audits)


def _records(source: Database, target: Database, table: str) -> Iterator[tuple[bytes, bool]]:
    """Each with whether the target has it."""
    columns = f"time, {_IDENTITY[table]}"
    for chunk in sql.chunks(source.execute(f"SELECT {columns}, record FROM {table} ORDER BY n")):
        times = {row[0] for row in chunk}
        there = set(sql.among(target, f"SELECT {columns} FROM {table} WHERE time IN ({{}})", times))
        yield from ((record, (at, identity) in there) for at, identity, record in chunk)


def _add_missing(source: Database, target: Database) -> int:
    added = 0
    # A cut stream is in both tables, and storing it as an audit fills both.
    for table in ("audits", "incidents"):
        missing = (unpack(record, Audit) for record, is_there in _records(source, target, table) if not is_there)
        for chunk in sql.chunks(audit for audit in missing if table == "audits" or audit.result != "ok"):
            fresh = once.not_yet_counted(target, chunk)
            store.write(target, fresh)
            added += sum(audit.result == "ok" for audit in fresh)
    return added


def _merge_rows(source: Database, target: Database) -> None:
    for table, columns in (("audits", store.AUDIT_COLUMNS), ("incidents", store.INCIDENT_COLUMNS)):
        sql.insert(target, f"{table} ({columns})", source.execute(f"SELECT {columns} FROM {table} ORDER BY n"))
    sql.insert(target, "calls", source.execute("SELECT * FROM calls ORDER BY id"), "ON CONFLICT DO NOTHING")
    for table in links.KEYS:
        for chunk in sql.chunks(source.execute(f"SELECT * FROM {table}")):
            links.keep_largest(target, table, chunk)
    for chunk in sql.chunks(source.execute(f"SELECT id, {PORTION_COLUMNS} FROM conversations")):
        conversation_rows.add(target, {row[0]: Portion.stored(row[1:]) for row in chunk}, waiting={})


def _merge_sums(source: Database, target: Database) -> None:
    for chunk in sql.chunks(source.execute("SELECT * FROM totals")):
        tallies: defaultdict[Slot, list[Tally]] = defaultdict(list)
        for scope, span, start, blob in chunk:
            tallies[Slot(scope, span, start)].append(unpack(blob, Tally))
        totals.add(target, tallies)
    for chunk in sql.chunks(source.execute("SELECT * FROM finding_totals")):
        totals.add_findings(target, [(row[:-1], unpack(row[-1], FindingRow)) for row in chunk])
    sql.insert(target, "cut_days", source.execute("SELECT start FROM cut_days"))
    (latest,) = source.execute("SELECT latest FROM unsliced").fetchone()
    if latest is not None:
        target.execute("UPDATE unsliced SET latest = ? WHERE coalesce(latest, 0) <= ?", (latest, latest))


def _merge_lives(source: Database, target: Database) -> None:
    lives = [unpack(blob, Life) for (blob,) in source.execute("SELECT record FROM findings")]
    apps = {life.app for life in lives}
    while apps := apps - sql.claim(target, findings.KIND, apps):
        time.sleep(TURN_PAUSE_S)
    there = findings.read_lives(target, [life.id for life in lives])
    findings.write_lives(target, [_joined(life, there[life.id]) if life.id in there else life for life in lives])


def _joined(one: Life, other: Life) -> Life:
    """The costs add up, and the state is that of the history that saw it last."""
    earlier, later = sorted((one, other), key=lambda life: life.last_seen or 0)
    later.lost.merge(earlier.lost)
    later.runs.merge(earlier.runs, MAX_EXACT_RUNS)
    later.sightings += earlier.sightings
    return later
