"""Runs commands on this machine under bubblewrap, which shows them what `system/sandbox.py` says."""

import os
import re
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache

from bide.core.errors import Refusal
from bide.core.settings import Settings
from bide.core.version import installation
from bide.holder.spec import Sandbox, Spec
from bide.secrets.detector import may_hold_secret
from bide.sessions.contexts import Contexts
from bide.sessions.folders import SessionFolders
from bide.sessions.holders import HolderPool
from bide.sessions.launch import Launch
from bide.sessions.session import Session
from bide.sessions.sites.base import Call, Folders
from bide.sessions.sites.local import LocalSite
from bide.system import LINUX
from bide.system.paths import Paths
from bide.system.sandbox import SandboxView, interpreter, within

# They point at things that are not there, or belong to a numbered set that may hold credentials.
_DROPPED = re.compile(
    r"SSH_AUTH_SOCK|SSH_AGENT_PID|GPG_AGENT_INFO|DBUS_\w+|DISPLAY|WAYLAND_DISPLAY|XAUTHORITY|XDG_RUNTIME_DIR|TMUX|"
    r"DOCKER_HOST|KRB5CCNAME|TMPDIR|TMP|TEMP|GIT_CONFIG_(?:COUNT|PARAMETERS|KEY_\d+|VALUE_\d+)"
)
_HIT_A_WALL = re.compile(
    r"read-only file system|could not write config file|network is unreachable|could not resolve|name resolution",
    re.IGNORECASE,
)


class SandboxSite(LocalSite):
    name = "sandbox"

    def __init__(self, pool: HolderPool, folders: SessionFolders, contexts: Contexts, paths: Paths) -> None:
        super().__init__(pool, folders, contexts)
        self._paths = paths

    def folders(self, call: Call, workdir: str | None) -> Folders:
        """The caller's own directory is what it can write, since `workdir` may be a model's choice."""
        place, cwd = call.caller.place, call.directory(workdir)
        # A person or a program that could have named the gateway gains nothing by naming a folder.
        free = call.caller.actor in ("person", "program") and not call.settings.tools.sandboxed
        project = cwd if free and not (place.cwd and within(cwd, place.cwd)) else place.cwd or "/"
        self._view(call.settings, Folders(cwd, project), place.env)
        return Folders(cwd, project)

    def spec(self, launch: Launch) -> Spec:
        settings, cwd, inherited = launch.settings, launch.place.cwd, launch.place.env
        view = self._view(settings, Folders(cwd, launch.project), inherited)
        spec = launch.spec(cwd, _environment(view, settings, inherited))
        spec["sandbox"] = _describe(view, settings, cwd, inherited)
        context, placing = launch.place.context, self._contexts.placing(launch.place.context)
        if context and "spawner" in placing and (context.confined or context.restrictions):
            raise Refusal("this caller is confined already, and bide's sandbox cannot be set up inside that.")
        if "limits" in placing:
            spec["limits"] = placing["limits"]
        return spec

    def failure_hint(self, session: Session, output: str) -> str:
        missing = session.row.ending and session.row.ending.failure == "not-found"
        if not (missing or _HIT_A_WALL.search(output[-2000:])):
            return ""
        return "It ran in the sandbox, which hides the home and limits writes and the network. See tools.sandbox."

    def fails_for_good(self, error: str) -> bool:
        return True

    def _view(self, settings: Settings, folders: Folders, env: Mapping[str, str]) -> SandboxView:
        """Refuses if there is no bubblewrap, or the directory is outside."""
        view = SandboxView(self._paths, settings, folders.project or folders.cwd, env)
        _find_bubblewrap(view, env)
        if os.path.realpath(folders.cwd) != "/":
            view.require(folders.cwd, "workdir")
        return view


def _find_bubblewrap(view: SandboxView, env: Mapping[str, str]) -> str:
    """On the caller's PATH, but not where a sandboxed command could have put one."""
    folders = [f for f in env.get("PATH", os.defpath).split(":") if os.path.isabs(f) and not view.writes(f)]
    if LINUX and (found := shutil.which("bwrap", path=":".join(folders))) and not view.writes(found):
        return found
    fix = "Install it (the package is called bubblewrap)" if LINUX else "It runs only on Linux"
    raise Refusal(f'host "sandbox" needs bubblewrap, and there is no bwrap on PATH. {fix}. Nothing runs outside it.')


def _environment(view: SandboxView, settings: Settings, inherited: Mapping[str, str]) -> dict[str, str]:
    def secret(name: str, value: str) -> bool:
        return may_hold_secret(name, value) or bool(_DROPPED.fullmatch(name))

    kept = settings.tools.sandbox.keep_env
    env = {name: value for name, value in inherited.items() if name in kept or not secret(name, value)}
    if "PATH" in env:
        env["PATH"] = ":".join(f for f in env["PATH"].split(":") if not os.path.isabs(f) or view.reads(f))
    return env | {"BIDE_SANDBOX": "1"}


def _describe(view: SandboxView, settings: Settings, cwd: str, inherited: Mapping[str, str]) -> Sandbox:
    argv = [_find_bubblewrap(view, inherited), "--unshare-all", "--cap-drop", "ALL", "--as-pid-1"]
    argv += ["--share-net"] * settings.tools.sandbox.network
    granted = [path for path, kind in view.mounts.items() if kind != "hidden" and _is_socket(path)]
    for path in _sockets(view, inherited):
        if os.path.realpath(path) not in granted:
            view.hide(path)
    argv += _mounts(view)
    if libraries := os.environ.get("LD_LIBRARY_PATH"):
        argv += ["--setenv", "LD_LIBRARY_PATH", libraries]  # this Python may need it to start
    argv += ["--chdir", os.path.realpath(cwd), "--", interpreter()]
    return Sandbox(argv=argv, init=_init_source(), sockets=granted)


def _mounts(view: SandboxView) -> list[str]:
    argv, last = [], []
    own = {"/dev": "--dev", "/proc": "--proc"}
    for path in sorted({*view.mounts, *own}, key=lambda path: (path.rstrip("/").count("/"), path)):
        kind = view.mounts.get(path)
        if path in own:
            argv += [own[path], path]
        elif kind in ("read", "write"):
            argv += ["--bind" if kind == "write" else "--ro-bind", path, path]
        elif kind == "scratch" or os.path.isdir(path):
            argv += ["--tmpfs", path]
            last += ["--remount-ro", path] * (kind == "hidden")
        else:
            argv += ["--ro-bind", os.devnull, path]
    for link, target in view.links.items():
        # One in a folder that is shown is there already, and so is one that another link leads to.
        taken = any(within(path, link) for path in view.mounts) or any(link.startswith(f"{o}/") for o in view.links)
        if view.access(link) in (None, "scratch") and not taken:
            argv += ["--symlink", target, link]
    return argv + last + ["--remount-ro", "/"] * ("/" not in view.mounts)


def _sockets(view: SandboxView, env: Mapping[str, str]) -> Iterator[str]:
    """Those that the sandbox would show. A read-only mount does not keep a process from connecting."""
    names = {env.get("SSH_AUTH_SOCK", ""), env.get("DOCKER_HOST", "").removeprefix("unix://")}
    with suppress(OSError), open("/proc/net/unix", "rb") as table:
        names |= {os.fsdecode(fields[7]) for line in table if len(fields := line.rstrip(b"\n").split(None, 7)) == 8}
    for name in names:
        path = os.path.join(view.project, name)  # a relative name's folder is not recorded
        if name and not name.startswith("@") and view.reads(path) and _is_socket(path):
            yield path


def _is_socket(path: str) -> bool:
    try:
        return stat.S_ISSOCK(os.stat(path).st_mode)
    except OSError:
        return False


@cache
def _init_source() -> str:
    with open(os.path.join(installation(), "holder", "sandbox_init.py"), encoding="utf-8") as file:
        return file.read()
