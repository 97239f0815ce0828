"""One connection to PostgreSQL. No call waits for ever, and every failure is a message without the password."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.adapt import Dumper
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.numeric import Int8BinaryDumper

from cachewatch.databases import HistoryError, Rows, Schema, Values, closed_on_error
from cachewatch.postgres.address import DatabaseAddress
from cachewatch.postgres.spelling import respelt
from cachewatch.postgres.watchdog import Watchdog
from cachewatch.text import printable

CONNECT_TIMEOUT_S = 3
GRACE_S = 0.5
"""The server gets this long to report its own timeout, before the connection is cut."""
MAX_IDLE_IN_TRANSACTION_S = 30
"""The server then ends the transaction, so that a replica that is frozen or cut off holds nothing."""

_DEFAULTS = {"connect_timeout": str(CONNECT_TIMEOUT_S), "fallback_application_name": "cachewatch"}


class UnstorableValue(HistoryError, ValueError):
    """The server would refuse it at every try. `sqlite3` raises a ValueError or an OverflowError for such a value."""


class _TextDumper(Dumper):
    """PostgreSQL's text cannot hold a NUL."""

    def dump(self, text: str) -> bytes:
        return text.replace("\0", "\N{REPLACEMENT CHARACTER}").encode()


class Connection:
    def __init__(self, address: DatabaseAddress, schema: Schema, timeout_s: float) -> None:
        """`timeout_s` is for each statement."""
        self._address, self._schema, self._timeout_s = address, schema, timeout_s
        try:
            settings: dict[str, Any] = _DEFAULTS | conninfo_to_dict(address.url) | {"client_encoding": "utf8"}
        except (psycopg.Error, UnicodeError):
            # The driver's message would quote a part of the URL.
            raise self._failure("history.url has a parameter that PostgreSQL does not know") from None
        try:
            self._connection = psycopg.connect(**settings, autocommit=True, cursor_factory=psycopg.RawCursor)
        except (psycopg.Error, UnicodeError) as error:
            raise self._failure(_reason(error)) from None
        self._connection.adapters.register_dumper(str, _TextDumper)
        # The driver would choose a type for each number by its size, and prepare a statement for each choice.
        self._connection.adapters.register_dumper(int, Int8BinaryDumper)
        self._watchdog = Watchdog(self._connection.fileno())
        with closed_on_error(self):
            self._check_encoding()
            self.configure(
                search_path=schema.namespace,
                statement_timeout=f"{timeout_s}s",
                idle_in_transaction_session_timeout=f"{MAX_IDLE_IN_TRANSACTION_S}s",
                default_transaction_isolation="read committed",
                # Compiling a query takes longer than any of these takes to run.
                jit="off",
            )

    def _check_encoding(self) -> None:
        encoding = self._connection.info.parameter_status("server_encoding")
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise self._failure(f"its encoding {encoding} cannot hold every name; make a database with ENCODING 'UTF8'")

    def configure(self, **settings: str) -> None:
        calls = ", ".join(["set_config(?, ?, false)"] * len(settings))
        self.execute(f"SELECT {calls}", [part for setting in settings.items() for part in setting])

    def set_timeout(self, timeout_s: float) -> None:
        self.configure(statement_timeout=f"{timeout_s}s")
        self._timeout_s = timeout_s

    def begin_at_once(self) -> None:
        """Fails as soon as a new connection would, if the server has frozen since the last statement."""
        timeout_s, self._timeout_s = self._timeout_s, CONNECT_TIMEOUT_S
        try:
            self.execute("BEGIN")
        finally:
            self._timeout_s = timeout_s

    def execute(self, query: str, values: Values = (), /) -> Rows:
        query, names = respelt(query)
        ordered = [values[name] for name in names] if isinstance(values, Mapping) else values
        self._watchdog.due = time.monotonic() + self._timeout_s + GRACE_S
        try:
            return self._connection.execute(query, ordered, binary=True)
        except (psycopg.DataError, psycopg.errors.ProgramLimitExceeded) as error:
            # The server's message may quote the value.
            raise UnstorableValue(*self._failure(f"it refused a value ({type(error).__name__})").args) from None
        except psycopg.Error as error:
            is_late = self._watchdog.has_cut or isinstance(error, psycopg.errors.QueryCanceled)
            raise self._failure(f"no answer in {self._timeout_s:g} s" if is_late else _reason(error)) from None
        finally:
            self._watchdog.due = math.inf

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.execute("BEGIN")
        try:
            yield
        except BaseException:
            with suppress(HistoryError):
                self.execute("ROLLBACK")
            raise
        self.execute("COMMIT")

    def close(self) -> None:
        self._watchdog.stop()
        self._connection.close()

    def _failure(self, reason: str) -> HistoryError:
        reason = printable(self._address.without_password(reason))
        return HistoryError(f"cannot use the {self._schema.noun} at {self._address}: {reason}")


def _reason(error: Exception) -> str:
    """Further lines quote the query or give hints."""
    return " ".join(str(error).partition("\n")[0].split()).rstrip(".") or type(error).__name__
