"""Counts of the requests that the history lacks. They lie in a plain file, as it could not take them.

A replica also hands its counts to the shared history once that is back, so that the whole fleet's reports have them.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import astuple
from xxhash import xxh3_128_hexdigest

from cachewatch import sql
from cachewatch.config import Config
from cachewatch.databases import Database
from cachewatch.history import revision
from cachewatch.history.database import history_path
from cachewatch.history.selection import Selection
from cachewatch.summary.counters import Cost
from cachewatch.summary.tally import Tally
from cachewatch.vocabulary import Result

FILE_NAME = "unstored.jsonl"
REPLICA_FILE_NAME = "unstored-shared.jsonl"
"""The same folder may hold a SQLite history, which lacks none of these."""
MAX_BYTES = 2**20
"""Past it, the older half goes."""


class Missing(msgspec.Struct, frozen=True):
    time: float
    """Of the latest of them."""
    app: str
    result: Result
    reason: str | None
    spend: Cost

    def tally(self) -> Tally:
        if self.result == "ok":
            return Tally(unstored=self.spend)
        return Tally({self.result: self.spend.count}, {self.result: self.reason} if self.reason else {})


def file_of(config: Config) -> Path:
    return history_path(config).with_name(REPLICA_FILE_NAME if config.history.url else FILE_NAME)


def append(path: Path, rows: Iterable[Missing]) -> None:
    """Raises OSError."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        # The line break comes first, so that a line that a full disk cut short swallows no other.
        file.write(b"".join(b"\n" + msgspec.json.encode(row) for row in rows))
        size_bytes = file.tell()
    if size_bytes > MAX_BYTES:
        kept = read(path)
        path.unlink()
        append(path, kept[len(kept) // 2 :])


def read(path: Path) -> list[Missing]:
    rows = []
    with suppress(OSError):
        for line in path.read_bytes().splitlines():
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                rows.append(msgspec.json.decode(line, type=Missing))
    return rows


def drop_before(path: Path, time: float) -> None:
    rows = read(path)
    kept = [row for row in rows if row.time >= time]
    if len(kept) < len(rows):
        path.unlink(missing_ok=True)
        if kept:
            append(path, kept)


def hand_over(db: Database, path: Path) -> None:
    """Moves the counts from the file into the database. Should that be cut short, the next try counts none twice."""
    handed = path.with_suffix(".handed")
    while handed.exists() or path.exists():
        if not handed.exists():
            path.rename(handed)
        with sql.writing(db):
            share(db, read(handed))
        handed.unlink(missing_ok=True)


def share(db: Database, rows: Iterable[Missing]) -> None:
    """Call it within a transaction. A row that the database has is passed over."""
    values = [
        (xxh3_128_hexdigest(msgspec.json.encode(row)), row.time, row.app, row.result, row.reason, *astuple(row.spend))
        for row in rows
    ]
    if sql.insert_new(db, "unstored", values):
        revision.advance(db)


def read_shared(db: Database, selection: Selection) -> list[Missing]:
    """The selection must have no tags."""
    query = (
        "SELECT max(time), app, result, max(reason), sum(requests), sum(tokens), sum(usd), sum(unpriced)"
        f" FROM unstored WHERE {selection.where('unstored')} GROUP BY app, result"
    )
    return [
        Missing(time, app, result, reason, Cost(int(requests), int(tokens), usd, int(unpriced)))
        for time, app, result, reason, requests, tokens, usd, unpriced in db.execute(query, selection.values())
    ]
