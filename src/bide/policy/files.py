"""Judges a read or a write by the agent's file tools."""

import os
import re
from functools import lru_cache

from bide.core.errors import shown
from bide.policy.rules import Rules, Verdict
from bide.system.paths import Paths, comparable
from bide.system.sandbox import within

PROJECT_FILE = ".bide.toml"


def project_of(folder: str) -> str:
    """The repository that a directory lies in, or else the directory."""
    above = folder
    while not os.path.exists(os.path.join(above, ".git")):
        if above == os.path.dirname(above):
            return folder
        above = os.path.dirname(above)
    return above


def is_bides(path: str, paths: Paths) -> bool:
    """Whether a resolved path is bide's state, key or settings. Letter case is ignored, as macOS does."""
    own = (paths.state, os.path.dirname(paths.key), paths.config)
    return any(within(path.lower(), os.path.realpath(place).lower()) for place in own)


def runs_code(path: str) -> bool:
    """Whether writing there changes what git runs, or what policy allows."""
    parts = comparable(path).lower().split("/")
    return ".git" in parts or parts[-1] == PROJECT_FILE


def judge_file(path: str, write: bool, project: str, rules: Rules) -> Verdict:
    """Both paths are absolute, with links resolved."""
    for rule in rules.deny:
        if _covers(rule, path, project, generous=True):
            return Verdict("deny", rule, f"The path matches the deny rule {shown(rule)}.")
    if write and runs_code(path):
        return Verdict("ask", None, "Writing there can change what git runs or what policy allows.")
    for rule in rules.ask:
        if _covers(rule, path, project, generous=True):
            return Verdict("ask", rule, f"The path matches the ask rule {shown(rule)}.")
    for rule in rules.allow:
        if _covers(rule, path, project, generous=False):
            return Verdict("allow", rule, f"The path matches the allow rule {shown(rule)}.")
    if not within(path, project):
        return Verdict("ask", None, "The path is outside the project.")
    if write:
        return Verdict("ask", None, "No rule allows writing there.")
    return Verdict("allow", None, "It reads inside the project.")


def _covers(rule: str, path: str, project: str, *, generous: bool) -> bool:
    """A rule covers what it names and all beneath. One with no slash names a file or folder at any depth."""
    rule = os.path.expanduser(rule).replace(os.sep, "/").rstrip("/") or "/"
    rule += "/" if os.path.splitdrive(rule) == (rule, "") else ""  # C: alone would be the current folder there
    if "/" in rule or rule in (".", ".."):
        # The path has its links resolved, so the rule's fixed part must too.
        fixed = re.sub(r"[^/]*\*.*", "", rule, flags=re.DOTALL)
        base, pattern = os.path.realpath(os.path.join(project, fixed)), rule[len(fixed) :]
    else:
        root = os.path.splitdrive(path)[0] + os.sep
        base, pattern = root if generous else project, f"**/{rule}"
    base, pattern, path = map(comparable, (base, pattern, path))
    if generous:
        base, pattern, path = base.lower(), pattern.lower(), path.lower()
    return within(path, base) and bool(_regex(pattern).match(path[len(base.rstrip("/")) :] + "/"))


@lru_cache(maxsize=1024)
def _regex(pattern: str) -> re.Pattern[str]:
    parts = [
        "(?:/[^/]+)*" if part == "**" else "/" + "[^/]*".join(map(re.escape, re.split(r"\*+", part)))
        for part in pattern.split("/")
        if part
    ]
    return re.compile("".join(parts) + "/")
