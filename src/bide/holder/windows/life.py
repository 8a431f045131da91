"""When a process and the machine started. psutil lists every process for the first, and guesses at the second."""

import _winapi
import ctypes

from .api import Bool, Handle, Pointer, closing, declare, kernel32, open_process

_QUERY_AND_WAIT = 0x101000
_BOOT_ID = 0x7FFE02C4  # in KUSER_SHARED_DATA, which every process has at this address

_times = declare(kernel32, "GetProcessTimes", Bool, Handle, Pointer, Pointer, Pointer, Pointer)


def birth(pid: int) -> str | None:
    """None if it has ended, though its pid lasts while anybody has it open."""
    created, other = ctypes.c_uint64(), ctypes.byref(ctypes.c_uint64())
    try:
        with closing(open_process(pid, _QUERY_AND_WAIT)) as process:
            if _winapi.WaitForSingleObject(process, 0) == _winapi.WAIT_OBJECT_0:
                return None
            _times(process, ctypes.byref(created), other, other, other)
    except PermissionError:
        return "hidden"  # it is there, and another user's
    except (OSError, OverflowError):
        return None
    return str(created.value)


def boot() -> str:
    return str(ctypes.c_ulong.from_address(_BOOT_ID).value)
