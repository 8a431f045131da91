"""This process's own input and output."""

import os
import select
import signal
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from bide.system import LINUX


def prepare() -> None:
    """Only Windows has anything to do, so a command does not load this module to call it."""


@contextmanager
def keyboard(*, raw: bool, line_end: bytes) -> Iterator[None]:
    """If `raw`, every key as typed. Otherwise whole lines, which the key `line_end` also ends."""
    if not os.isatty(0):
        yield
        return
    saved, lines = termios.tcgetattr(0), termios.tcgetattr(0)
    try:
        if raw:
            tty.setraw(0, termios.TCSANOW)
        else:
            lines[6][termios.VEOL] = line_end
            termios.tcsetattr(0, termios.TCSANOW, lines)
        yield
    finally:
        with suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, saved)


class Events:
    """What is typed, with empty bytes for the end of the input. None is a change of the window's size."""

    def __init__(self) -> None:
        self._nudged, self._nudge = os.pipe()
        signal.signal(signal.SIGWINCH, lambda *_: os.write(self._nudge, b"w"))

    def __iter__(self) -> Iterator[bytes | None]:
        sources = [0, self._nudged]
        while True:
            if self._nudged not in select.select(sources, [], [])[0]:
                typed = os.read(0, 1 << 16)
                if not typed and not os.isatty(0):  # after Ctrl-D a terminal can still give more
                    sources.remove(0)
                yield typed
            elif b"e" in os.read(self._nudged, 64):
                return
            else:
                yield None

    def end(self) -> None:
        """From any thread."""
        os.write(self._nudge, b"e")


def has_input() -> bool:
    return bool(select.select([0], [], [], 0)[0])


def discard_input() -> None:
    termios.tcflush(0, termios.TCIFLUSH)


async def read_line() -> str:
    import asyncio

    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(0, typed.set)
    try:
        await typed.wait()
    finally:
        loop.remove_reader(0)
    return os.read(0, 4096).decode(errors="replace")


def wait_to_write() -> None:
    select.select([], [1], [])


def exit_with_reader() -> None:
    """Wait until nothing reads the output, and end this process. Returns at once where that cannot be seen."""
    if LINUX:
        watch = select.poll()
        watch.register(1, 0)  # errors are always reported
        watch.poll()
        os._exit(141)
