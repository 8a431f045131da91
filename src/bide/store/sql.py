"""What a table needs of a database. A table that takes this may be on PostgreSQL, so its SQL must suit both."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any, Protocol, TypeVar

from bide.core import codec
from bide.core.tasks import Topics, log

T = TypeVar("T")


def having_field(name: str, text: str) -> str:
    """The pattern, for `LIKE ? ESCAPE '!'`, of a document that has this text under this name."""
    pair = codec.encode({name: text})[1:-1]
    return "%" + re.sub("[!%_]", r"!\g<0>", pair) + "%"


class Revised(Protocol):
    id: str
    revision: int


def run_callbacks(callbacks: list[Callable[[], object]]) -> None:
    """After a commit, which stands whatever they do. One that breaks must not cost the others their turn."""
    for callback in callbacks:
        try:
            callback()
        except Exception:
            log.exception("a step after a commit broke")


class Sql(ABC):
    """Values are marked `?`. A `+` before a column keeps SQLite off that column's index, and is otherwise dropped."""

    writer = ""  # tells this machine from others that write to the same database

    @abstractmethod
    def transaction(self, *, durable: bool = True) -> AbstractContextManager[None]:
        """All or nothing. One inside another joins it, and makes it durable if it is. Never await inside.

        Every commit survives `kill -9`. A durable one also survives a power cut, at the price of a sync.
        Nobody else can change a document that was read inside it, until it ends.
        """

    @abstractmethod
    def after_commit(self, callback: Callable[[], object]) -> None: ...

    @abstractmethod
    def write(self, sql: str, *values: object, durable: bool | None = None) -> int:
        """Returns the number of rows changed. By default it is durable alone, and as its transaction is in one."""

    @abstractmethod
    def rows(self, sql: str, *values: object) -> list[Any]: ...

    @cached_property
    def changes(self) -> Topics:
        return Topics()

    def write_visibly(self, sql: str, *values: object, durable: bool | None = None) -> int:
        """A write that may change what `bide top` shows, which `changes` is told of."""
        if count := self.write(sql, *values, durable=durable):
            self.after_commit(lambda: self.changes.notify(None))
        return count

    def locking(self, sql: str) -> str:
        """The query, made to lock its rows if a transaction is open and there are other writers."""
        return sql

    def revise(self, table: str, document: Revised) -> None:  # noqa: B027
        """Call this in the transaction that saves it. Raises Conflict if another writer has saved it since."""

    def column(self, sql: str, *values: object) -> list[Any]:
        return [row[0] for row in self.rows(sql, *values)]

    def value(self, sql: str, *values: object) -> Any:
        return next(iter(self.column(sql, *values)), None)

    def docs(self, kind: type[T], sql: str, *values: object) -> list[T]:
        return [codec.decode(doc, kind) for doc in self.column(self.locking(sql), *values)]

    def doc(self, kind: type[T], sql: str, *values: object) -> T | None:
        return next(iter(self.docs(kind, sql, *values)), None)
