"""Tells the person at the desktop that they are needed."""

import asyncio
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from html import escape

from bide.core.cleaning import visible
from bide.system import PLATFORM, WINDOWS, powershell

_VARIABLES = ("PATH", "HOME", "DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR")
# Windows shows a tray icon's balloon as a notification, for as long as the icon lasts.
_BALLOON = (
    "Add-Type -AssemblyName System.Windows.Forms, System.Drawing; $icon = [Windows.Forms.NotifyIcon]::new(); "
    "$icon.Icon = [Drawing.SystemIcons]::Information; $icon.Visible = $true; "
    "$icon.ShowBalloonTip(7000, 'bide', $env:BIDE_NOTICE, 'Info'); Start-Sleep 7; $icon.Dispose()"
)
_APPLESCRIPT = ("on run argv", 'display notification (item 1 of argv) with title "bide"', "end run")


def desktop_env(env: Mapping[str, str]) -> dict[str, str]:
    return {name: env[name] for name in _VARIABLES if name in env}


async def notify(text: str, env: Mapping[str, str]) -> None:
    """Best effort: the need is also in `bide approvals` or the inbox."""
    text = visible(text[:300])
    if WINDOWS:
        env = {**os.environ, "BIDE_NOTICE": text}
        argv = [powershell.find(None, env), "-NoProfile", "-NonInteractive", "-Command", _BALLOON]
    elif program := shutil.which("notify-send", path=env.get("PATH")):
        argv = [program, "--app-name=bide", "--", "bide", escape(text.replace("\\", "\\\\"), quote=False)]
    elif PLATFORM == "darwin":
        argv = ["/usr/bin/osascript", *(part for line in _APPLESCRIPT for part in ("-e", line)), "--", text]
    else:
        return
    null = asyncio.subprocess.DEVNULL
    with suppress(OSError):
        process = await asyncio.create_subprocess_exec(*argv, env=env, stdin=null, stdout=null, stderr=null)
        try:
            await asyncio.wait_for(process.wait(), 10)
        except TimeoutError:
            process.kill()
            await process.wait()
