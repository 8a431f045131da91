"""Looks into an embedded store that a daemon may have open. One that cannot be read seems empty."""

import sqlite3
from contextlib import closing, suppress

from bide.store.migrate import connect


def meta(path: str, name: str) -> str:
    return _first(path, "SELECT value FROM meta WHERE name = ?", name)


def has_pending_jobs(path: str) -> bool:
    return bool(_first(path, "SELECT id FROM jobs WHERE ended_at IS NULL LIMIT 1"))


def has_work(path: str) -> bool:
    """Whether a daemon would have anything to do. For a store that cannot be read, only a daemon can tell."""
    sql = """SELECT 'yes' WHERE EXISTS (SELECT 1 FROM jobs WHERE ended_at IS NULL OR due_at IS NOT NULL OR ticking)
        OR EXISTS (SELECT 1 FROM job_topics WHERE topic = 'then')
        OR EXISTS (SELECT 1 FROM sessions WHERE active)
        OR EXISTS (SELECT 1 FROM conversations WHERE state IN ('running', 'parked', 'approval'))
        OR EXISTS (SELECT 1 FROM approvals WHERE state = 'pending')
        OR EXISTS (SELECT 1 FROM meta WHERE name = 'machine')
        OR EXISTS (SELECT 1 FROM wakes WHERE delivered_at IS NULL AND (
            owner IN (SELECT owner FROM routes)
            OR owner IN (SELECT 'agent:' || id FROM conversations WHERE state = 'idle')))
        UNION ALL SELECT 'no'"""
    return _first(path, sql) != "no"


def _first(path: str, sql: str, *values: str) -> str:
    with suppress(sqlite3.Error, OSError), closing(connect(path, read_only=True)) as connection:
        for (value,) in connection.execute(sql, values).fetchall():
            return str(value)
    return ""
