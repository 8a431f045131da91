"""The screen of a terminal session: Ghostty's emulator, or asciinema's where that one has no wheel."""

import os
from importlib.util import find_spec

from bide.core.errors import Refusal
from bide.sessions.screen.base import Screen

__all__ = ["Screen", "check_emulator", "emulator"]


def check_emulator() -> None:
    if not find_spec("pyghostty") and not find_spec("avt"):
        raise Refusal(
            "pty needs a terminal emulator, and pyavt has no wheel for this Python. "
            "Leave out pty, or install bide on Python 3.14."
        )


def emulator() -> type[Screen]:
    """Importing either takes a noticeable moment."""
    if find_spec("pyghostty") and os.environ.get("BIDE_TEST_SCREEN") != "avt":
        from bide.sessions.screen.ghostty import GhosttyScreen

        return GhosttyScreen
    from bide.sessions.screen.avt import AvtScreen

    return AvtScreen
