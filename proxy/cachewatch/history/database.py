"""Where the history lives, and its schema."""

import sqlite3
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import platformdirs

from cachewatch import believed_time, sqlite_files
from cachewatch.config import Config
from cachewatch.history.findings import adopt_from_schema_1
from cachewatch.history.outlay import fill_lost_usd
from cachewatch.sqlite_files import BUSY_TIMEOUT_S, Schema, Statement, closed_on_error, open_file
from cachewatch.sqlite_files import HistoryError as HistoryError

FILE_NAME = "history.sqlite3"
APPLICATION_ID = int.from_bytes(b"cawa")

MIGRATIONS: Sequence[Sequence[Statement]] = (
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
    (
        "CREATE TABLE loans (writer TEXT PRIMARY KEY, pieces INTEGER NOT NULL, time REAL NOT NULL)",
        "CREATE TABLE incidents (time REAL NOT NULL, app TEXT NOT NULL, conversation TEXT, error TEXT,"
        " record BLOB NOT NULL, tagged TEXT)",
        "CREATE INDEX incidents_by_time ON incidents (time)",
        "CREATE INDEX incidents_by_conversation ON incidents (conversation, time)",
        believed_time.TABLE,
        "ALTER TABLE conversations ADD COLUMN run TEXT NOT NULL DEFAULT ''",
        "UPDATE conversations SET run = id",
        "CREATE INDEX conversations_by_run ON conversations (run)",
        "ALTER TABLE conversations ADD COLUMN start REAL NOT NULL DEFAULT 0",
        "UPDATE conversations"
        " SET start = coalesce((SELECT min(time) FROM audits WHERE conversation = conversations.id), time)",
        "ALTER TABLE conversations ADD COLUMN session TEXT",
        "ALTER TABLE conversations ADD COLUMN user_id TEXT",
        "ALTER TABLE audits ADD COLUMN tagged TEXT",
        "ALTER TABLE audits ADD COLUMN trace_id TEXT",
        "CREATE INDEX audits_by_tags ON audits (tagged, time) WHERE tagged IS NOT NULL",
        "CREATE INDEX audits_by_trace ON audits (trace_id) WHERE trace_id IS NOT NULL",
        "CREATE TABLE tags (key TEXT NOT NULL, value TEXT NOT NULL, tagged TEXT NOT NULL, app TEXT NOT NULL,"
        " time REAL NOT NULL, PRIMARY KEY (key, value, tagged))",
        "CREATE INDEX tags_by_scope ON tags (tagged)",
        "CREATE TABLE tagged_conversations (tagged TEXT NOT NULL, conversation TEXT NOT NULL, time REAL NOT NULL,"
        " PRIMARY KEY (tagged, conversation))",
        "CREATE INDEX tagged_by_conversation ON tagged_conversations (conversation)",
        "CREATE TABLE finding_totals (app TEXT NOT NULL, span INTEGER NOT NULL, start INTEGER NOT NULL,"
        " basis TEXT NOT NULL, nature TEXT NOT NULL, of_app TEXT NOT NULL, finding TEXT NOT NULL, record BLOB NOT NULL,"
        " PRIMARY KEY (app, span, start, basis, nature, of_app, finding))",
        "CREATE TABLE findings (id TEXT PRIMARY KEY, watched_in TEXT, time REAL NOT NULL, record BLOB NOT NULL)",
        "CREATE INDEX findings_by_app ON findings (watched_in)",
        "CREATE TABLE unsliced AS SELECT max(time) AS latest FROM audits",
        "ALTER TABLE conversations ADD COLUMN lost_usd REAL NOT NULL DEFAULT 0",
        fill_lost_usd,
        "CREATE TABLE calls (id INTEGER PRIMARY KEY, time REAL NOT NULL)",
        "CREATE INDEX calls_by_time ON calls (time)",
        "CREATE TABLE scanned_files (id TEXT PRIMARY KEY, record BLOB NOT NULL)",
        "CREATE TABLE scanned_replays (record BLOB NOT NULL)",
        adopt_from_schema_1,
    ),
)
"""Step N takes version N to N + 1. A released step is never edited: append a new one."""


def _schema() -> Schema:
    return Schema("history", APPLICATION_ID, MIGRATIONS)


def history_path(config: Config) -> Path:
    return (config.data_dir or platformdirs.user_data_path("cachewatch", appauthor=False)) / FILE_NAME


def explained(path: Path) -> AbstractContextManager[None]:
    return sqlite_files.explained(path, _schema())


def check_version(db: sqlite3.Connection, path: Path) -> int:
    return sqlite_files.check_version(db, path, _schema())


def open_for_writing(path: Path) -> sqlite3.Connection:
    return open_file(path, _schema())


def open_for_reading(path: Path) -> sqlite3.Connection:
    """A history that does not exist yet reads as an empty one."""
    if path.exists():
        uri = f"{path.absolute().as_uri()}?mode=ro"
        db = sqlite3.connect(uri, uri=True, timeout=BUSY_TIMEOUT_S, isolation_level=None)
        with closed_on_error(db):
            version = check_version(db, path)
        if version == len(MIGRATIONS):
            return db
        db.close()
        if version:
            return open_for_writing(path)
    return open_file(None, _schema())
