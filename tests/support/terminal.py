"""Run a program in a real pseudo-terminal and read its screen as a person would."""

import os
import re
import select
import subprocess
import sys
import termios
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

import pyghostty
from pyghostty import ffi, lib

# Taking a controlling terminal needs code between fork and exec, and preexec_fn can deadlock in a threaded
# process. So a fresh interpreter does it, and hands on none of its own state or the test runner's.
_LAUNCHER = """
import fcntl, os, signal, sys, termios
fcntl.ioctl(0, termios.TIOCSCTTY, 0)
for name in "HUP INT QUIT TERM PIPE XFSZ TSTP TTIN TTOU".split():
    signal.signal(signal.Signals["SIG" + name], signal.SIG_DFL)
del os.environ["PYTHONCOERCECLOCALE"]
os.set_inheritable(int(sys.argv[1]), False)
os.execvp(sys.argv[2], sys.argv[2:])
"""


class Terminal:
    """A terminal window with one program in it. `env` is the whole environment, with a default `TERM`."""

    def __init__(
        self,
        argv: Sequence[str | os.PathLike[str]],
        env: Mapping[str, str],
        cwd: str | os.PathLike[str],
        cols: int = 80,
        rows: int = 24,
    ) -> None:
        self._argv = argv
        self._env = {"TERM": "xterm-256color", **env, "PYTHONCOERCECLOCALE": "0"}
        self._cwd = cwd
        self._emulator = pyghostty.Terminal(cols, rows, scrollback=100_000)
        # The default byte limit would drop scrollback long before that line limit. NULL lifts it.
        byte_limit = lib.GHOSTTY_TERMINAL_OPT_SCROLLBACK_MAX_BYTES
        lib.ghostty_terminal_set(self._emulator._t[0], byte_limit, ffi.NULL)
        self._emulator.on_reply(self._answer_query)
        self._raw = bytearray()
        self._changed = threading.Condition()  # Also guards the emulator, which is not thread-safe.
        self._ended = False
        self._hung_up = False

    def __enter__(self) -> Self:
        self._master, slave = os.openpty()
        termios.tcsetwinsize(slave, self._emulator.size[::-1])
        os.set_blocking(self._master, False)
        try:
            self._process = self._launch(slave)
        except BaseException:
            os.close(self._master)
            raise
        finally:
            os.close(slave)
        self.pid = self._process.pid
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._process.kill()
        self.hang_up()
        self._process.wait()

    @property
    def raw(self) -> bytes:
        """Every byte that the program has written."""
        with self._changed:
            return bytes(self._raw)

    def screen(self) -> str:
        """The visible rows, without trailing spaces."""
        with self._changed:
            return self._emulator.text()

    def contents(self) -> str:
        """The scrollback and the screen, with soft wraps joined and without trailing spaces."""
        with self._changed:
            return self._emulator.contents()

    def line(self) -> str:
        """The row that the cursor is on, without trailing spaces."""
        with self._changed:
            rows, row = self._emulator.text().split("\n"), self._emulator.cursor[1]
            return rows[row] if row < len(rows) else ""

    def styles(self) -> list[list[dict[str, Any]]]:
        """The style of each cell on the screen, row by row."""
        with self._changed:
            cols, rows = self._emulator.size
            return [[self._emulator.style(x, y) for x in range(cols)] for y in range(rows)]

    def wait_for_line(self, ending: str, timeout: float = 60) -> None:
        """Wait until the cursor's row ends in this."""
        __tracebackhide__ = True
        with self._changed:
            self._changed.wait_for(lambda: self.line().endswith(ending) or self._ended, timeout)
            if not self.line().endswith(ending):
                raise self._failure(f"the line is {self.line()!r}, and does not end in {ending!r}")

    def type(self, text: str) -> None:
        assert not self._hung_up, "the terminal was hung up"
        data = text.encode()
        while data:
            if not select.select([], [self._master], [], 60)[1]:
                raise self._failure("the program is not reading its input")
            with suppress(BlockingIOError):
                data = data[os.write(self._master, data) :]

    def enter(self, line: str = "") -> None:
        self.type(line + "\r")

    def wait_for(self, expected: str | re.Pattern[str], timeout: float = 60, count: int = 1) -> re.Match[str]:
        """Wait until the contents hold `expected` `count` times, and return the last of those matches."""
        __tracebackhide__ = True
        pattern = re.compile(re.escape(expected)) if isinstance(expected, str) else expected
        deadline = time.monotonic() + timeout
        with self._changed:
            while len(found := list(pattern.finditer(self.contents()))) < count:
                left = deadline - time.monotonic()
                if self._ended or left <= 0:
                    when = "when the output ended" if self._ended else f"after {timeout}s"
                    raise self._failure(f"saw {expected!r} {len(found)} of {count} times {when}")
                self._changed.wait(left)
        return found[count - 1]

    def resize(self, cols: int, rows: int) -> None:
        assert not self._hung_up, "the terminal was hung up"
        with self._changed:
            self._emulator.resize(cols, rows)
            termios.tcsetwinsize(self._master, (rows, cols))
            self._changed.notify_all()

    def hang_up(self) -> None:
        """Close the window: the program gets SIGHUP, and its reads and writes fail."""
        if not self._hung_up:
            self._hung_up = True
            self._reader.join()  # The kernel keeps the master open while a thread is selecting on it.
            os.close(self._master)

    def wait(self, timeout: float = 30) -> int:
        """The exit code, or minus the signal number, once the last output is on the screen."""
        __tracebackhide__ = True
        try:
            code = self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise self._failure(f"the program is still running after {timeout}s") from None
        self._reader.join(2)  # Bounded, because a child left behind may hold the terminal open.
        return code

    def _launch(self, slave: int) -> subprocess.Popen[bytes]:
        """Return only after the exec, so that an early Ctrl-C or hang-up reaches the program itself."""
        read_end, write_end = os.pipe()
        with open(read_end, "rb") as closed_on_exec:
            try:
                process = subprocess.Popen(
                    [sys.executable, "-SPc", _LAUNCHER, str(write_end), *self._argv],
                    stdin=slave,
                    stdout=slave,
                    stderr=slave,
                    env=self._env,
                    cwd=self._cwd,
                    pass_fds=[write_end],
                    start_new_session=True,
                )
            finally:
                os.close(write_end)
            closed_on_exec.read()
        return process

    def _read(self) -> None:
        with suppress(OSError):  # Linux reports the end of a terminal's output as EIO.
            while not self._hung_up:
                if not select.select([self._master], [], [], 0.05)[0]:
                    continue
                try:
                    data = os.read(self._master, 65536)
                except BlockingIOError:  # Ctrl-C discards pending output.
                    continue
                if not data:
                    break
                with self._changed:
                    self._raw += data
                    self._emulator.feed(data)
                    self._changed.notify_all()
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def _answer_query(self, answer: bytes) -> None:
        with suppress(OSError):  # The program is gone or its input is full, and the reader must not block.
            os.write(self._master, answer)

    def _failure(self, problem: str) -> AssertionError:
        return AssertionError(f"{problem}. The screen:\n{self.screen()}")
