"""The history's schema, as the steps that lead to it. SQLite and PostgreSQL take the same steps."""

from collections.abc import Sequence

from cachewatch import believed_time, fleet_limits
from cachewatch.databases import Statement
from cachewatch.history.findings import adopt_from_schema_1
from cachewatch.history.outlay import fill_lost_usd


def _rebuilt(table: str, columns: str, kept: str = "") -> tuple[str, ...]:
    """SQLite cannot change a table's key in place. `kept` names the old columns, if there are new ones."""
    return (
        f"ALTER TABLE {table} RENAME TO earlier",
        f"CREATE TABLE {table} ({columns})",
        f"INSERT INTO {table} {kept} SELECT * FROM earlier",
        "DROP TABLE earlier",
    )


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
    (
        # A sum may now have several rows: see `cachewatch.sql`.
        *_rebuilt("totals", "app TEXT NOT NULL, span INTEGER NOT NULL, start INTEGER NOT NULL, tally BLOB NOT NULL"),
        "CREATE INDEX totals_by_slot ON totals (span, app, start)",
        *_rebuilt(
            "finding_totals",
            "app TEXT NOT NULL, span INTEGER NOT NULL, start INTEGER NOT NULL, basis TEXT NOT NULL,"
            " nature TEXT NOT NULL, of_app TEXT NOT NULL, finding TEXT NOT NULL, record BLOB NOT NULL",
        ),
        "CREATE INDEX finding_totals_by_slot ON finding_totals (span, app, start, finding)",
        *_rebuilt(
            "tags",
            "key TEXT NOT NULL, value TEXT NOT NULL, tagged TEXT NOT NULL, app TEXT NOT NULL, time REAL NOT NULL",
        ),
        "CREATE INDEX tags_by_value ON tags (key, value, tagged)",
        "CREATE INDEX tags_by_scope ON tags (tagged)",
        *_rebuilt("tagged_conversations", "tagged TEXT NOT NULL, conversation TEXT NOT NULL, time REAL NOT NULL"),
        "CREATE INDEX tagged_by_scope ON tagged_conversations (tagged, conversation)",
        "CREATE INDEX tagged_by_conversation ON tagged_conversations (conversation)",
        *_rebuilt("loans", "writer TEXT NOT NULL, pieces INTEGER NOT NULL, time REAL NOT NULL"),
        "CREATE INDEX loans_by_writer ON loans (writer)",
        *_rebuilt(
            "incidents",
            "time REAL NOT NULL, app TEXT NOT NULL, conversation TEXT, error TEXT, record BLOB NOT NULL, tagged TEXT,"
            " n INTEGER PRIMARY KEY AUTOINCREMENT",
            kept="(time, app, conversation, error, record, tagged)",
        ),
        "CREATE INDEX incidents_by_time ON incidents (time)",
        "CREATE INDEX incidents_by_conversation ON incidents (conversation, time)",
        # Replicas store a conversation's rounds in any order. The earlier rows are in order, and come first.
        "ALTER TABLE audits ADD COLUMN round INTEGER NOT NULL DEFAULT 0",
        "DROP INDEX audits_by_conversation",
        "CREATE INDEX audits_by_conversation ON audits (conversation, round, n)",
        # With the number in it, PostgreSQL finds a late page of requests without reading the rows before.
        "DROP INDEX audits_by_time",
        "CREATE INDEX audits_by_time ON audits (time, n)",
        "CREATE TABLE cut_days (start INTEGER NOT NULL)",
        "CREATE TABLE postponed (n INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, subject TEXT NOT NULL,"
        " record BLOB NOT NULL)",
        "CREATE TABLE unstored (id TEXT PRIMARY KEY, time REAL NOT NULL, app TEXT NOT NULL, result TEXT NOT NULL,"
        " reason TEXT, requests INTEGER NOT NULL, tokens INTEGER NOT NULL, usd REAL NOT NULL,"
        " unpriced INTEGER NOT NULL)",
        "CREATE TABLE copies (id TEXT PRIMARY KEY)",
        fleet_limits.TABLE,
    ),
)
"""Step N takes version N to N + 1. A released step is never edited: append a new one."""
