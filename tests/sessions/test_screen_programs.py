"""Screens beside real programs: those that draw on one, and a terminal that is repainted from one."""

import os
import select
import shutil
import subprocess
import sys
import termios
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
from pyghostty import Terminal

from bide.sessions.screen import Screen, emulator
from support.emulators import EDITOR, which_fixture  # noqa: F401


def test_a_repaint_keeps_colours_and_leaves_the_palette_alone() -> None:
    screen = emulator()(20, 5)
    screen.feed(b"\x1b]4;1;#123456\a\x1b]11;#123456\a\x1b[?2026h\x1b[?25l\x1b[?1000h" + EDITOR)
    painted = screen.repaint()
    assert b"\x1b]" not in painted
    with Terminal(20, 5) as terminal:
        terminal.feed(b"left over\x1b[?1003h\x1b[4h" + painted)
        assert terminal.text() == "€ 日本\n\n    red"
        assert terminal.style(4, 2)["fg"] == ("palette", 1)
        assert [terminal.mode(mode) for mode in (25, 1000, 1003, 2026)] == [False, True, False, False]


@contextmanager
def running(home: Path, *argv: str) -> Iterator[Callable[[bytes, str], Screen]]:
    """Yield a function that types keys, and then answers queries until the screen shows some text."""
    if not shutil.which(argv[0]):
        pytest.skip(f"{argv[0]} is not installed")
    screen = emulator()(60, 10)
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (10, 60))

    def expect(keys: bytes, text: str) -> Screen:
        os.write(ours, keys)
        while text not in screen.text():
            assert select.select([ours], [], [], 60)[0], screen.text()
            os.write(ours, screen.feed(os.read(ours, 65536)))
        return screen

    env = {"TERM": "xterm-256color", "HOME": str(home), "PATH": os.environ["PATH"]}
    login = "import os, sys; os.login_tty(os.dup(0)); os.execvp(sys.argv[1], sys.argv[1:])"
    with subprocess.Popen([sys.executable, "-c", login, *argv], stdin=theirs, env=env, cwd=home) as program:
        os.close(theirs)
        try:
            yield expect
        finally:
            program.kill()
            os.close(ours)


def test_vim_shows_what_was_typed(tmp_path: Path) -> None:
    with running(tmp_path, "vim", "-u", "NONE", "-N", "-n") as expect:
        expect(b"", "~")
        assert expect(b"ione\rtwo", "one\ntwo\n~").alternate


def test_less_turns_the_page(tmp_path: Path) -> None:
    (tmp_path / "numbers").write_text("".join(f"line {n}\n" for n in range(50)))
    with running(tmp_path, "less", "numbers") as expect:
        assert expect(b"", "line 8\nnumbers").application_cursor
        assert expect(b" ", "line 17\n:").text().startswith("line 9\n")


def test_the_python_prompt_recalls_history(tmp_path: Path) -> None:
    with running(tmp_path, sys.executable, "-q") as expect:
        expect(b"", ">>>")
        screen = expect(b"6*7\r", "42\n>>>")
        expect(b"\x1bOA" if screen.application_cursor else b"\x1b[A", "42\n>>> 6*7")


def test_prompt_toolkit_gets_the_cursor_report_that_its_toolbar_waits_for(tmp_path: Path) -> None:
    program = "import prompt_toolkit; prompt_toolkit.prompt('> ', bottom_toolbar='ready')"
    with running(tmp_path, sys.executable, "-c", program) as expect:
        assert expect(b"", "ready").text() == ">" + "\n" * 9 + "ready"
