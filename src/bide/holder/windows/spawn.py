"""Starts a command in its job, on pipes or in a pseudoconsole."""

import _winapi
import ctypes
import os
import subprocess
from typing import NamedTuple

from ..spec import Spec
from . import pipes
from .api import Bool, Dword, Handle, Pointer, Size, Text, declare, kernel32
from .console import PseudoConsole
from .job import Job

_HANDLE_LIST, _JOB_LIST, _PSEUDOCONSOLE = 0x20002, 0x2000D, 0x20016
_EXTENDED_STARTUPINFO, _UNICODE_ENVIRONMENT = 0x80000, 0x400

_new_attributes = declare(kernel32, "InitializeProcThreadAttributeList", Bool, Pointer, Dword, Dword, Pointer)
_set_attribute = declare(
    kernel32, "UpdateProcThreadAttribute", Bool, Pointer, Dword, Size, Pointer, Size, Pointer, Pointer
)
_create_process = declare(
    kernel32, "CreateProcessW", Bool, Text, Pointer, Pointer, Pointer, Bool, Dword, Pointer, Text, Pointer, Pointer
)


class _Startup(ctypes.Structure):
    _fields_ = (
        ("size", Dword),
        ("names", Pointer * 3),
        ("window", Dword * 7),
        ("flags", Dword),
        ("show", ctypes.c_ushort * 2),
        ("reserved", Pointer),
        ("streams", Handle * 3),
        ("attributes", Pointer),
    )


class _Started(ctypes.Structure):
    _fields_ = (("process", Handle), ("thread", Handle), ("pid", Dword), ("thread_id", Dword))


class Child(NamedTuple):
    """A started command and the holder's ends of its streams. An absent stream is 0."""

    pid: int
    process: int
    job: Job
    output: int
    errors: int
    input: int
    terminal: PseudoConsole | None = None


def start(spec: Spec) -> Child:
    job = Job()
    if "pty" in spec:
        terminal = PseudoConsole(*spec["pty"])
        started = _create(spec, job, terminal)
        return Child(started.pid, started.process, job, terminal.output, 0, terminal.input, terminal)
    output, stdout = pipes.pair()
    errors, stderr = pipes.pair() if spec.get("splitStderr") else (0, stdout)
    if spec.get("swapStreams"):
        stdout, stderr = stderr, stdout
    input_, stdin = pipes.pair()
    if not spec["stdin"]:
        _winapi.CloseHandle(input_)  # unlike NUL, a pipe at its end does not pass for a terminal
        input_ = 0
    try:
        started = _create(spec, job, (stdin, stdout, stderr))
    finally:
        for handle in {stdin, stdout, stderr}:
            _winapi.CloseHandle(handle)
    return Child(started.pid, started.process, job, output, errors, input_)


def _create(spec: Spec, job: Job, streams: PseudoConsole | tuple[int, int, int]) -> _Started:
    attributes = ctypes.create_string_buffer(256)
    _new_attributes(attributes, 2, 0, ctypes.byref(Size(len(attributes))))
    startup = _Startup(ctypes.sizeof(_Startup))
    startup.attributes = ctypes.addressof(attributes)
    jobs = (Handle * 1)(job.handle)  # it is born in the job, so there is no moment at which it could be missed
    _set_attribute(attributes, 0, _JOB_LIST, jobs, ctypes.sizeof(jobs), None, None)
    if isinstance(streams, PseudoConsole):
        _set_attribute(attributes, 0, _PSEUDOCONSOLE, streams.handle, ctypes.sizeof(Handle), None, None)
    else:
        startup.flags, startup.streams = _winapi.STARTF_USESTDHANDLES, streams
        inherited = (Handle * len(set(streams)))(*set(streams))
        _set_attribute(attributes, 0, _HANDLE_LIST, inherited, ctypes.sizeof(inherited), None, None)
    started = _Started()
    try:
        _create_process(
            spec["argv"][0],
            ctypes.create_unicode_buffer(subprocess.list2cmdline(spec["argv"])),
            None,
            None,
            not isinstance(streams, PseudoConsole),
            _EXTENDED_STARTUPINFO | _UNICODE_ENVIRONMENT,
            _environment(spec["env"]),
            spec["cwd"],
            ctypes.byref(startup),
            ctypes.byref(started),
        )
    except OSError as error:
        error.filename = spec["argv"][0] if os.path.isdir(spec["cwd"]) else spec["cwd"]
        raise
    _winapi.CloseHandle(started.thread)
    return started


def _environment(env: dict[str, str]) -> bytes:
    """Windows wants the names sorted, and ignores their case. Of two that differ only in that, the later wins."""
    lines = {name.upper(): f"{name}={value}\0" for name, value in env.items()}
    return ("".join(lines[name] for name in sorted(lines)) + "\0\0").encode("utf-16-le", "surrogatepass")
