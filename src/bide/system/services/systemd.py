"""The daemon as a systemd user unit."""

import os
from contextlib import suppress

from bide.system import identity
from bide.system.services.base import Definition, ServiceGap, answer, ask

# systemd refuses a program whose path holds a quote or a backslash, and a log's path cannot be quoted at all,
# so both are a shell's arguments. A home that has been deleted is a reason to stay down, not a crash.
_SCRIPT = '[ -d "${0%/*}" ] || exit 0; exec "$@" >>"$0" 2>&1'
_UNIT = """\
# Written by `bide daemon install`, which also overwrites it.
[Unit]
Description=bide daemon
StartLimitIntervalSec=0

[Service]
ExecStart=/bin/sh -c {command}
{environment}
UMask=0077
# A crash restarts it. `bide daemon stop` is a clean exit, and does not.
Restart=on-failure
RestartSec=2
# Commands share its control group. They must outlive it, and one that runs out of memory must not end it.
KillMode=process
OOMPolicy=continue
TasksMax=infinity

[Install]
WantedBy=default.target
"""


class Systemd:
    kind = "systemd"
    when = "when the machine or your session starts"

    def __init__(self, program: str, suffix: str, file: str | None = None) -> None:
        config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        self.program = program
        self.name = f"bide{suffix}.service"
        self.file = file or os.path.join(config, "systemd", "user", self.name)
        self._ctl = (program, "--user")
        self.start = [*self._ctl, "start", self.name]
        self.stop: list[str] | None = [*self._ctl, "stop", self.name]

    def check(self) -> None:
        ask(*self._ctl, "show", "--property=Version")

    def text(self, definition: Definition) -> bytes:
        # $ is special in a command line, and plain in Environment=.
        words = [_quoted(word).replace("$", "$$") for word in (_SCRIPT, definition.log, *definition.argv)]
        lines = [f"Environment={_quoted(f'{name}={value}')}" for name, value in sorted(definition.env.items())]
        return _UNIT.format(command=" ".join(words), environment="\n".join(lines)).encode()

    def load(self) -> None:
        ask(*self._ctl, "daemon-reload")
        ask(*self._ctl, "enable", self.name)
        ask(*self._ctl, "restart", self.name)

    def unload(self) -> None:
        answer(*self._ctl, "disable", "--now", self.name)
        # The link is left behind if the manager is out of reach.
        for path in (self.file, os.path.join(os.path.dirname(self.file), "default.target.wants", self.name)):
            with suppress(FileNotFoundError):
                os.unlink(path)
        answer(*self._ctl, "daemon-reload")

    def loaded(self) -> bool:
        return answer(*self._ctl, "is-enabled", self.name) is not None

    def pid(self) -> int | None:
        said = answer(*self._ctl, "show", "--property=MainPID", "--value", self.name) or ""
        return int(said) or None if said.isdigit() else None

    def gap(self) -> ServiceGap | None:
        loginctl = os.path.join(os.path.dirname(self.program), "loginctl")
        # It fails for a user who is neither logged in nor lingering.
        if answer(loginctl, "show-user", str(identity.user()), "--property=Linger", "--value") == "yes":
            return None
        return ServiceGap(
            "Lingering is off, so the daemon and its commands run only while you are logged in.",
            "Run `loginctl enable-linger`, or `sudo loginctl enable-linger $USER` if that is refused.",
        )


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
