"""Runs a module's tests on each terminal emulator that this system and this Python have a wheel for."""

import sys

import pytest

from bide.sessions.screen import emulator
from bide.system import WINDOWS

EDITOR = (
    "$ \x1b[32medit\x1b[m\r\n\x1b]0;title\a"
    "\x1b[?1049h\x1b[?1h\x1b=\x1b[?2004h\x1b[H€ 日本\x1b[2;4r\x1b[3;5H\x1b[1;31mred"
).encode()
_HAS_WHEEL = {"ghostty": not WINDOWS, "avt": sys.version_info < (3, 15)}


@pytest.fixture(name="which", autouse=True, params=[name for name, has in _HAS_WHEEL.items() if has])
def which_fixture(request, monkeypatch):
    monkeypatch.setenv("BIDE_TEST_SCREEN", request.param)
    assert emulator().__name__.lower() == f"{request.param}screen"
    return request.param
