"""Opening and migrating a SQLite file that several processes share, and what its failures mean to a user."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cachewatch.databases import Database, HistoryError, Schema, Undecodable, closed_on_error

BUSY_TIMEOUT_S = 5.0
MAX_WAL_BYTES = 8 * 2**20


@contextmanager
def explained(path: Path, schema: Schema) -> Iterator[None]:
    """Turns what SQLite and the disk raise into a message that says what to do."""
    try:
        yield
    except (Undecodable, UnicodeDecodeError):
        raise _damaged(path, schema) from None
    except OSError as error:
        problem = f"{error.strerror}; choose another --data-dir"
        raise HistoryError(f"cannot use the {schema.noun} at {path}: {problem}") from None
    except sqlite3.DatabaseError as error:
        code = _code(error)
        # A changed byte in the schema shows as a plain SQL error, and one in a name as an error with no code.
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, 0):
            raise _damaged(path, schema) from None
        advice = {
            sqlite3.SQLITE_FULL: "free some space or lower history.max_bytes",
            sqlite3.SQLITE_BUSY: "another program is holding it",
        }.get(code, "check the folder's free space and permissions")
        raise HistoryError(f"cannot use the {schema.noun} at {path}: {error}; {advice}") from None


def _code(error: sqlite3.Error) -> int:
    code: int = getattr(error, "sqlite_errorcode", 0)
    return code & 0xFF


def _damaged(path: Path, schema: Schema) -> HistoryError:
    advice = "move it away to start a new one"
    return HistoryError(f"the {schema.noun} at {path} is damaged and was left as it is; {advice}")


@contextmanager
def writing(db: sqlite3.Connection) -> Iterator[None]:
    """Takes the write lock first, so that a read-merge-write cannot interleave with another process's."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def used_bytes(db: sqlite3.Connection) -> int:
    pages, free, size = (
        db.execute(f"PRAGMA {it}").fetchone()[0] for it in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size)


def give_back_free_pages(db: sqlite3.Connection, most_pages: int = 0) -> None:
    """With no limit, all of them."""
    # Run as a script: `execute` would stop after the first freed page.
    db.executescript(f"PRAGMA incremental_vacuum({most_pages})")


def check_version(db: Database, path: Path | None, schema: Schema) -> int:
    version, application, tables = db.execute(
        "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_user_version, pragma_application_id"
    ).fetchone()
    noun, known = schema.noun, len(schema.migrations)
    if application != schema.application_id and (tables or version):
        raise HistoryError(f"{path} is not a cachewatch {noun} and was left as it is; choose another --data-dir")
    if version > known:
        raise HistoryError(
            f"the {noun} at {path} is from a newer cachewatch (schema {version}; this one knows {known}) "
            "and was left as it is; upgrade, or choose another --data-dir"
        )
    return int(version)


def open_file(path: Path | None, schema: Schema) -> sqlite3.Connection:
    """For writing, at the latest version. With no path the database is in memory, for one thread at a time."""
    if path is None:
        db = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        _migrate(db, path, schema)
        return db
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # SQLite gives its side files the mode of this one. An existing file must not be opened here, because closing
    # any descriptor drops every lock that this process holds on the file.
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    db = sqlite3.connect(path, timeout=BUSY_TIMEOUT_S, isolation_level=None)
    with closed_on_error(db):
        version = check_version(db, path, schema)
        _enter_wal_mode(db, new=version == 0)
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute(f"PRAGMA journal_size_limit = {MAX_WAL_BYTES}")
        if version < len(schema.migrations):
            _migrate(db, path, schema)
    return db


def open_read_only(path: Path) -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?mode=ro"
    return sqlite3.connect(uri, uri=True, timeout=BUSY_TIMEOUT_S, isolation_level=None)


def _enter_wal_mode(db: sqlite3.Connection, new: bool) -> None:
    """SQLite does not wait for the lock here, which matters when two processes create the file at once."""
    deadline = time.monotonic() + BUSY_TIMEOUT_S
    while True:
        try:
            if new:
                db.execute("PRAGMA auto_vacuum = INCREMENTAL")
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def _migrate(db: sqlite3.Connection, path: Path | None, schema: Schema) -> None:
    with writing(db):
        schema.migrate(db, check_version(db, path, schema))
        db.execute(f"PRAGMA application_id = {schema.application_id}")
        db.execute(f"PRAGMA user_version = {len(schema.migrations)}")
