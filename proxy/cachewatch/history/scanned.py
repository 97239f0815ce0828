"""Which transcripts have been read, and how far. A file goes by a digest of its path."""

import os
import sqlite3
from collections.abc import Mapping
from pathlib import Path

import msgspec
from xxhash import xxh3_64_hexdigest

from cachewatch.sqlite_files import writing


class Scanned(msgspec.Struct, frozen=True, kw_only=True):
    client: str
    size: int
    modified_ns: int
    first_call: str | None
    """The name of its earliest call. Once retention has removed that, the file has something to add again."""
    last_time: float
    skipped: dict[str, int]


def find(db: sqlite3.Connection, path: Path) -> Scanned | None:
    found = db.execute("SELECT record FROM scanned_files WHERE id = ?", (_id(path),)).fetchone()
    return msgspec.msgpack.decode(found[0], type=Scanned) if found else None


def note(db: sqlite3.Connection, files: Mapping[Path, Scanned]) -> None:
    rows = [(_id(path), msgspec.msgpack.encode(state)) for path, state in files.items()]
    with writing(db):
        db.executemany(
            "INSERT INTO scanned_files VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET record = excluded.record", rows
        )


def recall_replays(db: sqlite3.Connection) -> bytes:
    found = db.execute("SELECT record FROM scanned_replays").fetchone()
    return bytes(found[0]) if found else b""


def keep_replays(db: sqlite3.Connection, packed: bytes) -> None:
    """Only those of the latest report."""
    with writing(db):
        db.execute("DELETE FROM scanned_replays")
        db.execute("INSERT INTO scanned_replays VALUES (?)", (packed,))


def _id(path: Path) -> str:
    return xxh3_64_hexdigest(os.fsencode(os.path.abspath(path)))
