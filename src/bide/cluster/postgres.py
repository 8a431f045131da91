"""The PostgreSQL connection and its transactions.

Queries block the daemon's loop, as SQLite's do, so each has a deadline. Once the connection is lost they all fail at
once, until a thread has made a new one: an outage stalls the loop one time, not once for every query.
"""

import asyncio
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any, TypeVar

import psycopg
from psycopg import errors
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict

from bide.core.errors import Refusal
from bide.store.database import Conflict, StoreError, StoreUnreachable
from bide.store.sql import Revised, Sql, run_callbacks

T = TypeVar("T")

ANSWER_SECONDS = 5.0
_CONFLICTS = (errors.DeadlockDetected, errors.LockNotAvailable, errors.SerializationFailure, errors.UniqueViolation)
_REVISION = re.compile(r'"revision":(\d+)')  # inside a JSON string a quote is escaped, so only the field can match
# The user's own URL may override these.
_DEFAULTS = {
    "connect_timeout": "5",
    "application_name": "bide",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
}
# A machine that freezes inside a transaction loses it, rather than keep its rows from the others.
# A plan made without the values would scan a whole table for some of the queries that have a LIMIT.
SESSION = """SELECT set_config('search_path', 'bide', FALSE), set_config('bide.machine', %s, FALSE),
    set_config('lock_timeout', '2s', FALSE), set_config('idle_in_transaction_session_timeout', '15s', FALSE),
    set_config('default_transaction_isolation', 'read committed', FALSE),
    set_config('plan_cache_mode', 'force_custom_plan', FALSE)"""


class PostgresConnection(psycopg.Connection[Any]):
    patience: float | None = ANSWER_SECONDS

    def wait(self, gen: PQGen[T], interval: float = 0.1, timeout: float | None = None) -> T:
        """A server that is frozen, or cut off, never sends the error that its own timeouts would."""
        return super().wait(gen, interval, timeout or self.patience)


class Address:
    """A database's URL, which may hold a password and so is never shown."""

    def __init__(self, url: str) -> None:
        try:
            self.parts: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url) | {"client_encoding": "UTF8"}
        except (psycopg.Error, ValueError):
            raise Refusal(
                "cluster.database is not a PostgreSQL URL. Write it like postgresql://USER@HOST:5432/NAME."
            ) from None

    def __str__(self) -> str:
        parts = self.parts
        return f"PostgreSQL at {parts.get('host', 'localhost')}:{parts.get('port', 5432)}/{parts.get('dbname', '')}"

    def connect(self, machine: str) -> PostgresConnection:
        connection = None
        try:
            connection = PostgresConnection.connect(autocommit=True, **self.parts)
            connection.execute(SESSION, [machine])
        except psycopg.Error as error:
            if connection:
                connection.close()
            raise self.unreachable(error) from None
        return connection

    def unreachable(self, error: psycopg.Error) -> StoreUnreachable:
        return StoreUnreachable(
            f"cannot reach {self}: {cause(error)}. Nothing is lost. `bide doctor` checks the cluster."
        )


def cause(error: psycopg.Error) -> str:
    """Only the first line. The rest may quote a row."""
    return " ".join(str(error).partition("\n")[0].rpartition("failed: ")[2].split()).rstrip(".")


class Postgres(Sql):
    def __init__(self, address: Address, machine: str) -> None:
        self.address = address
        self.writer = machine
        self.trouble = f"not yet connected to {address}."  # why there is no connection
        self.lost = asyncio.Event()
        self._connection: PostgresConnection | None = None
        self._since = time.monotonic()  # when the connection was made, or lost
        self.open = False  # a transaction is
        self.begun = False  # and it has used the server
        self._must_sync = False
        self._on_commit: list[Callable[[], object]] = []

    @property
    def connected(self) -> bool:
        return self._connection is not None

    @property
    def steady_for(self) -> float:
        """How long the connection has lasted."""
        return time.monotonic() - self._since if self._connection else 0

    @property
    def down_for(self) -> float:
        return 0 if self._connection else time.monotonic() - self._since

    def attach(self, connection: PostgresConnection) -> None:
        self._connection, self._since = connection, time.monotonic()

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection, self._since = None, time.monotonic()

    @contextmanager
    def transaction(self, *, durable: bool = True) -> Iterator[None]:
        """It begins with its first query, so one that turns out to need only the local tables needs no server."""
        if self.open:
            self._must_sync |= durable
            yield
            return
        self.open, self._must_sync = True, durable
        try:
            yield
            if self.begun:
                self._execute("COMMIT" if self._must_sync else "SET LOCAL synchronous_commit = off; COMMIT")
        except BaseException:
            self._on_commit.clear()
            if self.begun and self._connection:
                with suppress(StoreError):
                    self._execute("ROLLBACK")
            raise
        finally:
            self.open = self.begun = False
        callbacks, self._on_commit = self._on_commit, []
        run_callbacks(callbacks)

    def insist(self) -> None:
        """Make the open transaction durable, however it was begun."""
        self._must_sync = True

    def after_commit(self, callback: Callable[[], object]) -> None:
        if self.open:
            self._on_commit.append(callback)
        else:
            callback()

    def write(self, sql: str, *values: object, durable: bool | None = None) -> int:
        with self.transaction(durable=not self.open if durable is None else durable):
            return self._query(sql, values).rowcount

    def rows(self, sql: str, *values: object) -> list[Any]:
        return self._query(sql, values).fetchall()

    def locking(self, sql: str) -> str:
        return f"{sql} FOR NO KEY UPDATE" if self.open else sql

    def revise(self, table: str, document: Revised) -> None:
        sql = self.locking(f"SELECT substring(doc FROM ?) FROM {table} WHERE id = ?")
        found = self.column(sql, _REVISION.pattern, document.id)
        # A record too damaged to show its revision may be replaced by anybody.
        if found and found[0] is not None and int(found[0]) != document.revision:
            raise Conflict(f"another machine keeps changing {table.removesuffix('s')} {document.id}. Try again.")
        document.revision += 1

    def _query(self, sql: str, values: tuple[object, ...]) -> psycopg.Cursor[Any]:
        if self.open and not self.begun:
            self._execute("BEGIN")
            self.begun = True
        return self._execute(_translated(sql), [_storable(v) if isinstance(v, str) else v for v in values])

    def _execute(self, sql: str, values: list[object] | None = None) -> psycopg.Cursor[Any]:
        if not (connection := self._connection):
            raise StoreUnreachable(self.trouble)
        try:
            return connection.execute(sql, values, prepare=False if values is None else None)
        except _CONFLICTS as error:
            raise Conflict(f"another machine is in the way ({cause(error)}). Try again.") from None
        except psycopg.Error as error:
            # With no state it never came from the server. One that only reads has been replaced by a failover.
            lost = isinstance(error, psycopg.OperationalError) and not error.sqlstate
            if not (lost or connection.closed or isinstance(error, errors.ReadOnlySqlTransaction)):
                raise StoreError(f"cannot use {self.address}: {cause(error)}. Run `bide doctor`.") from None
            self.close()
            self.trouble = str(self.address.unreachable(error))
            self.lost.set()
            raise StoreUnreachable(self.trouble) from None


@lru_cache(maxsize=512)
def _translated(sql: str) -> str:
    return re.sub(r"(?<=[ (])\+(?=[a-z])", "", sql).replace("%", "%%").replace("?", "%s")


def _storable(text: str) -> str:
    """Names typed by a caller can hold NUL, or bytes that are not UTF-8."""
    return (text if text.isascii() else text.encode(errors="backslashreplace").decode()).replace("\0", "\\x00")
