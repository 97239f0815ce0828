"""Copies a folder's sketches to a fleet, so that the conversations that are under way go on there."""

import time
from array import array
from contextlib import closing
from pathlib import Path

from cachewatch import sql
from cachewatch.config import Config
from cachewatch.databases import Database
from cachewatch.postgres.address import DatabaseAddress
from cachewatch.postgres.schemas import open_schema
from cachewatch.sketches import database, fleet_key, key, tables
from cachewatch.sketches.home import key_of
from cachewatch.sketches.schema import SCHEMA
from cachewatch.sketches.tables import SHARES, SketchRow
from cachewatch.sqlite_files import explained, open_read_only

TIMEOUT_S = 30.0
SKETCHES_PER_STEP = 20
"""One can take a megabyte."""


class OtherKey(Exception):
    """The sketches are sealed under a key that is not the fleet's."""


def copy_sketches(config: Config, folder: Path, address: DatabaseAddress) -> None:
    """A fleet that has no key yet takes the folder's. Raises OtherKey, and UserError."""
    path = folder / database.FILE_NAME
    if not path.exists():
        return
    if (folder / key.FILE_NAME).exists():
        own = key.key_in(folder)
        if own != (key_of(config, address) if config.history.digest_key else fleet_key.key_at(address, own)):
            raise OtherKey
    with (
        explained(path, SCHEMA),
        closing(open_read_only(path)) as source,
        closing(open_schema(address, SCHEMA, TIMEOUT_S)) as target,
    ):
        _copy(source, target)


def _copy(source: Database, target: Database) -> None:
    stored = source.execute("SELECT id, last_seen, tip, stub, keys, sketch FROM conversations ORDER BY n")
    rows = (
        SketchRow(id, seen, tip, stub, list(array("q", keys)), sketch) for id, seen, tip, stub, keys, sketch in stored
    )
    for chunk in sql.chunks(rows, SKETCHES_PER_STEP):
        with sql.writing(target):
            tables.put(target, chunk, time.time())
    for shelf in SHARES:
        notes = source.execute(f"SELECT key, saved_at, value FROM {shelf} ORDER BY key")
        sql.insert(target, shelf, notes, "ON CONFLICT DO NOTHING")
