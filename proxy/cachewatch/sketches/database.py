"""The sketches' own SQLite database, within a size and an age. It sees only keyed digests and sealed values."""

import math
import time
from array import array
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from cachewatch import believed_time
from cachewatch.conversations.index import PER_KEY, Filed
from cachewatch.sqlite_files import Schema, give_back_free_pages, open_file, used_bytes, writing

FILE_NAME = "sketches.sqlite3"
EXPIRY_INTERVAL_S = 3600.0
NOTE_BYTES = 128
"""A row of a shelf, with its index."""

Shelf = Literal["sizes", "stubs", "servers"]
"""Small values by key: the token counts of blocks, what is left of forgotten conversations, and what was learnt."""
_SHARES: dict[Shelf, float] = {"sizes": 1 / 4, "stubs": 1 / 8, "servers": 1 / 64}
"""Of the room. Sketches get what these leave."""

SCHEMA = Schema(
    "file of sketches",
    int.from_bytes(b"cwsk"),
    (
        (
            # The sketch comes last, so that reading the other columns does not touch its pages.
            "CREATE TABLE conversations (n INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE,"
            " last_seen INTEGER NOT NULL, saved_at REAL NOT NULL, tip INTEGER NOT NULL, stub BLOB NOT NULL,"
            " keys BLOB NOT NULL, sketch BLOB NOT NULL)",
            "CREATE INDEX conversations_by_age ON conversations (saved_at)",
            "CREATE TABLE keys (key INTEGER NOT NULL, n INTEGER NOT NULL, PRIMARY KEY (key, n)) WITHOUT ROWID",
            believed_time.TABLE,
            *(
                f"CREATE TABLE {shelf} (key INTEGER NOT NULL UNIQUE, saved_at REAL NOT NULL, value BLOB NOT NULL)"
                for shelf in ("sizes", "stubs", "servers")
            ),
        ),
    ),
)


class Row(NamedTuple):
    id: str
    last_seen: int
    tip: int
    stub: bytes
    keys: set[int]
    sketch: bytes


class SketchDatabase:
    """With no path it is in memory."""

    def __init__(self, path: Path | None, max_bytes: int, max_age_s: float) -> None:
        self._max_bytes, self._max_age_s = max_bytes, max_age_s
        self._db = open_file(path, SCHEMA)
        # What is deleted was sealed, and overwriting it would double the writes.
        self._db.execute("PRAGMA secure_delete = OFF")
        self._next_expiry = 0.0
        self.size_bytes = self.conversations = 0
        self.write([], {})

    def close(self) -> None:
        self._db.close()

    def last_seen(self) -> int:
        found = self._db.execute("SELECT last_seen FROM conversations ORDER BY saved_at DESC, n DESC").fetchone()
        return int(found[0]) if found else 0

    def find(self, key: int) -> list[Filed]:
        """Of the conversations under one key, those that began last."""
        query = "SELECT id, last_seen FROM keys JOIN conversations USING (n) WHERE key = ? ORDER BY keys.n DESC LIMIT ?"
        return list(map(Filed._make, self._db.execute(query, (key, PER_KEY))))

    def sketch(self, conversation: str) -> bytes | None:
        found = self._db.execute("SELECT sketch FROM conversations WHERE id = ?", (conversation,)).fetchone()
        return found[0] if found else None

    def note(self, shelf: Shelf, key: int) -> bytes | None:
        found = self._db.execute(f"SELECT value FROM {shelf} WHERE key = ?", (key,)).fetchone()
        return found[0] if found else None

    def write(self, rows: Iterable[Row], notes: Mapping[Shelf, Mapping[int, bytes]]) -> None:
        now = time.time()
        with writing(self._db):
            for row in rows:
                self._put(row, now)
            for shelf, values in notes.items():
                self._shelve(shelf, values, now)
            has_pruned = self._prune(now)
        if has_pruned:
            give_back_free_pages(self._db)

    def forget(self, conversation: str) -> None:
        with writing(self._db):
            for (number,) in self._db.execute("SELECT n FROM conversations WHERE id = ?", (conversation,)).fetchall():
                self._forget(number)

    def _put(self, row: Row, now: float) -> None:
        found = self._db.execute("SELECT n, keys FROM conversations WHERE id = ?", (row.id,)).fetchone()
        values = (row.last_seen, now, row.tip, row.stub, array("q", row.keys), row.sketch)
        if found:
            number, filed = found[0], set(array("q", found[1]))
            columns = "last_seen = ?, saved_at = ?, tip = ?, stub = ?, keys = ?, sketch = ?"
            self._db.execute(f"UPDATE conversations SET {columns} WHERE n = ?", (*values, number))
        else:
            insert = "INSERT INTO conversations VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)"
            number, filed = self._db.execute(insert, (row.id, *values)).lastrowid, set()
            self.conversations += 1
        self._unfile(number, filed - row.keys)
        self._db.executemany("INSERT OR IGNORE INTO keys VALUES (?, ?)", [(key, number) for key in row.keys - filed])

    def _unfile(self, number: int, keys: Iterable[int]) -> None:
        self._db.executemany("DELETE FROM keys WHERE key = ? AND n = ?", [(key, number) for key in keys])

    def _shelve(self, shelf: Shelf, values: Mapping[int, bytes], now: float) -> None:
        upsert = "ON CONFLICT (key) DO UPDATE SET saved_at = excluded.saved_at, value = excluded.value"
        rows = [(key, now, value) for key, value in values.items()]
        self._db.executemany(f"INSERT INTO {shelf} VALUES (?, ?, ?) {upsert}", rows)
        capacity = max(1, int(self._max_bytes * _SHARES[shelf] / NOTE_BYTES))
        self._db.execute(f"DELETE FROM {shelf} WHERE rowid <= (SELECT max(rowid) FROM {shelf}) - ?", (capacity,))

    def _prune(self, now: float) -> bool:
        is_due = time.monotonic() >= self._next_expiry
        if is_due:
            self._next_expiry = time.monotonic() + min(EXPIRY_INTERVAL_S, self._max_age_s)
            self._expire(believed_time.advance(self._db, now) - self._max_age_s)
        self.size_bytes = used_bytes(self._db)
        is_full = self.size_bytes > self._max_bytes
        while self.size_bytes > self._max_bytes and self._forget_oldest(before=math.inf):
            self.size_bytes = used_bytes(self._db)
        return is_due or is_full

    def _expire(self, oldest: float) -> None:
        while self._forget_oldest(before=oldest):
            pass
        for shelf in _SHARES:
            self._db.execute(f"DELETE FROM {shelf} WHERE saved_at < ?", (oldest,))
        (self.conversations,) = self._db.execute("SELECT count(*) FROM conversations").fetchone()

    def _forget_oldest(self, before: float) -> bool:
        query = "SELECT n FROM conversations WHERE saved_at < ? ORDER BY saved_at LIMIT 1"
        found = self._db.execute(query, (before,)).fetchone()
        if found:
            self._forget(found[0])
        return found is not None

    def _forget(self, number: int) -> None:
        """Only its stub is left."""
        query = "SELECT saved_at, tip, stub, keys FROM conversations WHERE n = ?"
        saved_at, tip, stub, keys = self._db.execute(query, (number,)).fetchone()
        self._db.execute("DELETE FROM conversations WHERE n = ?", (number,))
        self._unfile(number, array("q", keys))
        self._shelve("stubs", {tip: stub}, saved_at)
        self.conversations -= 1
