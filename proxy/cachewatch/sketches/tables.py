"""The sketches' queries, for SQLite and PostgreSQL. They see only keyed digests and sealed values."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from cachewatch import sql
from cachewatch.conversations.index import PER_KEY, Filed
from cachewatch.databases import Database

NOTE_BYTES = 128
"""A row of a shelf, with its index."""

Shelf = Literal["sizes", "stubs", "servers"]
"""Small values by key: the token counts of blocks, what is left of forgotten conversations, and what was learnt."""
Notes = Mapping[Shelf, Mapping[int, bytes]]
SHARES: dict[Shelf, float] = {"sizes": 1 / 4, "stubs": 1 / 8, "servers": 1 / 64}
"""Of the room. Sketches get what these leave."""

_KIND = "sketches"
_COLUMNS = ("last_seen", "saved_at", "tip", "stub", "keys", "sketch")


class SketchRow(NamedTuple):
    id: str
    last_seen: int
    tip: int
    stub: bytes
    keys: list[int]
    """One that is listed twice will also find its stub, as the tip does."""
    sketch: bytes


def capacity(shelf: Shelf, max_bytes: int) -> int:
    return max(1, int(max_bytes * SHARES[shelf] / NOTE_BYTES))


def count(db: Database, table: str = "conversations") -> int:
    return int(db.execute(f"SELECT count(*) FROM {table}").fetchone()[0])


def find(db: Database, keys: Sequence[int]) -> dict[int, list[Filed]]:
    """Of the conversations under each key, those that began last."""
    oldest = f"SELECT n FROM keys WHERE key = wanted.column1 ORDER BY n DESC LIMIT 1 OFFSET {PER_KEY - 1}"
    query = (
        f"SELECT key, id, last_seen FROM (VALUES {', '.join(['(?)'] * len(keys))}) AS wanted"
        " CROSS JOIN keys CROSS JOIN conversations"
        f" WHERE key = wanted.column1 AND keys.n >= coalesce(({oldest}), 0) AND conversations.n = keys.n"
        " ORDER BY keys.n DESC"
    )
    found = defaultdict(list)
    for key, conversation, last_seen in db.execute(query, keys):
        found[key].append(Filed(conversation, last_seen))
    return found


def latest(db: Database) -> int:
    """The `last_seen` of the conversation that was saved last."""
    found = db.execute("SELECT last_seen FROM conversations ORDER BY saved_at DESC, n DESC LIMIT 1").fetchone()
    return int(found[0]) if found else 0


def last_seen(db: Database, conversation: str) -> int:
    found = db.execute("SELECT last_seen FROM conversations WHERE id = ?", (conversation,)).fetchone()
    return int(found[0]) if found else 0


def sketch(db: Database, conversation: str) -> bytes | None:
    found = db.execute("SELECT sketch FROM conversations WHERE id = ?", (conversation,)).fetchone()
    return found[0] if found else None


def notes(db: Database, shelf: Shelf, keys: Iterable[int]) -> dict[int, bytes]:
    return dict(sql.among(db, f"SELECT key, value FROM {shelf} WHERE key IN ({{}})", keys))


class Written(NamedTuple):
    added: int
    """Conversations that had no row."""
    left: set[str]
    """Those that another process was writing. The caller tries them again."""


class _Filing(NamedTuple):
    number: int
    last_seen: int
    keys: set[int]


_UNFILED = _Filing(0, 0, set())


def put(db: Database, rows: Sequence[SketchRow], now: float) -> Written:
    """Call it within a transaction. A row never replaces that of a later round."""
    ids = {row.id for row in rows}
    granted = sql.claim(db, _KIND, ids)
    stored = _filings(db, granted)
    due = [row for row in rows if row.id in granted and row.last_seen >= stored.get(row.id, _UNFILED).last_seen]
    values = [(it.id, it.last_seen, now, it.tip, it.stub, array("q", it.keys).tobytes(), it.sketch) for it in due]
    sql.insert(db, f"conversations (id, {', '.join(_COLUMNS)})", values, sql.or_update("id", *_COLUMNS))
    added = _filings(db, granted - stored.keys())
    new_keys = []
    for row in due:
        number, _, filed = stored.get(row.id) or added[row.id]._replace(keys=set())
        _unfile(db, number, filed.difference(row.keys))
        new_keys += [(key, number) for key in set(row.keys) - filed]
    sql.insert(db, "keys", new_keys, "ON CONFLICT DO NOTHING")
    return Written(len(added), ids - granted)


def _filings(db: Database, conversations: Iterable[str]) -> dict[str, _Filing]:
    rows = sql.among(db, "SELECT id, n, last_seen, keys FROM conversations WHERE id IN ({})", conversations)
    return {id: _Filing(number, last_seen, set(array("q", keys))) for id, number, last_seen, keys in rows}


def _unfile(db: Database, number: int, keys: Iterable[int]) -> None:
    for chunk in sql.chunks(keys):
        db.execute(f"DELETE FROM keys WHERE n = ? AND key IN ({sql.marks(len(chunk))})", (number, *chunk))


def shelve(db: Database, shelf: Shelf, values: Mapping[int, bytes], now: float) -> None:
    """Replicas write the same notes, so they do it outside a transaction, and in one order."""
    rows = [(key, now, values[key]) for key in sorted(values)]
    sql.insert(db, shelf, rows, sql.or_update("key", "saved_at", "value"))


def oldest(db: Database, before: float, most: int) -> list[str]:
    query = "SELECT id FROM conversations WHERE saved_at < ? ORDER BY saved_at LIMIT ?"
    return [conversation for (conversation,) in db.execute(query, (before, most))]


def forget(db: Database, conversations: Collection[str]) -> int:
    """Call it within a transaction. Only their stubs are left. Returns how many it forgot."""
    granted = [(conversation,) for conversation in sql.claim(db, _KIND, conversations)]
    forgotten = sql.take(db, "conversations", ["id"], granted, "n, saved_at, tip, stub, keys")
    stubs: dict[int, sql.Row] = {}
    for number, saved_at, tip, stub, packed_keys in forgotten:
        listed = Counter(array("q", packed_keys))
        _unfile(db, number, listed)
        ends = [key for key, times in listed.items() if times > 1]
        stubs |= {key: (key, saved_at, stub) for key in (tip, *ends)}
    sql.insert(db, "stubs", [stubs[key] for key in sorted(stubs)], sql.or_update("key", "saved_at", "value"))
    return len(forgotten)


def expire_notes(db: Database, before: float) -> None:
    for table in (*SHARES, "warnings", "keys_in_use"):
        db.execute(sql.delete_free(db, table, "saved_at < ?"), (before,))
