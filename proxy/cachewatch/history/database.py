"""Where the database lives, its schema and migrations, and what its failures mean to a user."""

import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from cachewatch.config import Config
from cachewatch.errors import UserError
from cachewatch.history.codec import Undecodable

FILE_NAME = "history.sqlite3"
APPLICATION_ID = int.from_bytes(b"cawa")
BUSY_TIMEOUT_S = 5.0
MAX_WAL_BYTES = 8 * 2**20

MIGRATIONS: Sequence[Sequence[str]] = (
    (
        "CREATE TABLE audits (n INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL, time REAL NOT NULL,"
        " app TEXT NOT NULL, conversation TEXT NOT NULL, record BLOB NOT NULL)",
        "CREATE INDEX audits_by_id ON audits (id)",
        "CREATE INDEX audits_by_time ON audits (time)",
        "CREATE INDEX audits_by_app ON audits (app, time)",
        "CREATE INDEX audits_by_conversation ON audits (conversation)",
        "CREATE TABLE conversations (id TEXT PRIMARY KEY, app TEXT NOT NULL, parent TEXT, model TEXT,"
        " time REAL NOT NULL, usd REAL NOT NULL, tokens INTEGER NOT NULL, tally BLOB NOT NULL)",
        "CREATE INDEX conversations_by_time ON conversations (time, app, parent)",
        "CREATE INDEX conversations_by_parent ON conversations (parent, time)",
        "CREATE TABLE totals (app TEXT NOT NULL, span INTEGER NOT NULL, start INTEGER NOT NULL, tally BLOB NOT NULL,"
        " PRIMARY KEY (app, span, start))",
        "CREATE TABLE revision (number INTEGER NOT NULL)",
        "INSERT INTO revision VALUES (0)",
    ),
    ("CREATE TABLE loans (writer TEXT PRIMARY KEY, pieces INTEGER NOT NULL, time REAL NOT NULL)",),
)
"""Step N takes version N to N + 1. A released step is never edited: append a new one."""


class HistoryError(UserError):
    """The history cannot be read or written. The file is as it was."""


def history_path(config: Config) -> Path:
    return (config.data_dir or platformdirs.user_data_path("cachewatch", appauthor=False)) / FILE_NAME


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turns what SQLite and the disk raise into a message that says what to do."""
    try:
        yield
    except (Undecodable, UnicodeDecodeError):
        raise _damaged(path) from None
    except OSError as error:
        raise HistoryError(f"cannot use the history at {path}: {error.strerror}; choose another --data-dir") from None
    except sqlite3.DatabaseError as error:
        code = _code(error)
        # A changed byte in the schema shows as a plain SQL error, and one in a name as an error with no code.
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, 0):
            raise _damaged(path) from None
        advice = {
            sqlite3.SQLITE_FULL: "free some space or lower history.max_bytes",
            sqlite3.SQLITE_BUSY: "another program is holding it",
        }.get(code, "check the folder's free space and permissions")
        raise HistoryError(f"cannot use the history at {path}: {error}; {advice}") from None


def _code(error: sqlite3.Error) -> int:
    code: int = getattr(error, "sqlite_errorcode", 0)
    return code & 0xFF


def _damaged(path: Path) -> HistoryError:
    return HistoryError(f"the history at {path} is damaged and was left as it is; move it away to start a new one")


@contextmanager
def writing(db: sqlite3.Connection) -> Iterator[None]:
    """Takes the write lock first, so that a read-merge-write cannot interleave with another process's."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def check_version(db: sqlite3.Connection, path: Path) -> int:
    version, application, tables = db.execute(
        "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_user_version, pragma_application_id"
    ).fetchone()
    if application != APPLICATION_ID and (tables or version):
        raise HistoryError(f"{path} is not a cachewatch history and was left as it is; choose another --data-dir")
    if version > len(MIGRATIONS):
        raise HistoryError(
            f"the history at {path} is from a newer cachewatch (schema {version}; this one knows {len(MIGRATIONS)}) "
            "and was left as it is; upgrade, or choose another --data-dir"
        )
    return int(version)


def open_for_writing(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # SQLite gives its side files the mode of this one. An existing file must not be opened here, because closing
    # any descriptor drops every lock that this process holds on the file.
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    db = sqlite3.connect(path, timeout=BUSY_TIMEOUT_S, isolation_level=None)
    with _closed_on_error(db):
        version = check_version(db, path)
        _enter_wal_mode(db, new=version == 0)
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute(f"PRAGMA journal_size_limit = {MAX_WAL_BYTES}")
        if version < len(MIGRATIONS):
            _migrate(db, path)
    return db


def open_for_reading(path: Path) -> sqlite3.Connection:
    """A history that does not exist yet reads as an empty one."""
    if path.exists():
        uri = f"{path.absolute().as_uri()}?mode=ro"
        db = sqlite3.connect(uri, uri=True, timeout=BUSY_TIMEOUT_S, isolation_level=None)
        with _closed_on_error(db):
            version = check_version(db, path)
        if version == len(MIGRATIONS):
            return db
        db.close()
        if version:
            return open_for_writing(path)
    db = sqlite3.connect(":memory:", isolation_level=None)
    _migrate(db, path)
    return db


@contextmanager
def _closed_on_error(db: sqlite3.Connection) -> Iterator[None]:
    try:
        yield
    except BaseException:
        db.close()
        raise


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


def _migrate(db: sqlite3.Connection, path: Path) -> None:
    with writing(db):
        for step in MIGRATIONS[check_version(db, path) :]:
            for statement in step:
                db.execute(statement)
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
