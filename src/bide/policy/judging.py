"""What the rules say of a subject, whoever asks."""

import asyncio
import os
import re
from contextlib import suppress

from bide.core.approvals import Subject
from bide.core.errors import shown
from bide.core.settings.policy import PolicySettings
from bide.policy.files import judge_file, project_of
from bide.policy.rules import Rules, Verdict, judge_command, judge_url

_WORD = re.compile(r"[^\s;&|<>()`=:]+")
_KEY_FILE, _MOST_WORDS = "seal.key", 500


def rules_for(subject: Subject, policy: PolicySettings) -> Rules:
    lists = policy.urls if subject.kind == "url" else policy.paths if subject.kind == "file" else policy
    return Rules(lists.allow, lists.ask, lists.deny)


def local_folder(subject: Subject) -> str:
    """Its directory, unless that is on a node."""
    return "" if subject.host.startswith("node") else subject.cwd


async def judge(subject: Subject, policy: PolicySettings) -> Verdict:
    rules = rules_for(subject, policy)
    if subject.kind == "url":
        return judge_url(subject.text, rules, subject.variables)
    if subject.kind == "file":
        return judge_file(subject.text, subject.write, project_of(subject.cwd), rules)
    verdict = await asyncio.to_thread(judge_command, subject.text, subject.env, rules)
    if verdict.decision == "deny":
        return verdict
    if subject.keys:
        return Verdict("ask", None, "Editing keys, completion or history decide what the shell will run.")
    if subject.elevated and verdict.decision == "allow" and verdict.rule not in policy.allow:
        return Verdict("ask", None, "It leaves the sandbox, which the read-only list does not cover.")
    if verdict.decision == "allow" and (policy.paths.deny or policy.paths.ask or _KEY_FILE in subject.text):
        return await asyncio.to_thread(_guarded_path, subject, policy) or verdict
    return verdict


def _guarded_path(subject: Subject, policy: PolicySettings) -> Verdict | None:
    """`cat .env` must not be the easy way round a rule for that path. Only a path that is spelt out is seen."""
    guards = (*policy.paths.deny, *policy.paths.ask)
    if not (folder := local_folder(subject)):
        return None
    cwd, rules = os.path.realpath(folder), Rules(deny=(*guards, _KEY_FILE))
    project = project_of(cwd)
    for word in list(dict.fromkeys(_WORD.findall(re.sub(r"""['"\\]""", "", subject.text))))[:_MOST_WORDS]:
        with suppress(ValueError):  # a word that no file could be named
            path = os.path.realpath(os.path.join(cwd, os.path.expanduser(word)))
            if os.path.isfile(path) and (rule := judge_file(path, False, project, rules).rule):
                return Verdict("ask", None, f"It names {shown(word)}, which the path rule {shown(rule)} guards.")
    return None
