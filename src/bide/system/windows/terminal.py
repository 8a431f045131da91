"""This process's own input and output."""

import atexit
import ctypes
import io
import msvcrt
import os
import queue
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from bide.holder.windows.api import Dword, Handle, kernel32

_UTF8 = 65001
_VIRTUAL_TERMINAL_INPUT = 0x200
_VIRTUAL_TERMINAL_OUTPUT, _NO_AUTO_RETURN = 0x5, 0x8
_LOOK_AGAIN = 0.1  # only a reader of raw console events hears of a resize, and no wait on a queue sees Ctrl-C


def prepare() -> None:
    """Read and write UTF-8 with plain line ends, and have the console act on escape sequences."""
    if os.isatty(0) and _mode(0) is None:  # NUL passes for a terminal, and a pipe at its end does not
        source, sink = os.pipe()
        os.dup2(source, 0)
        os.close(source)
        os.close(sink)
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors, newline=None if stream is sys.stdin else "\n")
    for fd in (1, 2):
        if (mode := _mode(fd)) is not None:
            _set_mode(fd, mode | _VIRTUAL_TERMINAL_OUTPUT)
    if _mode(1) is not None:
        atexit.register(kernel32.SetConsoleOutputCP, kernel32.GetConsoleOutputCP())
        kernel32.SetConsoleOutputCP(_UTF8)


@contextmanager
def keyboard(*, raw: bool, line_end: bytes) -> Iterator[None]:
    """A console ends a line only at Enter, so unless `raw` that must follow `line_end`."""
    keys, screen = _mode(0), _mode(1)
    if not raw or keys is None:
        yield
        return
    _set_mode(0, _VIRTUAL_TERMINAL_INPUT)
    _set_mode(1, (screen or 0) | _NO_AUTO_RETURN)
    try:
        yield
    finally:
        _set_mode(0, keys)
        _set_mode(1, screen or 0)


class Events:
    def __init__(self) -> None:
        self._typed: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()

    def __iter__(self) -> Iterator[bytes | None]:
        threading.Thread(target=self._read, daemon=True).start()
        size = _window()
        while True:
            with suppress(queue.Empty):
                if (typed := self._typed.get(timeout=_LOOK_AGAIN)) is None:
                    return
                yield typed
            if size != (size := _window()):
                yield None

    def end(self) -> None:
        self._typed.put(None)

    def _read(self) -> None:
        with suppress(OSError):
            while (typed := _read_some()) or os.isatty(0):
                self._typed.put(typed)
        self._typed.put(b"")


def has_input() -> bool:
    return bool(msvcrt.kbhit())


def discard_input() -> None:
    kernel32.FlushConsoleInputBuffer(_handle(0))


async def read_line() -> str:
    """A read of the console cannot be cancelled, so it begins only at the first key."""
    import asyncio

    while not has_input():
        await asyncio.sleep(_LOOK_AGAIN)
    return _read_some().decode(errors="replace")


def wait_to_write() -> None:
    time.sleep(0.01)


def exit_with_reader() -> None:
    """Windows tells only a write that the reader has gone."""


def _read_some() -> bytes:
    with open(0, "rb", buffering=0, closefd=False) as keys:  # which gives a console's text as UTF-8
        return keys.read(1 << 12) or b""


def _window() -> os.terminal_size | None:
    with suppress(OSError):
        return os.get_terminal_size(1)
    return None


def _handle(fd: int) -> Handle:
    return Handle(msvcrt.get_osfhandle(fd))


def _mode(fd: int) -> int | None:
    with suppress(OSError):
        if kernel32.GetConsoleMode(_handle(fd), ctypes.byref(mode := Dword())):
            return mode.value
    return None


def _set_mode(fd: int, mode: int) -> None:
    kernel32.SetConsoleMode(_handle(fd), mode)
