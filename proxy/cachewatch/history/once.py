"""A call counts once, although the relay, a transcript and telemetry may each tell of it.

It is known by the provider's id of its reply, or else by the marks of `audit.likeness`.
"""

from collections.abc import Iterable, Mapping, Sequence

from xxhash import xxh3_64_intdigest

from cachewatch import sql
from cachewatch.audit.likeness import marks_of, marks_of_twins
from cachewatch.databases import Database
from cachewatch.records import Audit


def not_yet_counted(db: Database, audits: Sequence[Audit]) -> list[Audit]:
    """Notes them too. What the relay saw always counts: it was really sent, even if a mock repeats one id."""
    named = [audit for audit in audits if audit.reply_id or audit.via != "relay"]
    new_keys = note(db, {_key(audit.reply_id or audit.id): audit.time or 0 for audit in named})
    twins = [[] if audit.via == "relay" else _keys(marks_of_twins(audit)) for audit in audits]
    marked = _known(db, {key for keys in twins for key in keys})
    marked.update(key for audit in audits if audit.via == "relay" for key in _keys(marks_of(audit)))
    fresh, new_marks = [], dict[int, float]()
    for audit, of_twins in zip(audits, twins, strict=True):
        key = _key(audit.reply_id or audit.id)
        if audit.via == "relay" or (key in new_keys and marked.isdisjoint(of_twins)):
            fresh.append(audit)
            for mark in _keys(marks_of(audit)):
                marked.add(mark)
                new_marks[mark] = audit.time or 0
        new_keys.discard(key)
    note(db, new_marks)
    return fresh


def note_relayed(db: Database, audits: Sequence[Audit]) -> None:
    """Ahead of their transaction. Calls may share a mark, and another writer would wait for one that is uncommitted."""
    relayed = [audit for audit in audits if audit.via == "relay"]
    note(db, {_key(name): it.time or 0 for it in relayed for name in (it.reply_id, *marks_of(it)) if name})


def is_new_batch(db: Database, name: str, audits: Sequence[Audit]) -> bool:
    """Notes it too, for as long as any of its audits is kept."""
    return bool(note(db, {_key(f"batch {name}"): max(audit.time or 0 for audit in audits)}))


def note(db: Database, times: Mapping[int, float]) -> set[int]:
    """Returns the keys that were new. Two writers that note the same ones take them in one order, so one wins."""
    return sql.insert_new(db, "calls", sorted(times.items()))


def would_repeat(db: Database, audit: Audit) -> bool:
    """For a call that did not pass through the relay. It notes nothing."""
    return bool(_known(db, _keys([audit.reply_id or audit.id, *marks_of_twins(audit)])))


def _known(db: Database, keys: Iterable[int]) -> set[int]:
    return {key for (key,) in sql.among(db, "SELECT id FROM calls WHERE id IN ({})", keys)}


def is_counted(db: Database, name: str) -> bool:
    """`name` is the provider's id of the reply, or else that of the audit."""
    return bool(counted_among(db, [name]))


def counted_among(db: Database, names: list[str]) -> set[str]:
    by_key = dict(zip(_keys(names), names, strict=True))
    return {by_key[key] for key in _known(db, by_key)}


def _keys(names: list[str]) -> list[int]:
    return list(map(_key, names))


def _key(name: str) -> int:
    """A database's integers have a sign."""
    return xxh3_64_intdigest(name.encode(errors="replace")) >> 1
