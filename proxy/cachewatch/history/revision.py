"""A number that changes whenever the history does, so that a live page knows when to ask again."""

from cachewatch import sql
from cachewatch.databases import Database


def read(db: Database) -> int:
    return int(db.execute("SELECT sum(number) FROM revision").fetchone()[0])


def advance(db: Database) -> None:
    parts = sql.take_where(db, "revision", "true")
    db.execute("INSERT INTO revision VALUES (?)", (1 + sum(number for (number,) in parts),))
