"""Where the history lives, and how it is opened: a SQLite file, or with `history.url` a PostgreSQL database."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import platformdirs

from cachewatch import sqlite_files
from cachewatch.config import Config
from cachewatch.databases import Database, Schema, Undecodable, closed_on_error
from cachewatch.databases import HistoryError as HistoryError
from cachewatch.history.migrations import MIGRATIONS as MIGRATIONS
from cachewatch.postgres import schemas
from cachewatch.postgres.address import DatabaseAddress
from cachewatch.sqlite_files import open_file, open_read_only

FILE_NAME = "history.sqlite3"
APPLICATION_ID = int.from_bytes(b"cawa")
WRITE_TIMEOUT_S = 10
READ_TIMEOUT_S = 30
"""These two are for one statement on PostgreSQL."""

READ_MEMORY = "32MB"
"""A sorted list joins all conversations, fastest by hashing. With the default of 4 MB, 30,000 would spill to disk."""

Place = Path | DatabaseAddress


def schema() -> Schema:
    return Schema("history", APPLICATION_ID, "cachewatch", MIGRATIONS)


def history_path(config: Config) -> Path:
    """Of the SQLite file. Its folder is the data folder, also where the history is in PostgreSQL."""
    return (config.data_dir or platformdirs.user_data_path("cachewatch", appauthor=False)) / FILE_NAME


def history_of(config: Config) -> Place:
    """Where the configuration keeps the history."""
    url = config.history.url
    return DatabaseAddress(url.get_secret_value()) if url else history_path(config)


def explained(place: Place) -> AbstractContextManager[None]:
    return sqlite_files.explained(place, schema()) if isinstance(place, Path) else _with_damage_explained(place)


@contextmanager
def _with_damage_explained(address: DatabaseAddress) -> Iterator[None]:
    """A connection explains every other failure itself."""
    try:
        yield
    except Undecodable:
        raise HistoryError(f"the history at {address} has a damaged record and was left as it is") from None


def check_version(db: Database, place: Place) -> int:
    if isinstance(place, Path):
        return sqlite_files.check_version(db, place, schema())
    return schemas.check_version(db, place, schema())


def open_for_writing(place: Place) -> Database:
    if isinstance(place, Path):
        return open_file(place, schema())
    return schemas.open_schema(place, schema(), WRITE_TIMEOUT_S)


def open_for_reading(place: Place) -> Database:
    """A history that does not exist yet reads as an empty one."""
    if isinstance(place, Path) and not place.exists():
        return open_file(None, schema())
    db, version = _read_only_file(place) if isinstance(place, Path) else _read_only_server(place)
    if version == len(MIGRATIONS):
        return db
    db.close()
    if not version:
        return open_file(None, schema())
    open_for_writing(place).close()
    return open_for_reading(place)


def _read_only_file(path: Path) -> tuple[Database, int]:
    db = open_read_only(path)
    with closed_on_error(db):
        return db, check_version(db, path)


def _read_only_server(address: DatabaseAddress) -> tuple[Database, int]:
    db = schemas.connect(address, schema(), READ_TIMEOUT_S)
    with closed_on_error(db):
        # A transaction then sees one snapshot, as in SQLite. The best plan depends on the period that is asked for.
        db.configure(
            default_transaction_isolation="repeatable read",
            default_transaction_read_only="on",
            plan_cache_mode="force_custom_plan",
            work_mem=READ_MEMORY,
            enable_mergejoin="off",
        )
        return db, schemas.version_of(db, address, schema())
