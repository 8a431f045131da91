"""Colour, where a person is looking and has not asked for none."""

import os
import sys
from typing import IO, Literal

Style = Literal["bold", "dim", "red", "green", "yellow", "cyan"]
_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}


def paint(text: str, style: Style | None, stream: IO[str] | None = None) -> str:
    if not style or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return text
    return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if (stream or sys.stdout).isatty() else text
