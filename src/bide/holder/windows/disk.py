"""Opens, locks, reads and writes files so that they behave as they do on other systems."""

import ctypes
import msvcrt
import os

from .api import Bool, Dword, Handle, Pointer, Size, Text, declare, kernel32

_READ, _WRITE, _APPEND = 0x80000000, 0x40000000, 0x00100084  # the last is to append, and to read attributes
_SHARE_ALL = 7
_CREATE_NEW, _OPEN_EXISTING, _OPEN_ALWAYS = 1, 3, 4
_FAIL_IMMEDIATELY, _EXCLUSIVE = 1, 2
_ERROR_LOCK_VIOLATION = 33
# Nobody else can read a locked byte, so the lock is on one far past the end of any file that bide locks.
_LOCKED_BYTE = 0x7FFF0000

create_file = declare(kernel32, "CreateFileW", Handle, Text, Dword, Dword, Pointer, Dword, Dword, Handle)
_lock = declare(kernel32, "LockFileEx", Bool, Handle, Dword, Dword, Dword, Dword, Pointer)
_unlock = declare(kernel32, "UnlockFileEx", Bool, Handle, Dword, Dword, Dword, Pointer)


class _Overlapped(ctypes.Structure):
    _fields_ = (("internal", Size * 2), ("offset", Dword * 2), ("event", Handle))


def open_fd(path: str, flags: int, mode: int = 0o600) -> int:
    """Like `os.open`, but binary, and others may rename or delete the file meanwhile. Its folder gives its rights."""
    access = _READ | _WRITE if flags & os.O_RDWR else _WRITE if flags & os.O_WRONLY else _READ
    how = _CREATE_NEW if flags & os.O_EXCL else _OPEN_ALWAYS if flags & os.O_CREAT else _OPEN_EXISTING
    try:
        handle = create_file(path, _APPEND if flags & os.O_APPEND else access, _SHARE_ALL, None, how, 0, None)
    except OSError as error:
        error.filename = path
        raise
    return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)


def lock(fd: int, *, shared: bool = False, wait: bool = False) -> bool:
    """Returns whether the lock was had."""
    flags = (0 if shared else _EXCLUSIVE) | (0 if wait else _FAIL_IMMEDIATELY)
    try:
        _lock(msvcrt.get_osfhandle(fd), flags, 0, 1, 0, ctypes.byref(_Overlapped(offset=(_LOCKED_BYTE, 0))))
    except OSError as error:
        if error.winerror != _ERROR_LOCK_VIOLATION:
            raise
        return False
    return True


def unlock(fd: int) -> None:
    _unlock(msvcrt.get_osfhandle(fd), 0, 1, 0, ctypes.byref(_Overlapped(offset=(_LOCKED_BYTE, 0))))


def read_at(fd: int, size: int, offset: int) -> bytes:
    """This moves the file's position, so threads must not share the descriptor."""
    os.lseek(fd, offset, os.SEEK_SET)
    return os.read(fd, size)


def write_at(fd: int, data: bytes, offset: int) -> int:
    os.lseek(fd, offset, os.SEEK_SET)
    return os.write(fd, data)


sync = os.fsync


def sync_folder(path: str) -> None:
    """NTFS journals names, and has no call for this."""
