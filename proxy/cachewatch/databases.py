"""What SQLite and PostgreSQL have in common here: a connection, a schema with its migrations, and their failures."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

from cachewatch.errors import UserError

Values = Sequence[Any] | Mapping[str, Any]
"""For the `?` or the `:name` of a query."""


class Rows(Protocol):
    def fetchone(self) -> Any: ...

    def fetchall(self) -> list[Any]: ...

    def __iter__(self) -> Iterator[Any]: ...


class Database(Protocol):
    """A connection of `sqlite3` is one as it stands. Queries are written as SQLite takes them."""

    def execute(self, query: str, values: Values = ..., /) -> Rows: ...

    def close(self) -> None: ...


Statement = str | Callable[[Database], None]


class Schema(NamedTuple):
    noun: str
    """What messages call it."""
    application_id: int
    """Marks a SQLite file."""
    namespace: str
    """Holds its tables in PostgreSQL."""
    migrations: Sequence[Sequence[Statement]]

    def migrate(self, db: Database, version: int) -> None:
        """From `version` to the latest. Call it within a transaction."""
        for step in self.migrations[version:]:
            for statement in step:
                if callable(statement):
                    statement(db)
                else:
                    db.execute(statement)


class HistoryError(UserError):
    """A database cannot be read or written. It is as it was."""


class Undecodable(Exception):
    """A stored record is damaged."""


@contextmanager
def closed_on_error(db: Database) -> Iterator[None]:
    try:
        yield
    except BaseException:
        db.close()
        raise
