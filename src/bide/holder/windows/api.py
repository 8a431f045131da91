"""Declares functions of Windows that `_winapi` lacks."""

import _winapi
import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

Handle = ctypes.c_void_p
Pointer = ctypes.c_void_p
Dword, Bool, Size, Text = ctypes.c_ulong, ctypes.c_int, ctypes.c_size_t, ctypes.c_wchar_p

kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
advapi32 = ctypes.WinDLL("advapi32", use_last_error=True)

_PROCESS_QUERY_LIMITED_INFORMATION = 0x1000
_INVALID_HANDLE = Handle(-1).value


def declare(library: ctypes.WinDLL, name: str, result: Any, *arguments: Any) -> Any:
    """A function that raises OSError where Windows returns false, null or an invalid handle."""

    def check(value: Any, *_: object) -> Any:
        if not value or value == _INVALID_HANDLE:
            raise ctypes.WinError(ctypes.get_last_error())
        return value

    function = library[name]
    function.restype, function.argtypes, function.errcheck = result, arguments, check
    return function


@contextmanager
def closing(handle: int) -> Iterator[int]:
    try:
        yield handle
    finally:
        _winapi.CloseHandle(handle)


def open_process(pid: int, access: int = _PROCESS_QUERY_LIMITED_INFORMATION) -> int:
    return _winapi.OpenProcess(access, False, pid)
