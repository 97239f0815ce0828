"""Writes a batch of audits, and all that is derived from them, in one transaction."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from cachewatch.history import database, findings, totals
from cachewatch.history.codec import pack
from cachewatch.history.once import not_yet_counted
from cachewatch.history.totals import ALL_APPS, DAY, HOUR, SLICE, TAGGED, Slot, floor, merged, scope_of_tag
from cachewatch.records import Audit, FindingNews
from cachewatch.sqlite_files import writing
from cachewatch.summary.tally import Tally

_ADD_AUDIT = "INSERT INTO audits (id, time, app, conversation, record, tagged, trace_id) VALUES (?, ?, ?, ?, ?, ?, ?)"
_NOTE_LOAN = (
    "INSERT INTO loans VALUES (?, ?, ?)"
    " ON CONFLICT (writer) DO UPDATE SET pieces = max(pieces, excluded.pieces), time = max(time, excluded.time)"
)
_KEEP_LATEST = "ON CONFLICT DO UPDATE SET time = max(time, excluded.time)"


class _Group(NamedTuple):
    """Adding an audit costs as much as merging a tally, so each is added once and only the groups fan out."""

    app: str
    tags: tuple[tuple[str, str], ...]
    start: int
    conversation: str | None


def append(db: sqlite3.Connection, path: Path, audits: Sequence[Audit]) -> list[FindingNews]:
    """All or nothing. A probe or a token count is only counted. An audit with no time is filed under 0."""
    with writing(db):
        database.check_version(db, path)  # A newer process may have migrated the file since it was opened.
        return _write(db, not_yet_counted(db, audits))


def _write(db: sqlite3.Connection, audits: Sequence[Audit]) -> list[FindingNews]:
    rows = []
    latest: dict[str, Audit] = {}
    groups: defaultdict[_Group, Tally] = defaultdict(Tally)
    for audit in audits:
        conversation, tagged, time = None, _tagged(audit), audit.time or 0
        if audit.result == "ok":
            conversation = audit.conversation or audit.id
            latest[conversation] = audit
            rows.append((audit.id, time, audit.app, conversation, pack(audit.without_text()), tagged, audit.trace_id))
        groups[_Group(audit.app, _tags_of(audit), floor(time, SLICE), conversation)].add(audit)

    conversations: defaultdict[str, list[Tally]] = defaultdict(list)
    for group, tally in groups.items():
        if group.conversation is not None:
            conversations[group.conversation].append(tally)
    slots = _by_slot(groups)

    db.executemany(_ADD_AUDIT, rows)
    db.executemany("INSERT INTO incidents VALUES (?, ?, ?, ?, ?, ?)", _incidents(audits))
    db.executemany(_NOTE_LOAN, _loans(audits))
    _note_tags(db, audits)
    for conversation, tallies in conversations.items():
        _add_to_conversation(db, conversation, latest[conversation], tallies)
    for slot, tallies in slots.items():
        totals.add(db, slot, tallies)
    db.execute("UPDATE revision SET number = number + 1")
    return findings.update(db, audits)


def _tags_of(audit: Audit) -> tuple[tuple[str, str], ...]:
    return tuple(sorted(audit.tags.items()))


def _tagged(audit: Audit) -> str | None:
    return _scope_of_set(audit.app, _tags_of(audit)) if audit.tags else None


def _scope_of_set(app: str, tags: tuple[tuple[str, str], ...]) -> str:
    return TAGGED + xxh3_64_hexdigest(ascii((app, tags)).encode())


def _by_slot(groups: dict[_Group, Tally]) -> dict[Slot, list[Tally]]:
    slices: defaultdict[_Group, list[Tally]] = defaultdict(list)
    for group, tally in groups.items():
        slices[group._replace(conversation=None)].append(tally)
    slots: defaultdict[Slot, list[Tally]] = defaultdict(list)
    for (app, tags, start, _), tallies in slices.items():
        tally = tallies[0] if len(tallies) == 1 else merged(None, tallies)
        for scope in (app, ALL_APPS, _scope_of_set(app, tags)) if tags else (app, ALL_APPS):
            for span in (SLICE, HOUR, DAY):
                slots[Slot(scope, span, floor(start, span))].append(tally)
        for tag in tags:
            for span in (HOUR, DAY):
                slots[Slot(scope_of_tag(*tag), span, floor(start, span))].append(tally)
    return slots


def _note_tags(db: sqlite3.Connection, audits: Sequence[Audit]) -> None:
    in_order = sorted((audit for audit in audits if audit.tags), key=lambda audit: audit.time or 0)
    latest = {(_tagged(audit), audit.conversation if audit.result == "ok" else None): audit for audit in in_order}
    for (tagged, conversation), audit in latest.items():
        rows = [(key, value, tagged, audit.app, audit.time or 0) for key, value in audit.tags.items()]
        db.executemany(f"INSERT INTO tags VALUES (?, ?, ?, ?, ?) {_KEEP_LATEST}", rows)
        if conversation:
            row = tagged, conversation, audit.time or 0
            db.execute(f"INSERT INTO tagged_conversations VALUES (?, ?, ?) {_KEEP_LATEST}", row)


def _incidents(audits: Sequence[Audit]) -> Iterator[tuple[float, str, str | None, str | None, bytes, str | None]]:
    """Calls that went wrong or were not audited. They are apart from the rounds, since most of them are none."""
    for audit in audits:
        if audit.error or audit.result not in ("ok", "ignored"):
            record = pack(replace(audit.without_text(), trace=None))
            yield audit.time or 0, audit.app, audit.conversation, audit.error, record, _tagged(audit)


def _loans(audits: Sequence[Audit]) -> Iterator[tuple[str, int, float]]:
    """What each request read of another conversation's writes. A replay of the writer alone could not know."""
    for audit in audits:
        carried = audit.trace and audit.trace.carried
        would_read = [carried.donor] if carried and carried.donor else []
        for loan in (*audit.trace.loans, *would_read) if audit.trace else ():
            if loan.writer and loan.writer != audit.conversation:
                yield loan.writer, loan.pieces, audit.time or 0


def _add_to_conversation(db: sqlite3.Connection, conversation: str, last: Audit, tallies: list[Tally]) -> None:
    stored = db.execute("SELECT parent, tally FROM conversations WHERE id = ?", (conversation,)).fetchone()
    parent, blob = stored or (None, None)
    tally = tallies[0] if blob is None and len(tallies) == 1 else merged(blob, tallies)
    spend = tally.main.spend
    db.execute(
        "REPLACE INTO conversations VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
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
            tally.first_seen or 0,
            last.session,
            last.user,
            tally.main.lost.usd,
        ),
    )
