"""A process's resource limits and priorities: read from one process, and given to another."""

import ctypes
import os
import resource
import sys
from contextlib import suppress

from .spec import Limits as Limits

RESOURCES = {name[7:]: getattr(resource, name) for name in dir(resource) if name.startswith("RLIMIT_")}
RESOURCES.pop("OFILE", None)  # another name for NOFILE
UNLIMITED = -1

# The numbers of ioprio_set, which no library wraps. ioprio_get is the next.
_SET_IO_PRIORITY = {"x86_64": 251, "aarch64": 30, "riscv64": 30}.get(os.uname().machine)
_syscall = ctypes.CDLL(None).syscall if sys.platform == "linux" and _SET_IO_PRIORITY else None


def of(pid: int) -> Limits:
    """Only Linux shows another process's resource limits. Elsewhere there are none in the result."""
    found = Limits(resources={}, nice=os.getpriority(os.PRIO_PROCESS, pid))
    with suppress(OSError):
        if pid == os.getpid():
            found["resources"] = {name: _plain(resource.getrlimit(number)) for name, number in RESOURCES.items()}
        elif sys.platform == "linux":
            found["resources"] = {name: _plain(resource.prlimit(pid, number)) for name, number in RESOURCES.items()}
    if sys.platform == "linux":
        found["cpus"] = sorted(os.sched_getaffinity(pid))
        found["policy"] = os.sched_getscheduler(pid)
        if _syscall and _SET_IO_PRIORITY:
            found["io"] = _syscall(_SET_IO_PRIORITY + 1, 1, pid)
    return found


def above(first: int, second: int) -> bool:
    """Whether one limit allows more than another."""
    return second != UNLIMITED and (first == UNLIMITED or first > second)


def apply(limits: Limits, pid: int = 0) -> None:
    """As far as this process may. One without privileges can only lower a hard limit or a priority."""
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, pid, limits["nice"])
    if sys.platform == "linux":
        with suppress(OSError, KeyError):
            os.sched_setaffinity(pid, limits["cpus"])
        with suppress(OSError, KeyError):
            os.sched_setscheduler(pid, limits["policy"], os.sched_param(0))
        if _syscall and "io" in limits:
            _syscall(_SET_IO_PRIORITY, 1, pid, limits["io"])
    for name in RESOURCES.keys() & limits["resources"].keys():
        ceiling = _plain(resource.getrlimit(RESOURCES[name]))[1]
        wanted = limits["resources"][name]
        for pair in (wanted, [ceiling if above(value, ceiling) else value for value in wanted]):
            with suppress(OSError, ValueError):
                _set(pid, RESOURCES[name], pair)
                break


def _set(pid: int, number: int, pair: list[int]) -> None:
    soft, hard = (resource.RLIM_INFINITY if value == UNLIMITED else value for value in pair)
    if not pid:
        resource.setrlimit(number, (soft, hard))
    elif sys.platform == "linux":
        resource.prlimit(pid, number, (soft, hard))


def _plain(pair: tuple[int, int]) -> list[int]:
    return [UNLIMITED if value == resource.RLIM_INFINITY else value for value in pair]
