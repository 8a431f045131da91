"""Looks at real processes: through /proc on Linux, where `ps` may not be installed."""

import ctypes
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

LINUX, WINDOWS = sys.platform == "linux", sys.platform == "win32"
_QUERY_AND_READ = 0x410
_PARAMETERS, _ENVIRONMENT, _ENVIRONMENT_SIZE = 0x20, 0x80, 0x3F0  # offsets in a 64-bit PEB, and in its parameters


def _asked(pid, question, otherwise):
    try:
        return question(psutil.Process(pid))
    except (psutil.Error, OSError):
        return otherwise


def _ps(*arguments):
    env = {"PATH": os.environ["PATH"]}  # or it would carry the test's mark, and find itself
    return subprocess.run(["ps", *arguments], env=env, capture_output=True, text=True, errors="replace").stdout


def _proc(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""


def _state_and_parent(pid):
    return (_proc(pid, "stat").rpartition(") ")[2] if LINUX else _ps("-o", "stat=,ppid=", "-p", str(pid))).split()[:2]


def _threads(pid):
    return int(next(iter(_proc(pid, "status").partition("Threads:")[2].split()), 0))


def alive(pid):
    if WINDOWS:
        return pid in psutil.pids()
    fields = _state_and_parent(pid)
    # A zombie whose threads are still exiting has not yet closed its files, or let go of its locks.
    return bool(fields) and (not fields[0].startswith("Z") or _threads(pid) > 1)


def parent(pid):
    if WINDOWS:
        return psutil.Process(pid).ppid()
    return int(_state_and_parent(pid)[1])


def command_line(pid):
    if WINDOWS:
        return " ".join(_asked(pid, psutil.Process.cmdline, []))
    return _proc(pid, "cmdline").replace("\0", " ") if LINUX else _ps("-o", "command=", "-p", str(pid))


def _windows_environment(pid):
    """psutil would ask for the process's memory map, and under Wine that can hang one that is exiting, for good."""
    from bide.holder.windows.api import Bool, Handle, Pointer, Size, closing, declare, kernel32, open_process

    read_memory = declare(kernel32, "ReadProcessMemory", Bool, Handle, Pointer, Pointer, Size, Pointer)
    with suppress(OSError), closing(open_process(pid, _QUERY_AND_READ)) as process:

        def read(address, size=8):
            read_memory(process, address, found := ctypes.create_string_buffer(size), size, None)
            return found.raw

        def number(address):
            return int.from_bytes(read(address), "little")

        basics = (Size * 6)()  # the second is the address of its PEB
        ctypes.windll.ntdll.NtQueryInformationProcess(Handle(process), 0, basics, ctypes.sizeof(basics), None)
        parameters = number(basics[1] + _PARAMETERS)
        size = min(number(parameters + _ENVIRONMENT_SIZE), 1 << 20)
        return read(number(parameters + _ENVIRONMENT), size).decode("utf-16-le", "replace")
    return ""


def marked(mark):
    """The live processes whose environment or arguments hold this text: those that one test started."""
    if LINUX:
        names = filter(str.isdigit, os.listdir("/proc"))
        pids = [int(name) for name in names if mark in _proc(name, "environ") + _proc(name, "cmdline")]
    elif WINDOWS:
        pids = [pid for pid in psutil.pids() if mark in _windows_environment(pid) + command_line(pid)]
    else:
        pids = [int(line.split()[0]) for line in _ps("axeww", "-o", "pid=,command=").splitlines() if mark in line]
    return [pid for pid in pids if pid != os.getpid() and alive(pid)]


def has_begun(pid):
    """Windows makes a process suspended, and it stays so if its parent is killed before resuming it."""
    if not WINDOWS:
        return True
    kernel32, suspensions = ctypes.windll.kernel32, []
    for thread in _asked(pid, psutil.Process.threads, []):
        handle = kernel32.OpenThread(2, False, thread.id)  # with the right to suspend it, which tells the count
        suspensions.append(kernel32.SuspendThread(handle))
        kernel32.ResumeThread(handle)
        kernel32.CloseHandle(handle)
    return 0 in suspensions


def kill(*pids):
    for pid in pids:
        with suppress(psutil.Error):
            psutil.Process(pid).kill()
