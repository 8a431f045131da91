"""Finds a project's repository, commit and token, by asking the caller's own git, ssh and gh. It runs in a thread."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from bide.core.errors import Refusal, shown
from bide.schedule.http import check_url

GITHUB = "github.com"
_PATIENCE = 15.0
_REPO = r"[\w-][\w.-]*/(?!\.\.?$)[\w.-]+"
_HOST = r"\w[\w.-]*"
_WEB_REMOTE = re.compile(rf"(https?)://(?:[^/]*@)?({_HOST}(?::\d{{1,5}})?)/({_REPO})", re.ASCII)
_OTHER_REMOTE = re.compile(rf"(?:(?:ssh|git|git\+ssh)://)?(?:[^/]*@)?({_HOST})(?::\d+/|:/?|/)({_REPO})", re.ASCII)
_TOKENS, _ENTERPRISE_TOKENS = ("GH_TOKEN", "GITHUB_TOKEN"), ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_OTHER_FORGES = ("gitlab", "bitbucket", "codeberg", "azure")
# A repository's own settings must not be able to make git run anything.
_GIT = ("-c", "core.fsmonitor=false", "-c", "protocol.allow=never")


class Repository(NamedTuple):
    host: str  # with its port, if the web address has one
    name: str  # OWNER/NAME
    scheme: str = "https"
    by_ssh: bool = False  # so `host` may be an alias


def parse_remote(address: str) -> Repository | None:
    """None for a path, or an address that is not of the form HOST/OWNER/NAME."""
    address = address.strip().rstrip("/").removesuffix(".git")
    if found := _WEB_REMOTE.fullmatch(address):
        return Repository(found[2].lower(), found[3], found[1])
    if ":" in address and (found := _OTHER_REMOTE.fullmatch(address)):
        return Repository(found[1].lower(), found[2], by_ssh=True)
    return None


class Programs:
    def __init__(self, env: Mapping[str, str], folders: list[str], run_with: Mapping[str, str] | None = None) -> None:
        """`folders` are those in which they are looked for. `run_with` replaces the caller's environment for them."""
        self.env, self._path, self._run_with = env, os.pathsep.join(folders), run_with or env
        self.are_callers = run_with is None

    def ask(self, name: str, *arguments: str, without: tuple[str, ...] = ()) -> str | None:
        """Its output, or None if it is missing or fails."""
        if not (program := shutil.which(name, path=self._path)):
            return None
        env = {name: value for name, value in self._run_with.items() if name not in without}
        env["GIT_NO_LAZY_FETCH"] = "1"
        try:
            done = subprocess.run(
                [program, *arguments], env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE
            )
        except (OSError, subprocess.TimeoutExpired):
            return None
        return None if done.returncode else done.stdout.decode(errors="replace").strip()


class Checkout:
    def __init__(self, folder: str, programs: Programs) -> None:
        self.folder, self._programs = folder, programs
        self.remotes = self._find_remotes()  # by name, the likeliest first

    def _git(self, *arguments: str) -> str | None:
        return self._programs.ask("git", *_GIT, "-C", self.folder, *arguments)

    def _find_remotes(self) -> dict[str, Repository]:
        lines = (self._git("config", "--get-regexp", r"^(remote|branch)\.") or "").splitlines()
        config = dict(line.partition(" ")[::2] for line in lines)
        names = [key[len("remote.") : -len(".url")] for key in config if re.fullmatch(r"remote\..+\.url", key)]
        branch = self._git("branch", "--show-current") if names[1:] else ""
        chosen = [name for name in names if config.get(f"remote.{name}.gh-resolved") == "base"]  # gh repo set-default
        pushed = (f"branch.{branch}.pushremote", "remote.pushdefault", f"branch.{branch}.remote")
        found = {}
        for name in dict.fromkeys([*chosen, *(config.get(key, "") for key in pushed), "origin", *names]):
            if name in names:
                # `insteadOf` may expand a shorthand, or lead to a mirror on the disk.
                expanded = parse_remote(self._git("remote", "get-url", "--", name) or "")
                if remote := expanded or parse_remote(config[f"remote.{name}.url"]):
                    found[name] = self._unaliased(remote)
        return found

    def _unaliased(self, remote: Repository) -> Repository:
        host = remote.host
        if remote.by_ssh and host != GITHUB:
            named = re.search(rf"(?m)^hostname ({_HOST})$", self._programs.ask("ssh", "-G", host) or "")
            host = named[1].lower() if named else host
        return Repository(GITHUB if host.endswith(f".{GITHUB}") else host, remote.name, remote.scheme)

    def repository(self, given: str | None) -> Repository:
        """The one that the caller named, else that of the likeliest remote."""
        remotes = list(self.remotes.values())
        if not given:
            if not remotes:
                raise Refusal(
                    f"git finds no remote on GitHub in {shown(self.folder, 500)}. "
                    'Give workdir, or repo as "OWNER/NAME".'
                )
            return next((remote for remote in remotes if not _is_other_forge(remote)), remotes[0])
        if whole := parse_remote(given):
            return self._unaliased(whole)
        if not re.fullmatch(_REPO, name := given.strip().removesuffix(".git"), re.ASCII):
            raise Refusal(f'repo {shown(given)} is not a repository. Write it like "octocat/hello-world".')
        hosted = [remote for remote in remotes if not _is_other_forge(remote)]
        same = [remote for remote in hosted if remote.name.lower() == name.lower()]
        default = Repository(self._programs.env.get("GH_HOST", "").lower() or GITHUB, name)
        return next(iter(same + hosted), default)._replace(name=name)

    def has(self, repository: Repository) -> bool:
        wanted = repository.host, repository.name.lower()
        return any((remote.host, remote.name.lower()) == wanted for remote in self.remotes.values())

    def commit(self, ref: str) -> str | None:
        """What only this checkout can resolve. GitHub is left to say where a branch or a tag points."""
        own = re.search(r"^HEAD$|[~^]|^@$|@\{|^[0-9a-f]{7,}$", ref) or ref.partition("/")[0] in self.remotes
        return self._git("rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}") if own else None

    def has_branch_or_tag(self, name: str) -> bool:
        return bool(self._git("for-each-ref", f"refs/heads/{name}", f"refs/tags/{name}", f"refs/remotes/*/{name}"))

    def is_pushed(self, commit: str) -> bool:
        return self._git("rev-list", "--max-count=1", commit, "--not", "--remotes") == ""


def _is_other_forge(repository: Repository) -> bool:
    return any(word in repository.host.split(".") for word in _OTHER_FORGES)


def api_address(repository: Repository, env: Mapping[str, str]) -> str:
    if given := env.get("GITHUB_API_URL", "").strip():
        check_url(given, "GITHUB_API_URL")
        return given.rstrip("/")
    if _is_other_forge(repository):
        raise Refusal(
            f"for_ci reads GitHub, and this project is on {repository.host}. "
            "Use for_url on its API with json: matchers, or for_cmd with its command line."
        )
    if repository.host == GITHUB or repository.host.endswith(".ghe.com"):
        return f"https://api.{repository.host}"
    return f"{repository.scheme}://{repository.host}/api/v3"


def token_for(api: str, programs: Programs) -> str:
    """Empty if there is none. A variable is for github.com, or for the host that another variable names."""
    env, host = programs.env, urlsplit(api).netloc.rpartition("@")[2].lower()
    host = host.removeprefix("api.") if host == f"api.{GITHUB}" or host.endswith(".ghe.com") else host
    named = env.get("GITHUB_API_URL", "").strip() or env.get("GH_HOST", "").lower() == host
    names = _TOKENS if host == GITHUB else (*_ENTERPRISE_TOKENS, *_TOKENS) if named else ()
    token = next((env[name].strip() for name in names if env.get(name, "").strip()), None)
    for spelling in dict.fromkeys([host, re.sub(r":\d+$", "", host)] if programs.are_callers else []):
        # gh would answer with one of those variables, whichever host it is asked about.
        token = token or programs.ask("gh", "auth", "token", "-h", spelling, without=_TOKENS + _ENTERPRISE_TOKENS)
    if token and not re.fullmatch(r"[!-~]+", token):
        raise Refusal(f"the token for {host} holds a space or a character that no token has. Set GH_TOKEN again.")
    return token or ""
