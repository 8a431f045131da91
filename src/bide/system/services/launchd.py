"""The daemon as a launchd agent."""

import os
import plistlib
import re
import time
from contextlib import suppress

from bide.system import identity
from bide.system.services.base import Definition, ServiceGap, answer, ask

_UNLOAD_SECONDS = 30.0


class Launchd:
    kind = "launchd"
    when = "when you log in"

    def __init__(self, program: str, suffix: str, file: str | None = None) -> None:
        self.program = program
        self.name = f"bide.daemon{suffix}"
        self.file = file or os.path.expanduser(f"~/Library/LaunchAgents/{self.name}.plist")
        self._domain = f"gui/{identity.user()}"
        self._target = f"{self._domain}/{self.name}"
        self.start = [program, "kickstart", self._target]
        self.stop: list[str] | None = None

    def check(self) -> None:
        ask(self.program, "print", self._domain)

    def text(self, definition: Definition) -> bytes:
        agent = {
            "Label": self.name,
            "ProgramArguments": definition.argv,
            "EnvironmentVariables": definition.env,
            "StandardOutPath": definition.log,
            "StandardErrorPath": definition.log,
            "Umask": 0o077,
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},  # a crash restarts it, and `bide daemon stop` does not
            "ThrottleInterval": 2,
            "AbandonProcessGroup": True,  # commands outlive the daemon
            "ProcessType": "Interactive",  # or launchd throttles the daemon, and every command with it
        }
        return plistlib.dumps(agent)

    def load(self) -> None:
        self._boot_out()  # launchd reads the file only as it loads it
        ask(self.program, "enable", self._target)
        ask(self.program, "bootstrap", self._domain, self.file)

    def unload(self) -> None:
        self._boot_out()
        with suppress(FileNotFoundError):
            os.unlink(self.file)

    def loaded(self) -> bool:
        return answer(self.program, "print", self._target) is not None

    def pid(self) -> int | None:
        found = re.search(r"^\s*pid = (\d+)$", answer(self.program, "print", self._target) or "", re.MULTILINE)
        return int(found[1]) if found else None

    def gap(self) -> ServiceGap | None:
        return None

    def _boot_out(self) -> None:
        # It can return before the agent has gone, and until then the same label cannot be loaded.
        answer(self.program, "bootout", self._target)
        deadline = time.monotonic() + _UNLOAD_SECONDS
        while self.loaded() and time.monotonic() < deadline:
            time.sleep(0.1)
