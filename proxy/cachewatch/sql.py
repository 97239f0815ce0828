"""The few operations that SQLite and PostgreSQL do differently. Every other statement is the same for both.

SQLite has one writer at a time. PostgreSQL has many, and none may wait for another. Two operations see to that:

- `take` removes the rows of a sum that nobody else is working on, for the caller to add to and insert again. A writer
  that gets none inserts its own part, so a sum may have several rows. Readers add them up, and the next `take` joins
  them.
- `claim` is for what must stay one row. It says which subjects the caller has to itself until its transaction ends.
  The caller leaves the others for later.

On SQLite, every row is free and every claim is granted.
"""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, TypeVar, cast

from xxhash import xxh32_intdigest

from cachewatch import sqlite_files
from cachewatch.databases import Database, Rows
from cachewatch.postgres import size

if TYPE_CHECKING:
    from cachewatch.postgres.connection import Connection

T = TypeVar("T")
Row = Sequence[Any]

MAX_ROWS = 200 if sqlite3.sqlite_version_info >= (3, 32) else 75
"""In one statement. SQLite allows an expression a depth of 1,000, and before 3.32 a statement 999 values."""
LOCKS_PER_KIND = 1024
"""Subjects share locks, because a server with its default settings has room for only 6,400."""


def is_shared(db: Database) -> bool:
    return not isinstance(db, sqlite3.Connection)


def on_server(db: Database) -> "Connection":
    """For a database that is shared."""
    return cast("Connection", db)


def writing(db: Database) -> AbstractContextManager[None]:
    if isinstance(db, sqlite3.Connection):
        return sqlite_files.writing(db)
    return on_server(db).transaction()


def used_bytes(db: Database) -> int:
    return sqlite_files.used_bytes(db) if isinstance(db, sqlite3.Connection) else size.used_bytes(db)


def marks(count: int) -> str:
    return ", ".join("?" * count)


def chunks(items: Iterable[T], most: int = MAX_ROWS) -> Iterator[list[T]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, most)):
        yield chunk


def insert(db: Database, table: str, rows: Iterable[Row], tail: str = "") -> None:
    """`table` may name columns."""
    for chunk in chunks(rows):
        _insert(db, table, chunk, tail)


def insert_new(db: Database, table: str, rows: Iterable[Row]) -> set[Any]:
    """Passes over the rows whose first column, `id`, the table has, and returns the ids of the others."""
    new = set()
    for chunk in chunks(rows):
        if is_shared(db):
            new |= {key for (key,) in _insert(db, table, chunk, "ON CONFLICT DO NOTHING RETURNING id")}
        else:
            ids = {row[0] for row in chunk}
            new |= ids - {key for (key,) in among(db, f"SELECT id FROM {table} WHERE id IN ({{}})", ids)}
            _insert(db, table, chunk, "ON CONFLICT DO NOTHING")
    return new


def _insert(db: Database, table: str, rows: Sequence[Row], tail: str) -> Rows:
    one_row = f"({marks(len(rows[0]))})"
    if isinstance(db, sqlite3.Connection):
        # A connection keeps its statements with their last values. One for each number of rows would hold many records.
        return db.executemany(f"INSERT INTO {table} VALUES {one_row} {tail}", rows)
    values = ", ".join([one_row] * len(rows))
    return db.execute(f"INSERT INTO {table} VALUES {values} {tail}", list(chain.from_iterable(rows)))


def or_update(key: str, *columns: str) -> str:
    """The tail of an `insert` that overwrites a row with the same key."""
    return f"ON CONFLICT ({key}) DO UPDATE SET " + ", ".join(f"{column} = excluded.{column}" for column in columns)


def among(db: Database, query: str, items: Iterable[object], values: Mapping[str, object] | None = None) -> list[Any]:
    """Runs a query that has `IN ({})` for the items, and returns its rows. `values` are for its other placeholders."""
    rows = []
    for chunk in chunks(items):
        if values is None:
            # SQLite searches all names for each named placeholder.
            rows += db.execute(query.format(marks(len(chunk))), chunk).fetchall()
            continue
        named = {f"item{number}": item for number, item in enumerate(chunk)}
        rows += db.execute(query.format(", ".join(f":{name}" for name in named)), {**named, **values}).fetchall()
    return rows


def take(db: Database, table: str, columns: Sequence[str], keys: Iterable[Row], returned: str = "*") -> list[Any]:
    """Removes and returns the free rows whose `columns` equal one of the keys."""
    condition = " AND ".join(f"{column} = ?" for column in columns)
    taken = []
    for chunk in chunks(keys):
        where = " OR ".join([f"({condition})"] * len(chunk))
        taken += take_where(db, table, where, list(chain.from_iterable(chunk)), returned)
    return taken


def take_where(db: Database, table: str, where: str, values: Row = (), returned: str = "*") -> list[Any]:
    if is_shared(db):
        return db.execute(f"{delete_free(db, table, where)} RETURNING {returned}", values).fetchall()
    # The SQLite of several systems that are still in use is too old for RETURNING.
    taken = db.execute(f"SELECT {returned} FROM {table} WHERE {where}", values).fetchall()
    db.execute(delete_free(db, table, where), values)
    return taken


def delete_free(db: Database, table: str, where: str) -> str:
    """The statement that deletes those of the rows that no other transaction holds."""
    if not is_shared(db):
        return f"DELETE FROM {table} WHERE {where}"
    return f"DELETE FROM {table} WHERE ctid = ANY(ARRAY(SELECT ctid FROM {table} WHERE {where} FOR UPDATE SKIP LOCKED))"


def claim(db: Database, kind: str, subjects: Collection[str]) -> set[str]:
    """Returns those that were granted."""
    if not is_shared(db) or not subjects:
        return set(subjects)
    locks = {subject: xxh32_intdigest(subject.encode(errors="replace")) % LOCKS_PER_KIND for subject in subjects}
    query = "SELECT lock FROM unnest(?::int[]) AS lock WHERE pg_try_advisory_xact_lock(hashtext(?), lock)"
    granted = {lock for (lock,) in db.execute(query, (list(set(locks.values())), f"cachewatch {kind}"))}
    return {subject for subject, lock in locks.items() if lock in granted}


def claim_all(db: Database, kind: str) -> bool:
    """For work that only one process at a time may do."""
    return bool(claim(db, kind, [""]))
