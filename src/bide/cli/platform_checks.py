"""`bide doctor`'s checks for what only macOS or WSL does to a daemon."""

import os
import sys
from collections.abc import Iterator
from typing import Literal

from bide.client.sync import Client
from bide.system import PLATFORM, identity, wsl

Remark = tuple[Literal["ok", "warning", "problem"], str, str | None]


def findings() -> Iterator[Remark]:
    if wsl.stops_when_idle():
        yield "warning", wsl.WARNING, wsl.ADVICE
    if PLATFORM == "darwin":
        yield from _macos()


def _macos() -> Iterator[Remark]:
    code, name = _run("id -un")
    if code or name == str(identity.user()):
        detail = "Commands cannot look up your user, since the daemon belongs to a login that has ended."
        yield "problem", detail, "Run `bide daemon stop`, and then `bide daemon start`."
    else:
        yield "ok", "The daemon's login session is alive.", None
    try:
        os.listdir(folder := os.getcwd())
    except OSError:
        return
    if _run('ls "$FOLDER"', FOLDER=folder)[0]:
        fix = (
            "macOS guards Documents, Desktop and Downloads. Move the project, or in System Settings, "
            f"under Privacy & Security, give Full Disk Access to {os.path.realpath(sys.executable)}."
        )
        yield "problem", f"You can read {folder}, and the daemon's commands cannot.", fix
    else:
        yield "ok", f"Commands can read {folder}.", None


def _run(command: str, **env: str) -> tuple[bool, str]:
    """Whether it failed, and what it printed."""
    with Client("doctor", cwd=os.sep, actor="person", yes=True) as tester:
        arguments = {"command": command, "env": env, "timeout": 30, "yieldMs": 60_000, "stdin": False}
        details = tester.tool("exec", arguments)["details"]
    return details.get("exitCode") != 0, details.get("aggregated", "").strip()
