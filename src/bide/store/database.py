"""The SQLite connection and its transactions."""

import logging
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NoReturn

from bide.core.crash import crash_point
from bide.core.errors import BideError
from bide.store.sql import Sql, run_callbacks

_JOINED = nullcontext()


class StoreError(BideError):
    pass


class TransientError(StoreError):
    """Only a shared store raises these. The same request may well succeed if it is made again."""


class Conflict(TransientError):
    """Another machine changed something first, and nothing was saved."""


class StoreUnreachable(TransientError):
    """If it struck during a commit, that may or may not have been made."""


class Database(Sql):
    def __init__(self, connection: sqlite3.Connection, path: str) -> None:
        self._connection = connection
        self._path = path
        self._durable: bool | None = None
        self._must_sync = False
        self._on_commit: list[Callable[[], object]] = []

    def transaction(self, *, durable: bool = True) -> AbstractContextManager[None]:
        if self._connection.in_transaction:
            self._must_sync |= durable
            return _JOINED
        return self._outermost(durable)

    @contextmanager
    def _outermost(self, durable: bool) -> Iterator[None]:
        if durable != self._durable:
            self._execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._durable = durable
        self._must_sync = durable
        self._execute("BEGIN IMMEDIATE")
        try:
            yield
            self._execute("COMMIT")
        except BaseException:
            self._connection.rollback()
            self._on_commit.clear()
            raise
        if self._must_sync and not durable:
            self._sync_log()
        crash_point("commit")
        callbacks, self._on_commit = self._on_commit, []
        run_callbacks(callbacks)

    def after_commit(self, callback: Callable[[], object]) -> None:
        if self._connection.in_transaction:
            self._on_commit.append(callback)
        else:
            callback()

    def write(self, sql: str, *values: object, durable: bool | None = None) -> int:
        with self.transaction(durable=not self._connection.in_transaction if durable is None else durable):
            return self._execute(sql, values).rowcount

    def rows(self, sql: str, *values: object) -> list[Any]:
        try:
            return self._execute(sql, values).fetchall()
        except sqlite3.DatabaseError as error:  # damage may show only at a later row
            self._fail(error)

    def script(self, sql: str) -> None:
        """Outside any transaction. Unlike `rows`, it runs a statement that returns nothing to its very end."""
        try:
            self._connection.executescript(sql)
        except sqlite3.DatabaseError as error:
            self._fail(error)

    def close(self) -> None:
        self._connection.close()

    def _sync_log(self) -> None:
        """SQLite cannot be told to sync once a transaction has begun. This is what it would have done."""
        try:
            with open(f"{self._path}-wal", "r+b") as log:
                os.fsync(log.fileno())
        except OSError as error:
            logging.getLogger("bide").warning("a commit could not be synced: %s", error)

    def _execute(self, sql: str, values: tuple[object, ...] = ()) -> sqlite3.Cursor:
        try:
            return self._connection.execute(sql, values)
        except UnicodeEncodeError:
            # Names typed by a caller can hold bytes that are not UTF-8.
            texts = (v.encode(errors="backslashreplace").decode() if isinstance(v, str) else v for v in values)
            return self._execute(sql, tuple(texts))
        except sqlite3.DatabaseError as error:
            self._fail(error)

    def _fail(self, error: sqlite3.DatabaseError) -> NoReturn:
        if isinstance(error, sqlite3.IntegrityError):
            raise error
        raise StoreError(f"cannot use {self._path}: {error}. Run `bide doctor`.") from error


def prefix_range(prefix: str) -> tuple[str, str]:
    """The bounds for `BETWEEN` that select the values starting with `prefix`, by index."""
    return prefix, prefix + "\U0010ffff"
