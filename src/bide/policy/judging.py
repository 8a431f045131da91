"""What the rules say of a subject, whoever asks."""

import asyncio

from bide.core.approvals import Subject
from bide.core.settings.policy import PolicySettings
from bide.policy.files import judge_file, project_of
from bide.policy.rules import Rules, Verdict, judge_command, judge_url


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
    return verdict
