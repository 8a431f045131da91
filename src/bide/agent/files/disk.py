"""Reads and replaces files by paths that policy has resolved and judged.

No link is followed here. One that has appeared since the judgement could lead anywhere, so it is an error.
"""

import os
import stat
from contextlib import suppress

from bide.core.errors import Refusal
from bide.system import files, folders

MOST_BYTES = 16 << 20


def load(path: str) -> bytes | None:
    """None if there is no such file."""
    try:
        with folders.enter(os.path.dirname(path)) as parent:
            return _load(os.path.basename(path) or ".", parent)
    except FileNotFoundError:
        return None


def replace(path: str, before: bytes | None, data: bytes, draft: str) -> None:
    """All or nothing, and only if the file is still as `before`. A repeat clears away the `draft` that a crash left."""
    name = os.path.basename(path)
    with folders.enter(os.path.dirname(path), create=True, listing=True) as parent:
        with suppress(FileNotFoundError):
            parent.remove(draft)
        mode = 0o666 if before is None else 0o600
        try:
            with open(parent.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                file.write(data)
                file.flush()
                if before is not None:
                    _copy_attributes(name, parent, file.fileno())
                files.sync(file.fileno())
            try:
                now = _load(name, parent)
            except FileNotFoundError:
                now = None
            if now != before:
                raise Refusal("the file changed meanwhile, so nothing was written. Read it again.")
            parent.replace(draft, name)
        except BaseException:
            with suppress(OSError):
                parent.remove(draft)
            raise


def _open(name: str, parent: folders.Folder) -> int:
    mode = parent.mode(name)
    if stat.S_ISDIR(mode):
        raise Refusal("it is a folder. tree lists what is in it.")
    if not stat.S_ISREG(mode):
        raise Refusal("it is not a regular file.")
    return parent.open(name, os.O_RDONLY)


def _load(name: str, parent: folders.Folder) -> bytes:
    with open(_open(name, parent), "rb") as file:
        if os.fstat(file.fileno()).st_size > MOST_BYTES or len(data := file.read() or b"") > MOST_BYTES:
            raise Refusal(f"it is over the limit of {MOST_BYTES >> 20} MiB. Use a command, such as grep or sed.")
    return data


def _copy_attributes(name: str, parent: folders.Folder, target: int) -> None:
    with open(_open(name, parent), "rb") as source:
        if not parent.is_writable(name):
            raise Refusal("the file is read-only. If it is meant to change, make it writable first.")
        folders.copy_attributes(source.fileno(), target)
