"""A session's `status` file: the truth about its command, and the lock that shows its holder is alive.

The file is one block, allocated before the command starts. The record is its first line, rewritten in place by a
single write. So an exit can be recorded on a full disk, and `kill -9` cannot leave half a record.
"""

import errno
import json
import os
import zlib
from contextlib import suppress
from typing import Any, Literal, NotRequired, TypedDict

from . import disk

FORMAT = 1
STATUS = "status"
SOCKET = "sock"
SHORTAGES = (errno.EAGAIN, errno.EMFILE, errno.ENFILE, errno.ENOMEM)  # a start that meets one is tried again
_BLOCK = 4096

encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode

Message = dict[str, Any]
Cause = Literal["exit", "timeout", "kill", "spawn"]


class Exit(TypedDict):
    cause: Cause
    at: float
    code: int | None
    signal: int | None
    sent: NotRequired[int]  # the signal that ended it, where it caught that and chose its own code
    error: NotRequired[str]  # why it could not start, or the end of a separate stderr


class Gap(TypedDict):
    """The one stretch of output that is no longer on disk."""

    start: int
    end: int
    lines: int
    why: Literal["cap", "disk", "total", "deleted"]
    modes: NotRequired[dict[str, bool]]  # the terminal modes that the stretch set or reset


class Record(TypedDict):
    v: int
    startedAt: float
    pid: int  # 0 until the command has started
    birth: str  # tells this process from a later one with the same pid
    size: int  # bytes of output ever written
    activeAt: float  # the last output or input
    outputAt: NotRequired[float]
    stdin: bool
    inputs: int  # how many times input was given
    inputKey: NotRequired[str]  # of the last request that gave it
    unsent: int  # bytes of it that the command has yet to take
    reading: str  # blocked, listening, busy or unknown
    secret: bool  # the terminal is set up for a password
    leftovers: int
    outputClosed: NotRequired[bool]  # nothing that is left can print
    hungUp: NotRequired[int]  # how many of the processes that it left died when its terminal closed
    answered: int  # terminal queries before this offset have been answered
    sizes: list[list[int]]  # the latest terminal sizes, as [offset, cols, rows]
    gap: Gap | None
    exit: Exit | None
    unstarted: NotRequired[str]  # it has not started, and only an order that names this token will start it
    trouble: NotRequired[str]  # why it has not started yet, or why its holder broke


def blank(now: float) -> Record:
    return Record(
        v=FORMAT,
        startedAt=now,
        pid=0,
        birth="",
        size=0,
        activeAt=now,
        stdin=False,
        inputs=0,
        unsent=0,
        reading="busy",
        secret=False,
        leftovers=0,
        answered=0,
        sizes=[],
        gap=None,
        exit=None,
    )


def open_status(folder: str) -> int:
    """Open a session's status file, making it and the folder if nobody has yet."""
    try:
        os.mkdir(folder, 0o700)
    except FileExistsError:
        pass
    except FileNotFoundError:  # somebody has deleted the folder of all sessions
        for path in (os.path.dirname(folder), folder):
            with suppress(FileExistsError):
                os.mkdir(path, 0o700)
    return disk.open_fd(os.path.join(folder, STATUS), os.O_RDWR | os.O_CREAT, 0o600)


def write(fd: int, record: Record) -> None:
    body = encode(record).encode()
    line = b"%08x %s\n" % (zlib.crc32(body), body)
    disk.write_at(fd, line if record["pid"] else line.ljust(_BLOCK), 0)


def sync(fd: int, folder: str) -> None:
    """Make the record, and the names that lead to it, survive a power cut."""
    disk.sync(fd)
    for path in (folder, os.path.dirname(folder)):
        disk.sync_folder(path)


def read(fd: int) -> Record | None:
    # A read can overlap a write. The checksum shows that, and the next read is clear of it.
    for _ in range(5):
        checksum, _, body = disk.read_at(fd, 2 * _BLOCK, 0).partition(b"\n")[0].rstrip().partition(b" ")
        if checksum == b"%08x" % zlib.crc32(body):
            record: Record = json.loads(body)
            return record
    return None


def load(folder: str) -> Record | None:
    try:
        fd = disk.open_fd(os.path.join(folder, STATUS), os.O_RDONLY)
    except FileNotFoundError:
        return None
    try:
        return read(fd)
    finally:
        os.close(fd)
