"""The daemon as a program that Windows starts at logon. Its own watcher restarts it after a crash."""

import os
import subprocess
import sys
from contextlib import suppress

from bide.system.services.base import Definition, ServiceError, ServiceGap

_KEY = r"Software\Microsoft\Windows\CurrentVersion\Run"
_LONGEST_COMMAND = 260  # Windows ignores a longer one
# The registry holds no environment, and python.exe would open a window. So pythonw.exe runs this.
_SCRIPT = """\
# Written by `bide daemon install`, which also overwrites it.
import subprocess

subprocess.run({argv!a}, env={env!a}, creationflags=subprocess.CREATE_NO_WINDOW)
"""


class Logon:
    kind = "logon"
    when = "when you log on"

    def __init__(self, program: str, suffix: str, file: str | None = None) -> None:
        self.program = program
        self.name = f"bide{suffix}"
        self.file = file or os.path.join(os.environ.get("LOCALAPPDATA", ""), "bide", f"{self.name}.pyw")
        self.start: list[str] = []  # there is nobody to ask, so a client starts the daemon as usual
        self.stop: list[str] | None = None
        self._command = subprocess.list2cmdline([program, "-I", self.file])

    def check(self) -> None:
        if len(self._command) > _LONGEST_COMMAND:
            raise ServiceError(f"Windows runs no command over {_LONGEST_COMMAND} characters at logon: {self._command}")

    def text(self, definition: Definition) -> bytes:
        return _SCRIPT.format(argv=[*definition.argv[:-1], "start"], env=definition.env).encode()

    def load(self) -> None:
        _register(self.name, self._command)

    def unload(self) -> None:
        _register(self.name, None)
        with suppress(FileNotFoundError):
            os.unlink(self.file)

    def loaded(self) -> bool:
        return _registered(self.name) == self._command

    def pid(self) -> int | None:
        return None

    def gap(self) -> ServiceGap | None:
        return ServiceGap(
            "Windows runs the daemon and its commands only while you are logged on.",
            "Lock the screen rather than sign out. After a reboot, what fell due fires when you log on.",
        )


def windowless_python() -> str:
    return os.path.join(os.path.dirname(getattr(sys, "_base_executable", sys.executable)), "pythonw.exe")


def _register(name: str, command: str | None) -> None:
    if sys.platform == "win32":
        import winreg

        with winreg.CreateKey(winreg.HKEY_CURRENT_USER, _KEY) as key, suppress(FileNotFoundError):
            if command:
                winreg.SetValueEx(key, name, 0, winreg.REG_SZ, command)
            else:
                winreg.DeleteValue(key, name)


def _registered(name: str) -> str | None:
    if sys.platform == "win32":
        import winreg

        with suppress(OSError), winreg.OpenKey(winreg.HKEY_CURRENT_USER, _KEY) as key:
            return str(winreg.QueryValueEx(key, name)[0])
    return None
