"""Lets SQLite open a database whose path is longer than the 512 bytes that it allows."""

import _sqlite3
import ctypes
import os
from functools import cache

from bide.store.database import StoreError
from bide.system import files

_Pointer = ctypes.c_void_p


class _Vfs(ctypes.Structure):
    """sqlite3_vfs, as far as its documented means of replacing a system call."""

    _fields_ = (
        ("version", ctypes.c_int),
        ("sizes", ctypes.c_int * 2),
        ("other_members", _Pointer * 16),
        ("set_call", ctypes.CFUNCTYPE(ctypes.c_int, _Pointer, ctypes.c_char_p, _Pointer)),
        ("get_call", ctypes.CFUNCTYPE(_Pointer, _Pointer, ctypes.c_char_p)),
    )


def shortened(path: str) -> str:
    """A short name for the same file, through a descriptor that stays open for as long as this process lives."""
    folder, name = os.path.split(path)
    if not (short := files.name_of(os.open(folder, os.O_RDONLY))) or not _stop_expanding_links():
        raise StoreError(f"{path} is too long a path for SQLite on this system. Set BIDE_HOME to a shorter one.")
    return f"{short}/{name}"


@cache
def _stop_expanding_links() -> bool:
    """SQLite would expand the short name again. With stat in the place of lstat, it sees no link to expand."""
    try:
        find = ctypes.CDLL(getattr(_sqlite3, "__file__", None)).sqlite3_vfs_find
    except (OSError, AttributeError):
        return False  # this Python has SQLite built in, and hides its functions
    find.restype = ctypes.POINTER(_Vfs)
    pointer = find(None)
    vfs = pointer.contents
    return bool(vfs.version >= 3 and vfs.set_call(pointer, b"lstat", vfs.get_call(pointer, b"stat")) == 0)
