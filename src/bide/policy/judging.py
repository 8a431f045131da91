"""What the rules say of a subject, whoever asks."""

import asyncio
import os
import re
import shlex
from contextlib import suppress
from itertools import islice, pairwise

from bide.core.approvals import Subject
from bide.core.errors import shown
from bide.core.settings.policy import PolicySettings
from bide.core.sites import is_remote
from bide.policy.files import PROJECT_FILE, judge_file, project_of, runs_code
from bide.policy.powershell import judge_powershell, spelt_words
from bide.policy.rules import Rules, Verdict, judge_command, judge_url
from bide.shell.words import HOLE
from bide.system import WINDOWS, caller_paths
from bide.system.sandbox import within

_WORD = re.compile(r"[^\s;&|<>()`=:]+")
_HOME, _PWD = re.compile(r"^\$\{?HOME\b\}?"), re.compile(r"^\$\{?PWD\b\}?")
_KEY_FILE, _MOVES = "seal.key", ("cd", "pushd", "-C")
_MOST_WORDS, _MOST_FOLDERS, _SPLIT_CHARS = 1000, 8, 1 << 14


def rules_for(subject: Subject, policy: PolicySettings) -> Rules:
    lists = policy.urls if subject.kind == "url" else policy.paths if subject.kind == "file" else policy
    return Rules(lists.allow, lists.ask, lists.deny)


def local_folder(subject: Subject) -> str:
    """Its directory, unless that is on a node."""
    return "" if is_remote(subject.site) else subject.cwd


async def judge(subject: Subject, policy: PolicySettings, *, contained: bool = False) -> Verdict:
    """`contained` says that the sandbox stands in for allow rules."""
    rules = rules_for(subject, policy)
    if subject.kind == "url":
        verdict = judge_url(subject.text, rules, subject.variables)
        unchecked = subject.insecure and verdict.decision == "allow"
        return Verdict("ask", None, "No rule covers skipping the check of a certificate.") if unchecked else verdict
    if subject.kind == "wakes":
        return Verdict("ask", None, "It goes on until its deadline, or until it is cancelled.")
    if subject.kind == "file":
        return await caller_paths.run(
            subject.cwd, lambda: judge_file(subject.text, subject.write, project_of(subject.cwd), rules)
        )
    verdict = await asyncio.to_thread(_judge_text, subject, rules)
    if verdict.decision == "deny":
        return verdict
    if subject.keys:
        return Verdict("ask", None, "Editing keys, completion or history decide what the shell will run.")
    # The sandbox keeps git's hooks and settings read-only, but not the project's own rules.
    if contained and verdict.unrestricted and PROJECT_FILE not in " ".join(_words(subject.text)).lower():
        verdict = Verdict("allow", None, "It stays in the sandbox, and tools.sandbox.autoAllow is on.")
    if subject.elevated and verdict.decision == "allow" and verdict.rule not in policy.allow:
        return Verdict("ask", None, "It leaves the sandbox, which the read-only list does not cover.")
    if verdict.decision == "allow" and (policy.paths.deny or policy.paths.ask or _KEY_FILE in subject.text.lower()):
        # Its words may name any path, so one that hangs must hold up this command alone.
        return await caller_paths.run(subject.text, _guarded_path, subject, policy) or verdict
    return verdict


def _judge_text(subject: Subject, rules: Rules) -> Verdict:
    if WINDOWS:
        return judge_powershell(subject.text, subject.env, rules, typed=subject.kind == "input")
    return judge_command(subject.text, subject.env, rules)


def names_guarded_file(subject: Subject) -> bool:
    """Whether a command starts in .git/, or spells out a path there or a .bide.toml."""
    return subject.kind in ("command", "input") and any(map(runs_code, [subject.cwd, *_words(subject.text)]))


async def may_leave(project: str, subject: Subject, verdict: Verdict) -> bool:
    """Whether an allowed command could `cd` out of the project."""

    def leaves() -> bool:
        # Whether a `cd` still holds is not followed, so each folder so far may be the current one.
        top, folders = os.path.realpath(project), {os.path.realpath(subject.cwd)}
        for target in verdict.folders:
            if HOLE in target or len(folders) > _MOST_WORDS:
                return True
            folders |= {os.path.realpath(os.path.join(base, os.path.expanduser(target))) for base in folders}
        return not all(within(folder, top) for folder in folders)

    return bool(verdict.folders and local_folder(subject)) and await caller_paths.run(subject.text, leaves)


def _guarded_path(subject: Subject, policy: PolicySettings) -> Verdict | None:
    """`cat .env` must not be the easy way round a rule for that path. Only a path that is spelt out is seen."""
    guards = (*policy.paths.deny, *policy.paths.ask)
    if not (folder := local_folder(subject)):
        return None
    cwd, rules = os.path.realpath(folder), Rules(deny=(*guards, _KEY_FILE))
    project, folders = project_of(cwd), [cwd]
    for before, word in islice(dict.fromkeys(pairwise(["", *_words(subject.text)])), _MOST_WORDS):
        spelt = os.path.expanduser(_PWD.sub(".", _HOME.sub("~", word)))
        with suppress(ValueError):  # a word that no file could be named
            # Whether a `cd` still holds is not followed, so each folder so far may be the current one.
            for path in {os.path.realpath(os.path.join(base, spelt)) for base in folders}:
                if os.path.isfile(path) and (rule := judge_file(path, False, project, rules).rule):
                    return Verdict("ask", None, f"It names {shown(word)}, which the path rule {shown(rule)} guards.")
                # PowerShell has many ways to spell a move, so there any folder that is named counts.
                if (WINDOWS or before in _MOVES) and path not in folders and os.path.isdir(path):
                    folders = [cwd, *folders[1:][-_MOST_FOLDERS:], path]
    return None


def _words(command: str) -> list[str]:
    """Those within quotes count both one by one, as in `sh -c 'cat x'`, and as a name with spaces."""
    if WINDOWS:
        return spelt_words(command)
    words = _WORD.findall(re.sub(r"""['"\\]""", "", command))
    with suppress(ValueError):
        words += [word.rstrip(";") for word in shlex.split(command[:_SPLIT_CHARS]) if " " in word]
    return words
