"""A call counts once, although the relay, a transcript and telemetry may each tell of it.

It is known by the provider's id of its reply. Gemini CLI and OpenCode do not record that id, so a call without one is
also taken for the relay's if it has the very same token counts at about the same time.
"""

from collections.abc import Mapping, Sequence

from xxhash import xxh3_64_intdigest

from cachewatch import sql
from cachewatch.databases import Database
from cachewatch.records import Audit

PERIOD_S = 600
"""Two accounts of one call differ in their times by its duration at most."""


def not_yet_counted(db: Database, audits: Sequence[Audit]) -> list[Audit]:
    """Notes them too. What the relay saw always counts: it was really sent, even if a mock repeats one id."""
    new_keys = note(db, {_key(name): audit.time or 0 for audit in audits for name in _names_of(audit)})
    fresh = []
    for audit in audits:
        key = _key(audit.reply_id or audit.id)
        if audit.via == "relay" or (key in new_keys and not _was_relayed(db, audit)):
            fresh.append(audit)
        new_keys.discard(key)
    return fresh


def _names_of(audit: Audit) -> list[str]:
    if audit.via != "relay":
        return [audit.reply_id or audit.id]
    names = [audit.reply_id] if audit.reply_id else []
    return [*names, _likeness(audit, 0)] if audit.usage else names


def is_new_batch(db: Database, name: str, audits: Sequence[Audit]) -> bool:
    """Notes it too, for as long as any of its audits is kept."""
    return bool(note(db, {_key(f"batch {name}"): max(audit.time or 0 for audit in audits)}))


def note(db: Database, times: Mapping[int, float]) -> set[int]:
    """Returns the keys that were new. Two writers that note the same ones take them in one order, so one wins."""
    return {key for (key,) in sql.insert(db, "calls", sorted(times.items()), "ON CONFLICT DO NOTHING RETURNING id")}


def would_repeat(db: Database, audit: Audit) -> bool:
    """For a call that did not pass through the relay. It notes nothing."""
    return is_counted(db, audit.reply_id or audit.id) or _was_relayed(db, audit)


def _was_relayed(db: Database, audit: Audit) -> bool:
    if audit.reply_id or not audit.usage:
        return False
    return any(is_counted(db, _likeness(audit, periods_later)) for periods_later in (0, -1, 1))


def _likeness(audit: Audit, periods_later: int) -> str:
    usage = audit.usage
    counts = usage and (usage.input_total, usage.cache_read, usage.output)
    return f"relayed {counts} {(audit.time or 0) // PERIOD_S + periods_later:.0f}"


def is_counted(db: Database, name: str) -> bool:
    """`name` is the provider's id of the reply, or else that of the audit."""
    return db.execute("SELECT 1 FROM calls WHERE id = ?", (_key(name),)).fetchone() is not None


def _key(name: str) -> int:
    """A database's integers have a sign."""
    return xxh3_64_intdigest(name.encode(errors="replace")) >> 1
