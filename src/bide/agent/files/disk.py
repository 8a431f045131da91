"""Reads and replaces files by paths that policy has resolved and judged.

No link is followed here. One that has appeared since the judgement could lead anywhere, so it is an error.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from bide.core.errors import Refusal

MOST_BYTES = 16 << 20
# O_PATH passes through a folder that may be entered but not listed.
_THROUGH = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


@contextmanager
def folder(path: str, *, create: bool = False, listing: bool = False) -> Iterator[int]:
    fd = os.open("/", _THROUGH)
    try:
        for name in filter(None, path.split("/")):
            try:
                inner = os.open(name, _THROUGH, dir_fd=fd)
            except FileNotFoundError:
                if not create:
                    raise
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=fd)
                inner = os.open(name, _THROUGH, dir_fd=fd)
            os.close(fd)
            fd = inner
        if listing:
            inner = os.open(".", os.O_RDONLY | os.O_DIRECTORY, dir_fd=fd)
            os.close(fd)
            fd = inner
        yield fd
    finally:
        os.close(fd)


def load(path: str) -> bytes | None:
    """None if there is no such file."""
    try:
        with folder(os.path.dirname(path)) as parent:
            return _load(os.path.basename(path) or ".", parent)
    except FileNotFoundError:
        return None


def replace(path: str, before: bytes | None, data: bytes, draft: str) -> None:
    """All or nothing, and only if the file is still as `before`. A repeat clears away the `draft` that a crash left."""
    name = os.path.basename(path)
    with folder(os.path.dirname(path), create=True, listing=True) as parent:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=parent)
        mode = 0o666 if before is None else 0o600
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=parent), "wb") as file:
                file.write(data)
                file.flush()
                if before is not None:
                    _copy_attributes(name, parent, file.fileno())
                os.fsync(file.fileno())
            try:
                now = _load(name, parent)
            except FileNotFoundError:
                now = None
            if now != before:
                raise Refusal("the file changed meanwhile, so nothing was written. Read it again.")
            os.rename(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
        except BaseException:
            with suppress(OSError):
                os.unlink(draft, dir_fd=parent)
            raise
        with suppress(OSError):  # not every file system syncs folders
            os.fsync(parent)


def _open(name: str, parent: int) -> int:
    mode = os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode
    if stat.S_ISDIR(mode):
        raise Refusal("it is a folder. tree lists what is in it.")
    if not stat.S_ISREG(mode):
        raise Refusal("it is not a regular file.")
    return os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)


def _load(name: str, parent: int) -> bytes:
    with open(_open(name, parent), "rb") as file:
        if os.fstat(file.fileno()).st_size > MOST_BYTES or len(data := file.read() or b"") > MOST_BYTES:
            raise Refusal(f"it is over the limit of {MOST_BYTES >> 20} MiB. Use a command, such as grep or sed.")
    return data


def _copy_attributes(name: str, parent: int, target: int) -> None:
    source = _open(name, parent)
    try:
        info = os.fstat(source)
        if not info.st_mode & 0o222 or not os.access(name, os.W_OK, dir_fd=parent):
            raise Refusal("the file is read-only. If it is meant to change, make it writable first.")
        for owner in (info.st_uid, -1):  # failing the owner, at least the group
            with suppress(OSError):
                os.fchown(target, owner, info.st_gid)
                break
        if hasattr(os, "listxattr"):
            with suppress(OSError):
                for attribute in os.listxattr(source):
                    with suppress(OSError):
                        os.setxattr(target, attribute, os.getxattr(source, attribute))
        os.fchmod(target, stat.S_IMODE(info.st_mode))
    finally:
        os.close(source)
