"""A request to run a command, and what it becomes: a row for the store and a spec for a holder."""

import os
import random
from collections.abc import Mapping
from dataclasses import dataclass, field

from bide.core.caller import Place
from bide.core.sessions import Role, SessionRow
from bide.core.settings import Settings
from bide.core.sites import is_remote
from bide.holder.spec import Spec
from bide.sessions import profile, shell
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
    default_timeout: bool = False  # its caller chose none
    env: Mapping[str, str] = field(default_factory=dict)
    stdin: bool = False
    pty: tuple[int, int] | None = None
    title: str | None = None
    args_digest: str = ""
    feed: str | None = None
    split_stderr: bool = False
    swap_streams: bool = False  # so that the log has stderr
    awaited: bool = False
    cap: int | None = None
    site: str = ""  # by default this machine, in the sandbox if that is enabled
    project: str = ""  # what the sandbox lets it write, if not its own directory
    synced: bool = False  # it must run exactly once even through a power cut, which costs a sync
    tell_person: bool = False
    stored: bool = True  # if not, its row is only in its folder's label, and a later daemon never starts it
    prepared: Spec | None = None  # from `Site.prepare`, with no folder yet

    @property
    def site_name(self) -> str:
        return self.site or self.settings.tools.local_site

    @property
    def log_cap(self) -> int:
        return max(self.cap or self.settings.tools.exec.max_log_bytes, _SMALLEST_CAP)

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
            cap=self.log_cap,
            keep_seconds=config.cleanup_ms / 1000,
            notify="always" if config.notify_on_exit_empty_success else "unless-silent",
            site=self.site_name,
            title=self.title,
            args_digest=self.args_digest,
            tell_person=self.tell_person,
            cols=self.pty[0] if self.pty else 0,
        )
        if self.role == "internal" or not config.notify_on_exit:
            row.notify = "never"
        if (self.pty or self.tell_person) and self.settings.notify.desktop:
            row.desktop = desktop.desktop_env(self.place.env)
        return row

    def spec(self, cwd: str, inherited: Mapping[str, str], program: str = "") -> Spec:
        env = shell.environment(inherited, self.env, cwd, pty=bool(self.pty))
        program = program or shell.find_shell(self.settings.tools.exec.shell, inherited)
        config, here = self.settings.tools.exec, not is_remote(self.site_name)
        first = profile.prepend_path(env, config.path_prepend if here else ())
        argv = shell.invocation(program, self.command, env, here=here, pty=bool(self.pty))
        if config.login:
            argv = profile.under_login(argv, env, {*self.env, *shell.PAGERS}, first, here=here)
        spec = Spec(
            folder="",
            argv=argv,
            env=env,
            cwd=cwd,
            umask=self.place.umask,
            timeout=self.timeout,
            cap=self.log_cap,
            stdin=self.stdin or self.feed is not None,
            splitStderr=self.split_stderr,
            awaited=self.awaited,
        )
        if self.pty:
            spec["pty"] = list(self.pty)
        if self.default_timeout:
            spec["pausable"] = True
        if self.swap_streams:
            spec["swapStreams"] = True
        if self.feed is not None:
            spec["feed"] = self.feed
        return spec
