"""Opens a schema in PostgreSQL, and migrates it, also when several replicas start at once."""

from typing import TYPE_CHECKING

from cachewatch.databases import Database, HistoryError, Schema, closed_on_error
from cachewatch.postgres.address import DatabaseAddress

if TYPE_CHECKING:
    from cachewatch.postgres.connection import Connection

MIGRATION_TIMEOUT_S = 600
"""A migration may rewrite a large table, and the other replicas wait for it."""


def connect(address: DatabaseAddress, schema: Schema, timeout_s: float) -> "Connection":
    # The driver takes a fifth of a second to load.
    from cachewatch.postgres.connection import Connection

    return Connection(address, schema, timeout_s)


def open_schema(address: DatabaseAddress, schema: Schema, timeout_s: float) -> "Connection":
    """For writing, at the latest version."""
    db = connect(address, schema, timeout_s)
    with closed_on_error(db):
        if version_of(db, address, schema) < len(schema.migrations):
            db.set_timeout(MIGRATION_TIMEOUT_S)
            _migrate(db, address, schema)
            db.set_timeout(timeout_s)
    return db


def version_of(db: Database, address: DatabaseAddress, schema: Schema) -> int:
    """0 for a database that does not have the schema yet."""
    query = "SELECT 1 FROM pg_tables WHERE schemaname = ? AND tablename = 'schema_version'"
    return check_version(db, address, schema) if db.execute(query, (schema.namespace,)).fetchone() else 0


def check_version(db: Database, address: DatabaseAddress, schema: Schema) -> int:
    """Within a transaction, it also keeps a migration from starting."""
    (version,) = db.execute(f"SELECT number FROM {schema.namespace}.schema_version").fetchone()
    if version > len(schema.migrations):
        raise HistoryError(
            f"the {schema.noun} at {address} is from a newer cachewatch "
            f"(schema {version}; this one knows {len(schema.migrations)}) and was left as it is; upgrade this one"
        )
    return int(version)


def _migrate(db: "Connection", address: DatabaseAddress, schema: Schema) -> None:
    # The lock comes before the transaction, which then sees all that the replica before it has made.
    db.execute("SELECT pg_advisory_lock(?)", (schema.application_id,))
    with db.transaction():
        version = version_of(db, address, schema)
        if version == 0:
            _create_namespace(db, schema)
        db.execute("LOCK TABLE schema_version")
        schema.migrate(db, version)
        db.execute("UPDATE schema_version SET number = ?", (len(schema.migrations),))
    db.execute("SELECT pg_advisory_unlock(?)", (schema.application_id,))


def _create_namespace(db: Database, schema: Schema) -> None:
    # An administrator may have made it for a role that may not.
    if not db.execute("SELECT 1 FROM pg_namespace WHERE nspname = ?", (schema.namespace,)).fetchone():
        db.execute(f"CREATE SCHEMA {schema.namespace}")
    db.execute(f"CREATE TABLE {schema.namespace}.schema_version AS SELECT 0 AS number")
