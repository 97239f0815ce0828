"""The time by which stored data expires. It follows the clock, but waits before it believes a long leap forward.

A clock that is wrong once would otherwise delete everything. A long pause looks the same, so after one, old data stays
until the new time has held for half a day.
"""

from cachewatch.databases import Database

MAX_LEAP_S = 7 * 86_400
"""A week without traffic is ordinary."""
PROOF_S = 12 * 3600

TABLE = "CREATE TABLE clock (believed REAL NOT NULL, leapt_to REAL)"


def advance(db: Database, now: float, last_write: float | None = None) -> float:
    """Call it within a transaction. `last_write` stands in for a file that has never noted a time."""
    noted = db.execute("SELECT believed, leapt_to FROM clock").fetchone()
    believed, leapt_to = noted or (now if last_write is None else last_write, None)
    if leapt_to is not None and now >= leapt_to + PROOF_S:
        believed, leapt_to = leapt_to, None
    if now <= believed + MAX_LEAP_S:
        believed, leapt_to = now, None
    elif leapt_to is None or now < leapt_to:
        leapt_to = now
    db.execute("DELETE FROM clock")
    db.execute("INSERT INTO clock VALUES (?, ?)", (believed, leapt_to))
    return float(believed)
