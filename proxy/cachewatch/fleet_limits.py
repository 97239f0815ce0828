"""The age and the size that a fleet keeps. A process whose settings name none follows the last one that did.

Otherwise one `cachewatch run` with nothing but the fleet's URL would prune the fleet's history down to the defaults.
"""

from pydantic import ByteSize

from cachewatch import sql
from cachewatch.config import History
from cachewatch.databases import Database

TABLE = "CREATE TABLE fleet_limits (name TEXT PRIMARY KEY, value REAL NOT NULL)"
NAMES = {"max_age_days", "max_bytes"}


def agree(db: Database, settings: History) -> History:
    """Notes the limits that the settings name, and returns the settings with the fleet's in place of the defaults."""
    if not sql.is_shared(db):
        return settings
    named = [(name, float(getattr(settings, name))) for name in sorted(NAMES & settings.model_fields_set)]
    sql.insert(db, "fleet_limits", named, sql.or_update("name", "value"))
    limits = dict(db.execute("SELECT name, value FROM fleet_limits").fetchall()) | dict(named)
    max_bytes = ByteSize(limits.get("max_bytes", settings.max_bytes))
    return settings.model_copy(update=limits | {"max_bytes": max_bytes})
