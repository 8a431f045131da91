"""Opens the database, and brings it to this version's format by the numbered scripts in migrations/."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from bide.core.crash import crash_point
from bide.core.version import installation
from bide.store.database import Database, StoreError

MIGRATIONS = Path(__file__).parent / "migrations"


def open_database(path: str, *, take_over: bool = False, migrations: Path = MIGRATIONS) -> Database:
    os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
    connection = sqlite3.connect(path, isolation_level=None)
    try:
        _migrate(connection, path, sorted(migrations.glob("[0-9]*.sql")), take_over)
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA foreign_keys = ON")
    except sqlite3.DatabaseError as error:
        connection.close()
        raise StoreError(
            f"cannot open {path}: {error}. If it is damaged, move it aside, and bide will start a new one."
        ) from error
    except BaseException:
        connection.close()
        raise
    return Database(connection, path)


def _migrate(connection: sqlite3.Connection, path: str, scripts: list[Path], take_over: bool) -> None:
    version = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > len(scripts):
        raise StoreError(
            f"{path} is in format {version}, and this bide reads up to {len(scripts)}. "
            "Upgrade bide, or set BIDE_HOME to another folder."
        )
    if version == len(scripts) and not take_over:
        return
    if 0 < version < len(scripts):
        keeper = connection.execute("SELECT value FROM meta WHERE name = 'installation'").fetchone()
        # An installation that is gone was upgraded in some way that moved it, and cannot be locked out.
        if keeper and keeper[0] != installation() and os.path.isdir(keeper[0]) and not take_over:
            raise StoreError(
                f"{path} belongs to the older bide in {keeper[0]}, which could not read it after an upgrade. "
                "Run `bide daemon start --take-over` to upgrade it all the same."
            )
        copy = f"{path}.format-{version}"
        os.close(os.open(copy, os.O_RDWR | os.O_CREAT, 0o600))
        with closing(sqlite3.connect(copy)) as target:
            connection.backup(target)
    for number, script in enumerate(scripts[version:], version + 1):
        connection.executescript(f"BEGIN; {script.read_text()}; PRAGMA user_version = {number};")
        crash_point("migration")
        connection.execute("COMMIT")
    connection.execute("REPLACE INTO meta VALUES ('installation', ?)", (installation(),))
