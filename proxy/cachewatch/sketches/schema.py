"""The sketches' schema, as the steps that lead to it. A released step is never edited: append a new one."""

from cachewatch import believed_time, fleet_limits
from cachewatch.databases import Schema

SCHEMA = Schema(
    "store of sketches",
    int.from_bytes(b"cwsk"),
    "cachewatch_sketches",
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
        (
            # Only a fleet fills these.
            "CREATE TABLE warnings (key INTEGER PRIMARY KEY, saved_at REAL NOT NULL)",
            "CREATE TABLE made_key (id INTEGER PRIMARY KEY, secret BLOB NOT NULL)",
            "CREATE TABLE keys_in_use (fingerprint BLOB PRIMARY KEY, saved_at REAL NOT NULL)",
            fleet_limits.TABLE,
        ),
    ),
)
