"""Colour, where a person is looking and has not asked for none."""

import os
import sys
from typing import IO, Literal

Style = Literal["bold", "dim", "red", "green", "yellow", "cyan"]
_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}


def is_dumb() -> bool:
    return os.environ.get("TERM") in ("dumb", "unknown")


def wants_colour() -> bool:
    return not (os.environ.get("NO_COLOR") or is_dumb())


def paint(text: str, style: Style | None, stream: IO[str] | None = None) -> str:
    if not (style and wants_colour() and (stream or sys.stdout).isatty()):
        return text
    return f"\x1b[{_CODES[style]}m{text}\x1b[0m"
