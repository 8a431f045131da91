"""Opens the database, and brings it to this version's format by the numbered scripts in migrations/."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from urllib.parse import quote

from bide.core.crash import crash_point
from bide.core.version import installation
from bide.store.database import Database, StoreError
from bide.system import PLATFORM

MIGRATIONS = Path(__file__).parent / "migrations"
COMPANIONS = ("-wal", "-shm", "-journal")
MOST_FORMATS = 9999  # scripts are numbered with four digits, so a higher number is damage
_LONGEST_PATH = 440  # SQLite allows 512 bytes, with the endings that it and the copies add
_CHECKED_BYTES = 32 << 20  # checking a larger store would hold up every start


class Damaged(StoreError):
    def __init__(self, path: str, cause: str) -> None:
        super().__init__(f"{path} is damaged ({cause}). Run `bide daemon repair`.")
        self.cause = cause


def open_database(path: str, *, take_over: bool = False, migrations: Path = MIGRATIONS) -> Database:
    scripts = scripts_in(migrations)
    with explained(path), ExitStack() as on_failure:
        finish_rebuild(path)
        if is_new(path):
            _create(path, scripts)
        version = check(path, len(scripts))
        connection = on_failure.enter_context(closing(connect_anyhow(path)))
        if version < len(scripts):
            if not take_over:
                refuse_anothers(connection, path)
            _copy(connection, f"{path}.format-{version}")
        if version < len(scripts) or take_over:
            migrate(connection, scripts, version)
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA fullfsync = ON")  # or on macOS a sync stops at the drive's cache
        connection.execute("PRAGMA foreign_keys = ON")
        on_failure.pop_all()
    return Database(connection, path)


def scripts_in(folder: Path = MIGRATIONS) -> list[Path]:
    return sorted(folder.glob("[0-9]*.sql"))


def is_new(path: str) -> bool:
    if os.path.exists(path):
        return False
    if os.path.exists(f"{path}-wal") and os.path.getsize(f"{path}-wal"):
        raise Damaged(path, "it is gone, though its log is still there")
    return True


def connect(path: str, *, read_only: bool = False) -> sqlite3.Connection:
    """Only a connection that is `read_only` leaves the file as it is: closing another folds the log into it."""
    folder, name = os.path.split(path)
    address = quote(os.fsencode(os.path.join(_reachable(folder), name)))
    # With no log there is nothing to fold in, and the SQLite of macOS cannot open such a file to read only.
    only_reads = read_only and (PLATFORM != "darwin" or os.path.exists(f"{path}-wal"))
    connection = sqlite3.connect(f"file:{address}?mode={'ro' if only_reads else 'rw'}", uri=True, isolation_level=None)
    if read_only and not only_reads:
        connection.execute("PRAGMA query_only = ON")
    return connection


def connect_anyhow(path: str, *, read_only: bool = False) -> sqlite3.Connection:
    """Sharing a database takes a small file. With no room for that, this process keeps it to itself."""
    connection = connect(path, read_only=read_only)
    try:
        connection.execute("PRAGMA user_version").fetchone()
    except sqlite3.Error as error:
        connection.close()
        if error.sqlite_errorcode not in (sqlite3.SQLITE_IOERR_SHMSIZE, sqlite3.SQLITE_IOERR_SHMOPEN):
            raise
        connection = connect(path)
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    return connection


def connect_new(path: str) -> sqlite3.Connection:
    """To a private, empty file, in the place of whatever an interrupted attempt left."""
    for ending in ("", *COMPANIONS):
        with suppress(FileNotFoundError):
            os.unlink(path + ending)
    os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
    return connect(path)


@contextmanager
def explained(path: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        if str(error).startswith(("unsupported file format", "Could not decode")):
            raise Damaged(path, "it is not in SQLite's format") from error
        if str(error) == "database is locked":
            raise StoreError(
                f"{path} is locked by another program, or by a daemon that started on a full disk. "
                "End that program, or run `bide daemon stop`."
            ) from error
        raise StoreError(f"cannot open {path}: {error}. Check its folder's permissions and free space.") from error
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:  # SQLite's message may quote the damage
        raise Damaged(path, " ".join(str(error).split())[:100]) from error


def check(path: str, latest: int, *, thorough: bool = False) -> int:
    """Returns the store's format, if this bide may use the store. It changes nothing."""
    # SQLite would take this for a new database, and delete its log.
    if not (size := os.path.getsize(path)):
        raise Damaged(path, "it is empty")
    unfinished = os.path.exists(f"{path}-journal")  # undoing that takes a write
    with explained(path), closing(connect_anyhow(path, read_only=not unfinished)) as connection:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if latest < version <= MOST_FORMATS:
            raise too_new(path, version, latest)
        tables = connection.execute("SELECT name FROM sqlite_master").fetchall()
        if not 0 < version <= latest or ("meta",) not in tables:
            raise Damaged(path, "it does not hold bide's tables")
        if thorough or size <= _CHECKED_BYTES:
            pragma = "integrity_check" if thorough else "quick_check"
            if connection.execute(f"PRAGMA {pragma}(1)").fetchone() != ("ok",):
                raise Damaged(path, "it fails SQLite's check")
    return version


def too_new(path: str, version: int, latest: int) -> StoreError:
    return StoreError(
        f"{path} is in format {version}, and this bide reads up to {latest}. "
        "Upgrade bide, or set BIDE_HOME to another folder."
    )


def migrate(connection: sqlite3.Connection, scripts: list[Path], version: int) -> None:
    """All in one transaction, so that an interrupted upgrade leaves a store that the older bide still reads."""
    steps = "\n;".join(script.read_text("utf-8") for script in scripts[version:])
    connection.executescript(f"BEGIN; {steps}\n; PRAGMA user_version = {len(scripts)};")
    # The format is here as well, for the day when the file's header cannot be read.
    connection.execute("REPLACE INTO meta VALUES ('installation', ?), ('format', ?)", (installation(), len(scripts)))
    crash_point("migration")
    connection.execute("COMMIT")


def finish_rebuild(path: str) -> None:
    """Put a rebuilt database in place, if one is waiting. The damaged one's log must never be applied to it."""
    if os.path.exists(f"{path}.rebuilt"):
        for ending in COMPANIONS:
            with suppress(FileNotFoundError):
                os.unlink(path + ending)
        crash_point("rebuilt")
        os.replace(f"{path}.rebuilt", path)


def _create(path: str, scripts: list[Path]) -> None:
    """It appears whole or not at all, so that an empty file is always damage."""
    with closing(connect_new(f"{path}.new")) as connection:
        connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        migrate(connection, scripts, 0)
    os.replace(f"{path}.new", path)


def refuse_anothers(connection: sqlite3.Connection, path: str) -> None:
    keeper = connection.execute("SELECT value FROM meta WHERE name = 'installation'").fetchone()
    # An installation that is gone was upgraded in some way that moved it, and cannot be locked out.
    if keeper and keeper[0] != installation() and os.path.isdir(keeper[0]):
        raise StoreError(
            f"{path} belongs to the older bide in {keeper[0]}, which could not read it after an upgrade. "
            "Run `bide daemon start --take-over` to upgrade it all the same."
        )


def _copy(connection: sqlite3.Connection, path: str) -> None:
    with closing(connect_new(path)) as target:
        connection.backup(target)


@cache
def _reachable(folder: str) -> str:
    if len(os.fsencode(os.path.realpath(folder))) <= _LONGEST_PATH:
        return folder
    from bide.store.long_path import shortened

    return os.path.dirname(shortened(os.path.join(folder, "bide.db")))
