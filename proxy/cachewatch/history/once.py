"""A call counts once, although the relay, a transcript and telemetry may each tell of it.

It is known by the provider's id of its reply. Gemini CLI and OpenCode do not record that id, so a call without one is
also taken for the relay's if it has the very same token counts at about the same time.
"""

import sqlite3
from collections.abc import Sequence

from xxhash import xxh3_64_intdigest

from cachewatch.records import Audit

PERIOD_S = 600
"""Two accounts of one call differ in their times by its duration at most."""


def not_yet_counted(db: sqlite3.Connection, audits: Sequence[Audit]) -> list[Audit]:
    """Notes them too. What the relay saw always counts: it was really sent, even if a mock repeats one id."""
    fresh = []
    for audit in audits:
        is_new = True
        if audit.reply_id or audit.via != "relay":
            is_new = _note(db, audit.reply_id or audit.id, audit)
        if audit.via == "relay":
            if audit.usage:
                _note(db, _likeness(audit, 0), audit)
            fresh.append(audit)
        elif is_new and not _was_relayed(db, audit):
            fresh.append(audit)
    return fresh


def would_repeat(db: sqlite3.Connection, audit: Audit) -> bool:
    """For a call that did not pass through the relay. It notes nothing."""
    return is_counted(db, audit.reply_id or audit.id) or _was_relayed(db, audit)


def _note(db: sqlite3.Connection, name: str, audit: Audit) -> bool:
    """Whether it was new."""
    row = _key(name), audit.time or 0
    return db.execute("INSERT INTO calls VALUES (?, ?) ON CONFLICT DO NOTHING", row).rowcount > 0


def _was_relayed(db: sqlite3.Connection, audit: Audit) -> bool:
    if audit.reply_id or not audit.usage:
        return False
    return any(is_counted(db, _likeness(audit, periods_later)) for periods_later in (0, -1, 1))


def _likeness(audit: Audit, periods_later: int) -> str:
    usage = audit.usage
    counts = usage and (usage.input_total, usage.cache_read, usage.output)
    return f"relayed {counts} {(audit.time or 0) // PERIOD_S + periods_later:.0f}"


def is_counted(db: sqlite3.Connection, name: str) -> bool:
    """`name` is the provider's id of the reply, or else that of the audit."""
    return db.execute("SELECT 1 FROM calls WHERE id = ?", (_key(name),)).fetchone() is not None


def _key(name: str) -> int:
    """A database's integers have a sign."""
    return xxh3_64_intdigest(name.encode(errors="replace")) >> 1
