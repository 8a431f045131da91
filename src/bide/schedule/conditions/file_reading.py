"""What `for_file` does on the disk. All of it runs in the pool for callers' paths."""

import glob
import hashlib
import os
import stat
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import BinaryIO, NamedTuple

from bide.core import limits
from bide.core.cleaning import clean
from bide.core.conditions import FileCondition
from bide.core.jobs import Mark
from bide.sessions.rawlog import BLOCK
from bide.system import files
from bide.system.sandbox import SandboxView

_MOST_MATCHES, _MOST_WALKED = 1000, 100_000
_FINGERPRINT_BYTES = 1024

Found = dict[str, os.stat_result]


class Listing(NamedTuple):
    found: Found  # the newest first
    error: OSError | None  # why there are none, unless the pattern just matches nothing

    @property
    def absent(self) -> bool:
        return not self.found and isinstance(self.error, FileNotFoundError | NotADirectoryError | None)


def find(condition: FileCondition, view: SandboxView | None) -> Listing:
    """The path is a pattern only while no file has that very name."""
    if view:
        view.require(condition.path, "path")
    try:
        return Listing({condition.path: os.stat(condition.path)}, None)
    except OSError as error:
        if not condition.pattern:
            return Listing({}, error)
    found = {}
    for path in islice(glob.iglob(condition.pattern, recursive=True), _MOST_WALKED):
        with suppress(OSError):
            if not view or view.reads(path):
                found[path] = os.stat(path)
    return Listing(dict(sorted(found.items(), key=lambda item: -item[1].st_mtime_ns)[:_MOST_MATCHES]), None)


def folders_to_watch(condition: FileCondition, found: Found) -> tuple[set[str], set[str]]:
    """Where its changes would show, and the paths whose changes matter."""
    targets = {condition.path, os.path.realpath(condition.path), *islice(found, 50)}
    folders = {path for path in targets if os.path.isdir(path)}
    for folder in map(os.path.dirname, targets):
        while not os.path.isdir(folder) and folder != os.path.dirname(folder):
            folder = os.path.dirname(folder)
        folders.add(folder)
    return folders, targets


def _entries(found: Found) -> Iterator[tuple[str, os.stat_result]]:
    """With all that is in those of them that are folders."""
    for path, status in sorted(found.items()):
        yield path, status
        for folder, folders, names in os.walk(path) if stat.S_ISDIR(status.st_mode) else ():
            folders.sort()
            for name in sorted(names):
                with suppress(OSError):
                    yield os.path.join(folder, name), os.lstat(os.path.join(folder, name))


def sizes_and_times(found: Found) -> str:
    entries = [(path, status.st_size, status.st_mtime_ns) for path, status in islice(_entries(found), _MOST_WALKED)]
    return hashlib.sha256(ascii(entries).encode()).hexdigest()[:32]


def names(found: Found) -> str:
    """A line for each file, which is what `changed` shows of a folder or a pattern."""
    entries = islice(_entries(found), _MOST_WALKED)
    lines = (f"{path} ({status.st_size:,} bytes)" for path, status in entries if not stat.S_ISDIR(status.st_mode))
    return "\n".join(lines)[: limits.PROBE_BODY_BYTES]


class OpenFile:
    """A regular file, up to the size that it had when it was opened."""

    def __init__(self, file: BinaryIO, path: str, view: SandboxView | None) -> None:
        if view:  # a sandboxed command may have put a link in its place just now
            view.require(files.name_of(file.fileno()) or path, "path")
        self._file = file
        status = os.fstat(file.fileno())
        self.inode = status.st_ino
        # The files of /proc and /sys do not know their own size.
        self.size = status.st_size if status.st_size > BLOCK else len(self._read(0, BLOCK))

    def head(self, start: int) -> str:
        return clean(self._read(start, limits.PROBE_BODY_BYTES)).removeprefix("\ufeff")

    def tail(self) -> str:
        start = max(self.size - limits.PROBE_BODY_BYTES, 0)
        return self.head(start).partition("\n")[2] if start else self.head(0)

    def blocks(self, offset: int) -> Iterator[tuple[int, bytes]]:
        """Each ends at a line end, unless it is the last or its line is longer than a block."""
        while offset < self.size and (data := self._read(offset, min(BLOCK, self.size - offset))):
            if offset + len(data) < self.size:
                data = data[: data.rfind(b"\n") + 1 or None]
            yield offset, data
            offset += len(data)

    def digest(self) -> str:
        digest = hashlib.sha256()
        for _, data in self.blocks(0):
            digest.update(data)
        return digest.hexdigest()

    def mark(self, offset: int, terms: tuple[str, ...] = ()) -> Mark:
        count = min(offset, _FINGERPRINT_BYTES)
        checksum = zlib.crc32(self._read(0, count) + self._read(offset - count, count))
        return Mark(offset, f"{self.inode}:{checksum}", terms)

    def own(self, marks: Mapping[str, Mark]) -> Mark | None:
        """The mark that was made in this file, under any name, unless the file has since been cut or rewritten."""
        mine = (mark for mark in marks.values() if inode_of(mark) == self.inode and mark.offset <= self.size)
        return next((mark for mark in mine if self.mark(mark.offset).fingerprint == mark.fingerprint), None)

    def _read(self, offset: int, count: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(count)


def inode_of(mark: Mark) -> int:
    return int(mark.fingerprint.partition(":")[0] or -1)


def rotated(marks: Mapping[str, Mark], found: Found) -> list[str]:
    """The files that were being followed, and have been renamed within their folders."""
    present, paths = {status.st_ino for status in found.values()}, []
    for path, mark in marks.items():
        if path and inode_of(mark) not in present:
            with suppress(OSError), os.scandir(os.path.dirname(path)) as entries:
                paths += [e.path for e in entries if e.inode() == inode_of(mark) and e.is_file(follow_symlinks=False)]
    return paths
