"""Examines a database without changing it, whether or not a daemon has it open."""

import os
import sqlite3
from contextlib import closing
from urllib.parse import quote

from bide.store.migrate import MIGRATIONS

_SEALED = """SELECT * FROM (SELECT json_extract(doc, '$.sealed') FROM jobs WHERE ended_at IS NULL LIMIT 1000)
             UNION ALL SELECT json_extract(doc, '$.sealed') FROM routes
             UNION ALL SELECT json_extract(doc, '$.sealed') FROM conversations WHERE state NOT IN ('idle', 'stopped')"""


def _open(path: str) -> "closing[sqlite3.Connection]":
    return closing(sqlite3.connect(f"file:{quote(os.fsencode(path))}?mode=ro", uri=True))


def fault(path: str) -> tuple[str, str] | None:
    """What is wrong with it, and how to mend that."""
    try:
        with _open(path) as connection:
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            verdict = connection.execute("PRAGMA quick_check(1)").fetchone()[0]
    except sqlite3.OperationalError as error:
        return f"{path} cannot be read: {error}.", "Check its permissions, and the free space on its disk."
    except sqlite3.DatabaseError as error:
        version, verdict = 0, str(error)
    if verdict != "ok":
        return (
            f"{path} is damaged: {' '.join(verdict.split())}.",
            "Run `bide daemon stop`, and move it aside with its -wal and -shm files. bide starts a new one, "
            "without the old parks and schedules.",
        )
    if version > len(list(MIGRATIONS.glob("[0-9]*.sql"))):
        return f"{path} was written by a newer bide.", "Upgrade bide, or set BIDE_HOME to another folder."
    return None


def sealed_in_use(path: str) -> list[str]:
    """The sealed texts that waiting jobs, routes and unfinished conversations will need."""
    try:
        with _open(path) as connection:
            return [row[0] for row in connection.execute(_SEALED) if row[0]]
    except sqlite3.DatabaseError:
        return []
