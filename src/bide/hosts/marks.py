"""Small files by which the MCP server and a hook tell each other things.

They are children of the same host, so each file's name begins with the parent's pid.
"""

import os
from contextlib import suppress

from bide.system.paths import Paths, make_private
from bide.system.starter import starter_pid


def path(name: str) -> str:
    return os.path.join(_folder(), f"{starter_pid()}-{name}")


def leave(name: str, text: str) -> None:
    with suppress(OSError):
        make_private(_folder())
        with open(path(name), "w", encoding="utf-8") as file:
            file.write(text)


def take(name: str) -> str | None:
    try:
        with open(path(name), encoding="utf-8") as file:
            text = file.read()
        os.unlink(path(name))
    except OSError:
        return None
    return text


def sweep() -> None:
    """Delete those of hosts that have gone."""
    from bide.system import processes

    with suppress(OSError, ValueError):
        for name in os.listdir(_folder()):
            if not processes.is_alive(int(name.partition("-")[0])):
                os.unlink(os.path.join(_folder(), name))


def _folder() -> str:
    return os.path.join(Paths().state, "host-marks")
