"""Reads the history again and again. A connection to a server is kept, as a new one is slow to open and to warm."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from cachewatch import sql
from cachewatch.databases import Database, HistoryError
from cachewatch.history import database
from cachewatch.history.database import Place
from cachewatch.history.reader import Reader, read_history
from cachewatch.postgres.address import DatabaseAddress


class KeptHistory:
    """For one thread."""

    def __init__(self, place: Place) -> None:
        self._place = place
        self._db: Database | None = None

    @contextmanager
    def read(self) -> Iterator[Reader]:
        """As `read_history`."""
        if not isinstance(self._place, DatabaseAddress):
            with read_history(self._place) as reader:
                yield reader
            return
        db = self._begin()
        try:
            with database.explained(self._place):
                yield Reader(db)
        finally:
            self._end(db)

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def _begin(self) -> Database:
        if self._db:
            # The server may have restarted, or been migrated, since the last read.
            with suppress(HistoryError):
                sql.on_server(self._db).begin_at_once()
                database.check_version(self._db, self._place)
                return self._db
            self.close()
        self._db = database.open_for_reading(self._place)
        self._db.execute("BEGIN")
        return self._db

    def _end(self, db: Database) -> None:
        with suppress(HistoryError):
            # A database that has no history yet was read as an empty one in memory.
            if sql.is_shared(db):
                db.execute("ROLLBACK")
                return
        self.close()
