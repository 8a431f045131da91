"""Examines a database without changing it, whether or not a daemon has it open."""

import os
import sqlite3
from contextlib import closing

from bide.store import salvage
from bide.store.database import StoreError
from bide.store.migrate import Damaged, check, connect, connect_anyhow, explained, is_new, scripts_in

_SEALED = """SELECT * FROM (SELECT json_extract(doc, '$.sealed') FROM jobs WHERE ended_at IS NULL LIMIT 1000)
             UNION ALL SELECT json_extract(doc, '$.sealed') FROM routes
             UNION ALL SELECT json_extract(doc, '$.sealed') FROM conversations WHERE state NOT IN ('idle', 'stopped')"""


def examine(path: str) -> None:
    """Read every page and every record. Raises `Damaged`, or another `StoreError` if it cannot be used."""
    if is_new(path):
        return
    latest = len(scripts_in())
    if check(path, latest, thorough=True) == latest:
        with explained(path), closing(connect_anyhow(path, read_only=True)) as connection:
            for table, _ in salvage.undecodable(connection):
                raise Damaged(path, f"a record in {table} cannot be read")


def fault(path: str) -> tuple[str, str] | None:
    """What is wrong with it, and how to mend that."""
    try:
        examine(path)
    except Damaged as error:
        return f"{path} is damaged: {error.cause}.", "Run `bide daemon repair`, which keeps it aside and rebuilds it."
    except StoreError as error:
        what, _, fix = str(error).rpartition(". ")
        return f"{what[:1].upper()}{what[1:]}.", fix
    return None


def sealed_in_use(path: str) -> list[str]:
    """The sealed texts that waiting jobs, routes and unfinished conversations will need."""
    try:
        if not os.path.getsize(path):
            return []
        with closing(connect(path, read_only=True)) as connection:
            return [row[0] for row in connection.execute(_SEALED) if row[0]]
    except (sqlite3.DatabaseError, OSError, UnicodeDecodeError):
        return []
