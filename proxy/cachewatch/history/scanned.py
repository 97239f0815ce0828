"""Which transcripts have been read, and how far. A file goes by a digest of its path."""

import os
import socket
from collections.abc import Mapping
from pathlib import Path

import msgspec
from xxhash import xxh3_64_hexdigest

from cachewatch import sql
from cachewatch.databases import Database


class Scanned(msgspec.Struct, frozen=True, kw_only=True):
    client: str
    size: int
    modified_ns: int
    first_call: str | None
    """The name of its earliest call. Once retention has removed that, the file has something to add again."""
    last_time: float
    skipped: dict[str, int]


def find(db: Database, path: Path) -> Scanned | None:
    found = db.execute("SELECT record FROM scanned_files WHERE id = ?", (_id(db, path),)).fetchone()
    return msgspec.msgpack.decode(found[0], type=Scanned) if found else None


def note(db: Database, files: Mapping[Path, Scanned]) -> None:
    rows = [(_id(db, path), msgspec.msgpack.encode(state)) for path, state in files.items()]
    with sql.writing(db):
        sql.insert(db, "scanned_files", rows, sql.or_update("id", "record"))


def recall_replays(db: Database) -> bytes:
    found = db.execute("SELECT record FROM scanned_replays").fetchone()
    return bytes(found[0]) if found else b""


def keep_replays(db: Database, packed: bytes) -> None:
    """Only those of the latest report."""
    with sql.writing(db):
        db.execute("DELETE FROM scanned_replays")
        db.execute("INSERT INTO scanned_replays VALUES (?)", (packed,))


def _id(db: Database, path: Path) -> str:
    """Two machines that share a history may have different files at one path."""
    machine = socket.gethostname() if sql.is_shared(db) else ""
    return xxh3_64_hexdigest(os.fsencode(machine + os.path.abspath(path)))
