"""The digest key of a fleet that has no `history.digest_key`. It is made once, and lies in the database."""

import time
from contextlib import closing

from cachewatch import sql
from cachewatch.databases import Database
from cachewatch.postgres.address import DatabaseAddress
from cachewatch.postgres.schemas import open_schema
from cachewatch.sketches.key import DigestKey
from cachewatch.sketches.schema import SCHEMA

TIMEOUT_S = 3.0
"""The relay waits for the key before it listens."""


def key_at(address: DatabaseAddress, offered: DigestKey | None = None) -> DigestKey:
    """The first key that is offered becomes the fleet's. Raises HistoryError."""
    with closing(open_schema(address, SCHEMA, TIMEOUT_S)) as db:
        offer(db, offered or DigestKey())
        return DigestKey(db.execute("SELECT secret FROM made_key").fetchone()[0])


def offer(db: Database, key: DigestKey) -> None:
    db.execute("INSERT INTO made_key VALUES (1, ?) ON CONFLICT DO NOTHING", (key.secret,))


def has_rival(db: Database, key: DigestKey, since: float) -> bool:
    """Notes that the key is in use, and says whether another has been since that time."""
    fingerprint = key.derived("fingerprint")
    sql.insert(db, "keys_in_use", [(fingerprint, time.time())], sql.or_update("fingerprint", "saved_at"))
    query = "SELECT 1 FROM keys_in_use WHERE fingerprint <> ? AND saved_at > ?"
    return db.execute(query, (fingerprint, since)).fetchone() is not None
