import os
import re
import signal
import sys

import pytest

from support.terminal import Terminal

ENV = {"PATH": os.defpath}


def shell(script, cwd, **size):
    return Terminal(["sh", "-c", script], ENV, cwd, **size)


def test_a_prompt_gets_its_cursor_position_and_a_line(tmp_path):
    program = """
from prompt_toolkit import prompt
print("got", prompt("name> ", bottom_toolbar="toolbar").upper())
raise SystemExit(3)
"""
    with Terminal([sys.executable, "-c", program], ENV, tmp_path) as terminal:
        terminal.wait_for("toolbar")  # Drawn only once the terminal has answered.
        terminal.enter("ada")
        assert terminal.wait_for(re.compile(r"got (\w+)"))[1] == "ADA"
        assert terminal.wait() == 3
        assert b"\x1b[6n" in terminal.raw


def test_contents_keep_scrollback_and_join_soft_wraps(tmp_path):
    with shell("echo first; seq 5000; printf '%050d\\n' 0", tmp_path, cols=20, rows=5) as terminal:
        assert terminal.wait() == 0
    assert terminal.contents().split() == ["first", *map(str, range(1, 5001)), "0" * 50]
    assert terminal.screen().split() == ["5000", "0" * 20, "0" * 20, "0" * 10]


def test_the_program_sees_a_resize(tmp_path):
    with shell("stty size; read line; stty size", tmp_path) as terminal:
        terminal.wait_for("24 80")
        terminal.resize(100, 30)
        terminal.enter()
        terminal.wait_for("30 100")


def test_ctrl_c_interrupts_the_program(tmp_path):
    with Terminal(["sleep", "60"], ENV, tmp_path) as terminal:
        terminal.type("\x03")
        assert terminal.wait() == -signal.SIGINT


def test_hanging_up_sends_sighup(tmp_path):
    with Terminal(["sleep", "60"], ENV, tmp_path) as terminal:
        terminal.hang_up()
        assert terminal.wait() == -signal.SIGHUP


def test_a_failed_wait_shows_the_screen(tmp_path):
    with shell("echo one two one; read line", tmp_path) as terminal:
        terminal.wait_for("one", count=2)
        with pytest.raises(AssertionError, match=r"2 of 3 times after .*\none two one"):
            terminal.wait_for("one", timeout=0.05, count=3)
        terminal.enter()
        with pytest.raises(AssertionError, match="when the output ended"):
            terminal.wait_for("three")


def test_leaving_ends_a_program_that_ignores_the_hang_up(tmp_path):
    with shell("trap '' HUP TERM; echo ready; exec sleep 60", tmp_path) as terminal:
        terminal.wait_for("ready")
    with pytest.raises(ProcessLookupError):
        os.kill(terminal.pid, 0)
