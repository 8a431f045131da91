"""Works inside a folder that was reached without following any link."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# O_PATH passes through a folder that may be entered but not listed.
_THROUGH = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


class Folder:
    def __init__(self, fd: int) -> None:
        self._fd = fd

    def entries(self) -> Iterator[tuple[str, bool, str | None]]:
        """Each name, whether it is a folder, and its target if it is a link."""
        with os.scandir(self._fd) as entries:
            for entry in entries:
                link = os.readlink(entry.name, dir_fd=self._fd) if entry.is_symlink() else None
                yield entry.name, entry.is_dir(follow_symlinks=False), link

    def mode(self, name: str) -> int:
        return os.stat(name, dir_fd=self._fd, follow_symlinks=False).st_mode

    def is_writable(self, name: str) -> bool:
        return bool(self.mode(name) & 0o222) and os.access(name, os.W_OK, dir_fd=self._fd)

    def open(self, name: str, flags: int, mode: int = 0o600) -> int:
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, mode, dir_fd=self._fd)

    def remove(self, name: str) -> None:
        os.unlink(name, dir_fd=self._fd)

    def replace(self, draft: str, name: str) -> None:
        os.rename(draft, name, src_dir_fd=self._fd, dst_dir_fd=self._fd)
        with suppress(OSError):  # not every file system syncs folders
            os.fsync(self._fd)


@contextmanager
def enter(path: str, *, create: bool = False, listing: bool = False) -> Iterator[Folder]:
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
        yield Folder(fd)
    finally:
        os.close(fd)


def copy_attributes(source: int, target: int) -> None:
    info = os.fstat(source)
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


def objection(path: str, cwd: str) -> str:
    """Why a path, as a caller wrote it, cannot be judged by its name. Here any can, once its links are resolved."""
    return ""
