"""A request to run a command, and what it becomes: a row for the store and a spec for a holder."""

import os
import random
from collections.abc import Mapping
from dataclasses import dataclass, field

from bide.core.caller import Place
from bide.core.paths import Paths
from bide.core.sandbox import SandboxView
from bide.core.sessions import Role, SessionRow
from bide.core.settings import Settings
from bide.holder.spawn import Spec
from bide.sessions import sandbox, shell
from bide.sessions.ssh import Hello
from bide.system import desktop

_SMALLEST_CAP = 4096


@dataclass(frozen=True, kw_only=True)
class Launch:
    key: str
    owner: str
    role: Role
    command: str
    place: Place
    settings: Settings
    timeout: float
    env: Mapping[str, str] = field(default_factory=dict)
    stdin: bool = False
    pty: tuple[int, int] | None = None
    title: str | None = None
    feed: str | None = None
    split_stderr: bool = False
    awaited: bool = False
    cap: int | None = None
    host: str = ""  # as in a row; by default this machine, in the sandbox if that is enabled
    project: str = ""  # what the sandbox lets it write, if not its own directory

    def row(self, now: float) -> SessionRow:
        config = self.settings.tools.exec
        row = SessionRow(
            id=random.choice("abcdf") + os.urandom(6).hex()[1:],  # never readable as a number
            key=self.key,
            owner=self.owner,
            role=self.role,
            command=self.command,
            cwd=self.place.cwd,
            started_at=now,
            timeout=self.timeout,
            cap=max(self.cap or config.max_log_bytes, _SMALLEST_CAP),
            keep_seconds=config.cleanup_ms / 1000,
            notify="always" if config.notify_on_exit_empty_success else "unless-silent",
            host=self.host or self.settings.tools.local_host,
            title=self.title,
            cols=self.pty[0] if self.pty else 0,
        )
        if self.role == "internal" or not config.notify_on_exit:
            row.notify = "never"
        if self.pty and self.settings.notify.desktop:
            row.desktop = desktop.desktop_env(self.place.env)
        return row

    def spec(self, row: SessionRow, paths: Paths) -> Spec:
        folder, inherited = paths.session(row.id), self.place.env
        if row.host != "sandbox":
            return self._spec(row, folder, inherited)
        view = SandboxView(paths, self.settings, self.project or row.cwd, inherited)
        spec = self._spec(row, folder, sandbox.environment(view, self.settings, inherited))
        spec["sandbox"] = sandbox.describe(view, self.settings, row.cwd, inherited)
        return spec

    def node_spec(self, row: SessionRow, node: Hello) -> Spec:
        """Of the caller's environment, only what the call names goes to a node."""
        env = node.env | {"SHLVL": "1"}  # or bash would take itself for sshd's own shell, and read .bashrc again
        spec = self._spec(row, f"{node.root}/{row.id}", env, node.shell)
        spec["umask"] = node.umask
        return spec

    def _spec(self, row: SessionRow, folder: str, inherited: Mapping[str, str], program: str = "") -> Spec:
        env = shell.environment(inherited, self.env, row.cwd, pty=bool(self.pty))
        program = program or shell.find_shell(self.settings.tools.exec.shell, inherited)
        spec = Spec(
            folder=folder,
            argv=shell.invocation(program, self.command, env, here=not row.node),
            env=env,
            cwd=row.cwd,
            umask=self.place.umask,
            timeout=self.timeout,
            cap=row.cap,
            stdin=self.stdin or self.feed is not None,
            splitStderr=self.split_stderr,
            awaited=self.awaited,
        )
        if self.pty:
            spec["pty"] = list(self.pty)
        if self.feed is not None:
            spec["feed"] = self.feed
        return spec
