"""Writes a batch of audits, and the totals that let a page answer without reading them back."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from cachewatch.history import database
from cachewatch.history.codec import pack, unpack
from cachewatch.records import Audit
from cachewatch.sqlite_files import writing
from cachewatch.summary.tally import Tally

HOUR = 3600
DAY = 24 * HOUR
ALL_APPS = "\n"
"""The app of the totals over every app. No real name can equal it, as names are printable."""
_NOTE_LOAN = (
    "INSERT INTO loans VALUES (?, ?, ?)"
    " ON CONFLICT (writer) DO UPDATE SET pieces = max(pieces, excluded.pieces), time = max(time, excluded.time)"
)


def floor(time: float, span: int) -> int:
    return int(time // span) * span


def append(db: sqlite3.Connection, path: Path, audits: Sequence[Audit]) -> None:
    """All or nothing. A probe or a token count is only counted. An audit with no time is filed under 0."""
    rows = []
    latest: dict[str, Audit] = {}
    # Adding an audit costs as much as merging a tally, so each is added once and only the groups fan out.
    groups: defaultdict[tuple[str, int, str | None], Tally] = defaultdict(Tally)
    for audit in audits:
        conversation = None
        if audit.result == "ok":
            conversation = audit.conversation or audit.id
            latest[conversation] = audit
            rows.append((audit.id, audit.time or 0, audit.app, conversation, pack(audit.without_text())))
        groups[audit.app, floor(audit.time or 0, HOUR), conversation].add(audit)

    hours: defaultdict[tuple[str, int], list[Tally]] = defaultdict(list)
    conversations: defaultdict[str, list[Tally]] = defaultdict(list)
    for (app, hour, conversation), tally in groups.items():
        hours[app, hour].append(tally)
        if conversation is not None:
            conversations[conversation].append(tally)
    totals: defaultdict[tuple[str, int, int], list[Tally]] = defaultdict(list)
    for (app, hour), tallies in hours.items():
        tally = tallies[0] if len(tallies) == 1 else merged(None, tallies)
        for scope in (app, ALL_APPS):
            totals[scope, HOUR, hour].append(tally)
            totals[scope, DAY, floor(hour, DAY)].append(tally)

    with writing(db):
        database.check_version(db, path)  # A newer process may have migrated the file since it was opened.
        db.executemany("INSERT INTO audits (id, time, app, conversation, record) VALUES (?, ?, ?, ?, ?)", rows)
        db.executemany("INSERT INTO incidents VALUES (?, ?, ?, ?, ?)", _incidents(audits))
        db.executemany(_NOTE_LOAN, _loans(audits))
        for conversation, tallies in conversations.items():
            _add_to_conversation(db, conversation, latest[conversation], tallies)
        for key, tallies in totals.items():
            stored = db.execute("SELECT tally FROM totals WHERE app = ? AND span = ? AND start = ?", key).fetchone()
            db.execute("REPLACE INTO totals VALUES (?, ?, ?, ?)", (*key, pack(merged(stored and stored[0], tallies))))
        db.execute("UPDATE revision SET number = number + 1")


def _incidents(audits: Sequence[Audit]) -> Iterator[tuple[float, str, str | None, str | None, bytes]]:
    """Calls that went wrong or were not audited. They are apart from the rounds, since most of them are none."""
    for audit in audits:
        if audit.error or audit.result not in ("ok", "ignored"):
            record = pack(replace(audit.without_text(), trace=None))
            yield audit.time or 0, audit.app, audit.conversation, audit.error, record


def _loans(audits: Sequence[Audit]) -> Iterator[tuple[str, int, float]]:
    """What each request read of another conversation's writes. A replay of the writer alone could not know."""
    for audit in audits:
        carried = audit.trace and audit.trace.carried
        would_read = [carried.donor] if carried and carried.donor else []
        for loan in (*audit.trace.loans, *would_read) if audit.trace else ():
            if loan.writer and loan.writer != audit.conversation:
                yield loan.writer, loan.pieces, audit.time or 0


def merged(stored: bytes | None, tallies: Iterable[Tally]) -> Tally:
    total = unpack(stored, Tally) if stored else Tally()
    for tally in tallies:
        total.merge(tally)
    return total


def _add_to_conversation(db: sqlite3.Connection, conversation: str, last: Audit, tallies: list[Tally]) -> None:
    stored = db.execute("SELECT parent, tally FROM conversations WHERE id = ?", (conversation,)).fetchone()
    parent, blob = stored or (None, None)
    tally = tallies[0] if blob is None and len(tallies) == 1 else merged(blob, tallies)
    spend = tally.main.spend
    db.execute(
        "REPLACE INTO conversations VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            conversation,
            last.app,
            last.parent or parent,
            last.model,
            tally.last_seen or 0,
            spend.usd,
            spend.tokens,
            pack(tally),
            last.run_id,
        ),
    )
