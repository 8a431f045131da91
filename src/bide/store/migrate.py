"""Opens the database, and brings it to this version's format by the numbered scripts in migrations/."""

import os
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

from bide.core.crash import crash_point
from bide.core.version import installation
from bide.store.database import Database, StoreError

MIGRATIONS = Path(__file__).parent / "migrations"
_LONGEST_PATH = 480  # SQLite allows 512 bytes, with the endings that it and the copies add
_CHECKED_BYTES = 32 << 20  # checking a larger store would hold up every start


def open_database(path: str, *, take_over: bool = False, migrations: Path = MIGRATIONS) -> Database:
    os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
    name = path
    if len(os.fsencode(os.path.realpath(path))) > _LONGEST_PATH:
        from bide.store.long_path import shortened

        name = shortened(path)
    try:
        with ExitStack() as on_failure:
            connection = on_failure.enter_context(closing(sqlite3.connect(name, isolation_level=None)))
            scripts = sorted(migrations.glob("[0-9]*.sql"))
            version = _check(connection, path, len(scripts), take_over)
            if 0 < version < len(scripts):
                _copy(connection, f"{name}.format-{version}")
            if version < len(scripts) or take_over:
                _migrate(connection, scripts, version)
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA foreign_keys = ON")
            on_failure.pop_all()
    except sqlite3.OperationalError as error:
        raise StoreError(f"cannot open {path}: {error}. Check its folder's permissions and free space.") from error
    except sqlite3.DatabaseError as error:
        raise _damaged(path, str(error)) from error
    return Database(connection, path)


def _check(connection: sqlite3.Connection, path: str, latest: int, take_over: bool) -> int:
    """Returns the store's format, if this bide may use the store. It changes nothing."""
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > latest:
        raise StoreError(
            f"{path} is in format {version}, and this bide reads up to {latest}. "
            "Upgrade bide, or set BIDE_HOME to another folder."
        )
    tables = connection.execute("SELECT name FROM sqlite_master").fetchall()
    if version < 0 or bool(version) != bool(tables) or (tables and ("meta",) not in tables):
        raise _damaged(path, "it does not hold bide's tables")
    if os.path.getsize(path) <= _CHECKED_BYTES and connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
        raise _damaged(path, "it fails SQLite's check")
    if 0 < version < latest and not take_over:
        keeper = connection.execute("SELECT value FROM meta WHERE name = 'installation'").fetchone()
        # An installation that is gone was upgraded in some way that moved it, and cannot be locked out.
        if keeper and keeper[0] != installation() and os.path.isdir(keeper[0]):
            raise StoreError(
                f"{path} belongs to the older bide in {keeper[0]}, which could not read it after an upgrade. "
                "Run `bide daemon start --take-over` to upgrade it all the same."
            )
    return version


def _copy(connection: sqlite3.Connection, path: str) -> None:
    os.close(os.open(path, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600))
    with closing(sqlite3.connect(path)) as target:
        connection.backup(target)


def _migrate(connection: sqlite3.Connection, scripts: list[Path], version: int) -> None:
    """All in one transaction, so that an interrupted upgrade leaves a store that the older bide still reads."""
    steps = "\n;".join(script.read_text() for script in scripts[version:])
    connection.executescript(f"BEGIN; {steps}\n; PRAGMA user_version = {len(scripts)};")
    connection.execute("REPLACE INTO meta VALUES ('installation', ?)", (installation(),))
    crash_point("migration")
    connection.execute("COMMIT")


def _damaged(path: str, cause: str) -> StoreError:
    return StoreError(
        f"{path} is damaged ({cause}), and was left as it is. Restore it from a backup, or move "
        f"{os.path.dirname(path)} aside to start afresh."
    )
