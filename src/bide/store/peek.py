"""Looks into an embedded store that a daemon may have open. One that cannot be read seems empty."""

import sqlite3
from contextlib import closing, suppress

from bide.store.migrate import connect


def meta(path: str, name: str) -> str:
    return _first(path, "SELECT value FROM meta WHERE name = ?", name)


def has_pending_jobs(path: str) -> bool:
    return bool(_first(path, "SELECT id FROM jobs WHERE ended_at IS NULL LIMIT 1"))


def _first(path: str, sql: str, *values: str) -> str:
    with suppress(sqlite3.Error, OSError), closing(connect(path, read_only=True)) as connection:
        for (value,) in connection.execute(sql, values).fetchall():
            return str(value)
    return ""
