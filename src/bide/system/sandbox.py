"""What a sandboxed command sees of this machine's files."""

import glob
import os
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Literal

from bide.core.errors import Refusal, shown
from bide.core.settings import Settings
from bide.core.version import installation
from bide.system import WINDOWS, identity
from bide.system.paths import Paths, comparable

# Scratch is an empty folder that goes with the command. Hidden is empty too, and cannot be written.
Access = Literal["read", "write", "scratch", "hidden"]

# Only what is named is there. The sockets of other programs are under /run, /var, /tmp and the home.
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys", "/snap")
_PACKAGES = ("/nix/store", "/gnu/store", "/run/current-system", "/home/linuxbrew/.linuxbrew")
_NEVER_PROJECTS = (*_SYSTEM, "/boot", "/dev", "/proc", "/run")
_PROJECT_PARENTS = ("/opt", "/usr/src", "/usr/local/src", "/run/media")
# Root has no privileges in the sandbox, but it owns these.
_ROOTS_SECRETS = ("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private")
_MOST_LINKS = 40


def within(path: str, folder: str) -> bool:
    path, folder = comparable(path), comparable(folder)
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def require_network(settings: Settings, mode: str) -> None:
    """A probe can carry data out as well as a command can."""
    if settings.tools.sandboxed and not settings.tools.sandbox.network:
        raise Refusal(
            f"{mode} needs the network, and the sandbox is enabled with none. "
            "Only the user can change that, with tools.sandbox.network in config.toml."
        )


def interpreter() -> str:
    """The Python that is the sandbox's first process: this one, without its virtual environment."""
    return os.path.realpath(getattr(sys, "_base_executable", sys.executable))


class SandboxView:
    """A table of mounts, by real path. The deepest one that holds a path decides."""

    def __init__(self, paths: Paths, settings: Settings, project: str, env: Mapping[str, str]) -> None:
        if WINDOWS:
            raise Refusal(
                "the sandbox runs only on Linux. Use bide in WSL, "
                'or leave out host "sandbox", both in the call and as tools.exec.host in config.toml.'
            )
        self.mounts: dict[str, Access] = {"/tmp": "scratch", "/var/tmp": "scratch"}
        self.links: dict[str, str] = {}
        self.project = project
        config, homes = settings.tools.sandbox, _homes(env)
        for path in (*_SYSTEM, *_PACKAGES, *_python_files(), *["/etc/resolv.conf"] * config.network):
            if not self.reads(path) or os.path.islink(path):
                self._share(path, "read")
        if project and _may_be_project(os.path.realpath(project)):
            self._share_repository(os.path.realpath(project), homes)
            self._share(project, "write")
        # bide itself runs outside, so a project that holds its installation must not be able to change it.
        for path in (installation(), sysconfig.get_path("purelib"), sysconfig.get_path("scripts")):
            if self.writes(path):
                self._share(path, "read")
        for home in homes:
            if os.path.isdir(real := os.path.realpath(home)) or not self.reads(real):
                self._share(home, "scratch")
        readable = [_expand(path, "readable", homes) for path in config.readable]
        writable = [_expand(path, "writable", homes) for path in config.writable]
        for path in readable:
            self._share(path, "read")
        for path in writable:
            self._share(path, "write")
        self._guard_git(writable)
        self._hide_own(paths)
        for path in _ROOTS_SECRETS if identity.is_root() else ():
            if path not in self.mounts:
                self.hide(path)
        for path in (*readable, *writable, paths.config, paths.key, paths.state):
            self._refuse_loose_links(path)
        self._pin()

    def reads(self, path: str) -> bool:
        return self.access(os.path.realpath(path)) in ("read", "write")

    def writes(self, path: str) -> bool:
        return self.access(os.path.realpath(path)) == "write"

    def access(self, real: str) -> Access | None:
        while real not in self.mounts and real != (parent := os.path.dirname(real)):
            real = parent
        return self.mounts.get(real)

    def hide(self, path: str) -> None:
        if self.reads(path) and os.path.exists(path):
            self.mounts[os.path.realpath(path)] = "hidden"

    def require(self, path: str, field: str) -> None:
        """Refuse a path that the sandbox does not show."""
        if self.reads(path):
            return
        if self.writes(self.project or "/"):
            why = f"which has only the system and the caller's directory, {shown(self.project, 500)}. Stay in that"
        else:
            why = "which hides the home and bide's own folders. Start from a project's folder"
        raise Refusal(
            f"{field} {shown(path, 500)} is outside the sandbox, {why}, "
            "or ask the user to list the path in tools.sandbox.readable or writable."
        )

    def _share(self, path: str, access: Access) -> None:
        real = os.path.realpath(path)
        if access == "scratch" or os.path.exists(real):
            self.mounts[real] = access
            if real != path:
                self.links[path] = real

    def _share_repository(self, project: str, homes: list[str]) -> None:
        """git needs the whole work tree, or it takes the rest for deleted. Only its own folder can be written."""
        top = project
        while not os.path.lexists(git := os.path.join(top, ".git")) and top != (above := os.path.dirname(top)):
            top = above
        holds_a_home = any(within(os.path.realpath(home), top) for home in homes)
        if top != project and top not in self.mounts and _may_be_project(top) and not holds_a_home:
            self._share(top, "read")
            if os.path.isdir(git) and not os.path.islink(git):
                self._share(git, "write")

    def _guard_git(self, listed: list[str]) -> None:
        """What git would later run outside the sandbox is read-only, unless the user has listed that very path."""
        written = [path for path, kind in self.mounts.items() if kind == "write"]
        for git in {path if os.path.basename(path) == ".git" else os.path.join(path, ".git") for path in written}:
            for path in _git_controls(git) if self.writes(git) else ():
                if path not in listed and self.writes(path):
                    self._share(path, "read")

    def _hide_own(self, paths: Paths) -> None:
        settings, *private = (os.path.dirname(paths.config), os.path.dirname(paths.key), paths.state)
        for folder in (settings, *private):
            real = os.path.realpath(folder)
            if folder in private:
                self.mounts = {path: kind for path, kind in self.mounts.items() if not within(path, real)}
            if self.writes(real):
                with suppress(OSError):
                    os.makedirs(real, 0o700, exist_ok=True)  # or the command could make it, and fill it
            self.hide(real)
        for file in (paths.config, paths.key):  # either may be a link into the project
            self.hide(file)

    def _refuse_loose_links(self, path: str) -> None:
        for link in _links_to(path):
            if self.access(link) == "write":
                raise Refusal(
                    f"the sandbox depends on {shown(path, 500)}, but a sandboxed command could redirect the link "
                    f"{shown(link, 500)} on the way there. Name the real path instead, or move the link."
                )

    def _pin(self) -> None:
        """A mount point cannot be renamed. Any other folder could be, to carry a mount away and take its place."""
        for path, kind in list(self.mounts.items()):
            while kind != "write" and (path := os.path.dirname(path)) != "/":
                if self.access(path) == "write":
                    self.mounts[path] = "write"


def _git_controls(git: str) -> Iterator[str]:
    """The hooks and settings of a repository, its submodules and its linked work trees."""
    if not os.path.isdir(git):
        yield git  # a file that says where the real folder is
        return
    with suppress(OSError):
        os.mkdir(os.path.join(git, "hooks"))  # or the command could make it, and fill it
    yield from (os.path.join(git, name) for name in ("hooks", "config", "config.worktree"))
    for name in ("commondir", "config.worktree"):
        yield from glob.glob(os.path.join(glob.escape(git), "worktrees", "*", name))
    for folder, folders, files in os.walk(os.path.join(git, "modules")):
        if "HEAD" in files:
            folders.clear()
            yield from _git_controls(folder)


def _homes(env: Mapping[str, str]) -> list[str]:
    """The caller's first."""
    homes = [env.get("HOME", ""), os.environ.get("HOME", ""), identity.account_home()]
    homes = [os.path.normpath(home) for home in homes if os.path.isabs(home)]
    # Service accounts have homes such as / and /usr/sbin.
    return [home for home in homes if home not in ("/", "/usr/bin", "/usr/sbin", *_SYSTEM) and not within(home, "/dev")]


def _python_files() -> list[str]:
    folders = {os.path.join(sys.base_prefix, name) for name in ("bin", "lib", sys.platlibdir)}
    return [*sorted(folders), sysconfig.get_path("stdlib"), interpreter()]


def _may_be_project(real: str) -> bool:
    if any(real.startswith(f"{parent}/") for parent in _PROJECT_PARENTS):
        return True
    return real not in ("/", "/home", "/var") and not any(within(real, folder) for folder in _NEVER_PROJECTS)


def _expand(path: str, key: str, homes: list[str]) -> str:
    if homes and within(path, "~"):
        path = homes[0] + path[1:]
    if not os.path.isabs(path):
        raise Refusal(f"tools.sandbox.{key} has {shown(path)}. Start each path with / or ~/, in config.toml.")
    return os.path.normpath(path)


def _links_to(path: str) -> Iterator[str]:
    """Each symbolic link that is followed on the way to a path, named by its real folder."""
    here, ahead, followed = "/", path.split("/"), 0
    while ahead and followed < _MOST_LINKS:
        step = os.path.normpath(os.path.join(here, ahead.pop(0)))
        if not os.path.islink(step):
            here = step
            continue
        yield step
        target, followed = os.readlink(step), followed + 1
        here, ahead = "/" if os.path.isabs(target) else here, target.split("/") + ahead
