"""A command's processes, as a Job Object that none of them can leave. They all end if their holder dies."""

import ctypes
import os
from contextlib import suppress

from . import users
from .api import Bool, Dword, Handle, Pointer, Size, Text, closing, declare, kernel32

_PROCESS_ID_LIST, _EXTENDED_LIMITS = 3, 9
_KILL_ON_CLOSE, _DIE_ON_UNHANDLED_EXCEPTION = 0x2000, 0x400  # the second, or a crash would wait on a dialog
_QUERY = 4
_MOST_LISTED = 8192

_create = declare(kernel32, "CreateJobObjectW", Handle, Pointer, Text)
_open = declare(kernel32, "OpenJobObjectW", Handle, Dword, Bool, Text)
_set = declare(kernel32, "SetInformationJobObject", Bool, Handle, Dword, Pointer, Dword)
_query = declare(kernel32, "QueryInformationJobObject", Bool, Handle, Dword, Pointer, Dword, Pointer)
_terminate = declare(kernel32, "TerminateJobObject", Bool, Handle, Dword)


class _BasicLimits(ctypes.Structure):
    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", Dword),
        ("working_set", Size * 2),
        ("processes", Dword),
        ("affinity", Size),
        ("classes", Dword * 2),
    )


class _Limits(ctypes.Structure):
    _fields_ = (("basic", _BasicLimits), ("counters", ctypes.c_uint64 * 6), ("memory", Size * 4))


class _Members(ctypes.Structure):
    _fields_ = (("assigned", Dword), ("listed", Dword), ("pids", Size * _MOST_LISTED))


class Job:
    def __init__(self) -> None:
        self.name = f"Global\\bide-{os.urandom(12).hex()}"
        self.handle: int = _create(users.private(), self.name)
        limits = _Limits(_BasicLimits(flags=_KILL_ON_CLOSE | _DIE_ON_UNHANDLED_EXCEPTION))
        _set(self.handle, _EXTENDED_LIMITS, ctypes.byref(limits), ctypes.sizeof(limits))

    def running(self) -> list[int]:
        """The pids of its processes."""
        return _pids(self.handle)

    def terminate(self, code: int) -> None:
        _terminate(self.handle, code)


def contains(name: str, pid: int) -> bool:
    """Whether a process is in the job of that name. Unlike IsProcessInJob, this needs no right to the process."""
    with suppress(OSError), closing(_open(_QUERY, False, name)) as job:
        return pid in _pids(job)
    return False


def _pids(job: int) -> list[int]:
    members = _Members()
    with suppress(OSError):  # there are more than fit, and those that do are listed
        _query(job, _PROCESS_ID_LIST, ctypes.byref(members), ctypes.sizeof(members), None)
    return list(members.pids[: members.listed])
