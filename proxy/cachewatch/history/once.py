"""A call counts once, although the relay, a transcript and telemetry may each tell of it."""

import sqlite3
from collections.abc import Sequence

from xxhash import xxh3_64_intdigest

from cachewatch.records import Audit


def not_yet_counted(db: sqlite3.Connection, audits: Sequence[Audit]) -> list[Audit]:
    """Notes them too. What the relay saw always counts: it was really sent, even if a mock repeats one id."""
    fresh = []
    for audit in audits:
        is_new = True
        if audit.reply_id or audit.via != "relay":
            row = _key(audit.reply_id or audit.id), audit.time or 0
            is_new = db.execute("INSERT INTO calls VALUES (?, ?) ON CONFLICT DO NOTHING", row).rowcount > 0
        if is_new or audit.via == "relay":
            fresh.append(audit)
    return fresh


def _key(name: str) -> int:
    """A database's integers have a sign."""
    return xxh3_64_intdigest(name.encode(errors="replace")) >> 1
