"""Builds a sound database from what can still be read of a damaged one, which is kept aside as it was."""

import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

import msgspec

from bide.core import codec, wake_ids
from bide.core.caller import AGENT_PREFIX
from bide.core.conversations import Conversation
from bide.core.crash import crash_point
from bide.core.damage import ASIDE, NOTICE
from bide.core.jobs import ENVIRONMENT, Job
from bide.core.sessions import SessionRow
from bide.core.wakes import Route, Wake
from bide.store.database import Database, StoreError
from bide.store.migrate import (
    COMPANIONS,
    MOST_FORMATS,
    connect,
    connect_new,
    finish_rebuild,
    migrate,
    refuse_anothers,
    scripts_in,
    too_new,
)
from bide.store.wakes import WakeTable

_DERIVED = ("meta", "counts", "job_topics", "answers")
_DOCS: dict[str, type] = {
    "sessions": SessionRow,
    "jobs": Job,
    "wakes": Wake,
    "routes": Route,
    "conversations": Conversation,
}
_PENDING = "SELECT count(*) FROM jobs WHERE ended_at IS NULL"
_JOBS_BY_OWNER = "SELECT owner, count(*) FROM jobs GROUP BY owner"
_UNREADABLE = (sqlite3.DatabaseError, UnicodeDecodeError, MemoryError)
_UNDECODABLE = (ValueError, TypeError, msgspec.MsgspecError)
_WIDEST_HOLE = 10**9  # in row numbers: with no row beyond that, the rest of the table is given up
# Pages of 4 KiB, a log, the length to be taken from the file, schema format 4 and UTF-8.
_HEADER = (b"SQLite format 3\0\x10\0\2\2\0\x40\x20\x20".ljust(47, b"\0") + b"\4" + bytes(11) + b"\1").ljust(100, b"\0")


def rebuild(path: str, cause: str, *, take_over: bool = False) -> str:
    """Returns the notice that says what happened. If this is interrupted, the next start does it again."""
    now = time.time()
    aside = os.path.join(os.path.dirname(path), ASIDE + time.strftime("%Y%m%d-%H%M%S", time.gmtime(now)))
    while os.path.exists(aside):
        aside += "+"
    scratch, new = f"{path}.scratch", f"{path}.new"
    try:
        connect_new(scratch).close()
        for ending in ("", "-wal"):
            with suppress(FileNotFoundError):
                shutil.copyfile(path + ending, scratch + ending)
        with closing(connect_new(new)) as target:
            partial, bereft = _fill(target, scratch, path, take_over)
            notice = _notice(cause, aside, partial, target)
            _tell(target, notice, bereft | _waiting_owners(target) if partial else set(), now)
        os.mkdir(aside, 0o700)
        with open(os.open(os.path.join(aside, NOTICE), os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(os.fsencode(notice + "\n"))
        _swap(path, new, aside)
    except (OSError, sqlite3.Error) as error:
        raise StoreError(
            f"{path} is damaged ({cause}), and cannot be rebuilt: {error}. It was left as it is. "
            "Free twice its size on that disk, and try again."
        ) from error
    finally:
        for leftover in (new, *(scratch + ending for ending in ("", *COMPANIONS))):
            with suppress(OSError):
                os.unlink(leftover)
    return notice


def undecodable(connection: sqlite3.Connection) -> Iterator[tuple[str, int]]:
    """The rows whose values make no sense, in pages that SQLite finds sound."""
    for table, kind in _DOCS.items():
        for number, doc in connection.execute(f"SELECT rowid, CAST(doc AS BLOB) FROM {table}"):
            try:
                codec.decode(doc, kind)
            except _UNDECODABLE:
                yield table, number


def _swap(path: str, new: str, aside: str) -> None:
    for ending in ("", *COMPANIONS):
        kept = os.path.join(aside, os.path.basename(path) + ending)
        if os.path.exists(path + ending):
            try:
                os.link(path + ending, kept)
            except OSError:  # not every file system has links
                shutil.copy(path + ending, kept)
    crash_point("salvage")
    os.replace(new, f"{path}.rebuilt")
    finish_rebuild(path)


def _fill(target: sqlite3.Connection, scratch: str, path: str, take_over: bool) -> tuple[list[str], set[str]]:
    """Returns the tables that may have lost rows, and the owners who are known to have lost jobs."""
    scripts = scripts_in()
    source, version = _open(scratch, len(scripts))
    with closing(source):
        if version > len(scripts):
            raise too_new(path, version, len(scripts))
        if version < len(scripts) and not take_over:
            with suppress(*_UNREADABLE):
                refuse_anothers(source, path)
        migrate(target, scripts[:version], 0)
        tables = target.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
        target.execute("BEGIN")
        partial = [name for (name,) in tables.fetchall() if name not in _DERIVED and not _copy(source, target, name)]
        with suppress(*_UNREADABLE):
            target.executemany("INSERT OR IGNORE INTO meta VALUES (?, ?)", source.execute("SELECT * FROM meta"))
        target.execute("COMMIT")
        had: dict[str, int] = {}
        with suppress(*_UNREADABLE):  # an index answers this, so it can name those whose rows are gone
            had.update(source.execute(_JOBS_BY_OWNER))
    migrate(target, scripts, version)
    target.execute("BEGIN")
    for table, number in list(undecodable(target)):
        target.execute(f"DELETE FROM {table} WHERE rowid = ?", (number,))
        partial.append(table)
    _mend(target)
    target.execute("COMMIT")
    has = dict(target.execute(_JOBS_BY_OWNER))
    return sorted(set(partial)), {owner for owner in had if isinstance(owner, str) and had[owner] != has.get(owner)}


def _open(scratch: str, latest: int) -> tuple[sqlite3.Connection, int]:
    """The copy, with a new header if it needs one, and its format. If that is unknown, nothing can be trusted."""
    for new_header in (False, True):
        if new_header:
            with open(scratch, "r+b") as file:
                file.write(_HEADER)
        source = connect(scratch)
        with suppress(*_UNREADABLE, TypeError, ValueError):
            source.execute("PRAGMA writable_schema = ON")  # this has SQLite bear with a file that is cut short
            source.execute("SELECT count(*) FROM sqlite_master").fetchone()
            if not 0 < (version := source.execute("PRAGMA user_version").fetchone()[0]) <= MOST_FORMATS:
                version = int(source.execute("SELECT value FROM meta WHERE name = 'format'").fetchone()[0])
            if 0 < version <= MOST_FORMATS:
                return source, version
        source.close()
    return sqlite3.connect(":memory:"), latest


def _copy(source: sqlite3.Connection, target: sqlite3.Connection, table: str) -> bool:
    """Returns whether every row came across. Rows beyond a bad page are reached by their numbers."""
    columns = ["rowid", *(row[1] for row in target.execute(f"PRAGMA table_info({table})"))]
    try:
        target.execute(f"SELECT rowid FROM {table}")
    except sqlite3.OperationalError:
        del columns[0]
    select = f"SELECT {', '.join(columns)} FROM {table} NOT INDEXED"
    insert = f"INSERT OR IGNORE INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
    numbered, whole, after, hole = columns[0] == "rowid", True, 0, 0

    def take(row: Any) -> None:
        nonlocal whole
        whole &= bool(target.execute(insert, row).rowcount)

    while hole < _WIDEST_HOLE:
        try:
            for row in source.execute(f"{select} WHERE rowid > {after} ORDER BY rowid" if numbered else select):
                take(row)
                after, hole = row[0] if numbered else 0, 0
            return whole
        except _UNREADABLE as error:
            if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_FULL:
                raise
            if not numbered or "no such" in str(error):
                break
            step = 1 + hole // 200  # one by one past a bad page, and in strides through a wide hole
            whole, after, hole = False, after + step, hole + step
            # Python reads a row ahead, so the last one before a bad page has yet to be seen.
            with suppress(*_UNREADABLE):
                for row in source.execute(f"{select} WHERE rowid = {after}"):
                    take(row)
    return False


def _mend(target: sqlite3.Connection) -> None:
    """Make the tables agree with each other again."""
    target.execute("DELETE FROM job_trail WHERE job NOT IN (SELECT id FROM jobs)")
    target.execute("DELETE FROM journal WHERE conversation NOT IN (SELECT id FROM conversations)")
    target.execute(f"UPDATE counts SET value = ({_PENDING}) WHERE name = 'pending jobs'")
    for (doc,) in target.execute("SELECT doc FROM jobs"):
        job = codec.decode(doc, Job)
        target.executemany(
            "INSERT OR IGNORE INTO job_topics VALUES (?, ?)", [(topic, job.id) for topic in job.topics()]
        )
    target.execute("DELETE FROM environments WHERE ? || name NOT IN (SELECT topic FROM job_topics)", (ENVIRONMENT,))
    for (doc,) in target.execute("SELECT doc FROM conversations").fetchall():
        found = codec.decode(doc, Conversation)
        kept = {seq for (seq,) in target.execute("SELECT seq FROM journal WHERE conversation = ?", (found.id,))}
        if (length := next(seq for seq in range(len(kept) + 1) if seq not in kept)) < found.length:
            # Going on by itself from an earlier point, it would repeat what it has already done.
            found.length, found.state, found.awaiting = length, "stopped", None
            found.reason = "the end of its journal was lost with a damaged database"
            target.execute("DELETE FROM journal WHERE conversation = ? AND seq >= ?", (found.id, length))
            sql = "UPDATE conversations SET state = ?, doc = ? WHERE id = ?"
            target.execute(sql, (found.state, codec.encode(found), found.id))


def _notice(cause: str, aside: str, partial: list[str], target: sqlite3.Connection) -> str:
    pending = target.execute(_PENDING).fetchone()[0]
    result = "Every record could be read, and nothing is lost."
    if partial:
        result = (
            f"Records may be missing from: {', '.join(partial)}. Waiting parks and schedules recovered: {pending}. "
            "A park that is missing will never wake: check `bide jobs` and `bide route`, and set again what is gone. "
            "Commands carry on, and are in `bide process list`."
        )
    return f"bide's database was damaged ({cause}), and has been rebuilt. {result} The old one is kept in {aside}."


def _waiting_owners(target: sqlite3.Connection) -> set[str]:
    sql = """SELECT owner FROM jobs WHERE ended_at IS NULL UNION SELECT owner FROM routes
             UNION SELECT owner FROM sessions WHERE active"""
    return {owner for (owner,) in target.execute(sql)}


def _tell(target: sqlite3.Connection, notice: str, owners: set[str], now: float) -> None:
    """Whoever may be waiting for a wake that will now never come is woken with the notice."""
    owners = {"cli", *(owner for owner in owners if not owner.startswith(AGENT_PREFIX))}
    database = Database(target, "the rebuilt database")
    with database.transaction():
        for owner in sorted(owners):
            wake_id = wake_ids.store_damaged()
            WakeTable(database).add(Wake(id=wake_id, owner=owner, kind="job", outcome="error", text=notice, at=now))
