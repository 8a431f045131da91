"""Tells a person which rules are in force, where each is set, and which of them do less than they seem to."""

import os
import re

from bide.core.approvals import Rule, Subject
from bide.core.errors import shown
from bide.core.settings.policy import PolicySettings
from bide.policy import editing, urls
from bide.policy.project import project_files, settings_file
from bide.policy.rules import Verdict
from bide.protocol.policy_ops import RuleInForce


def rules_in_force(own_file: str, own: PolicySettings, *folders: str) -> list[RuleInForce]:
    """The user's own, and those of the projects that these folders are in."""
    files = {own_file: own} | {path: settings_file(path).load({}).policy for path in project_files(*folders)}
    return [
        RuleInForce(
            table=rule.table,
            decision=rule.decision,
            rule=rule.text,
            source=path,
            warning=warning(rule, own=path == own_file),
        )
        for path, policy in files.items()
        for rule in editing.rules_of(policy)
    ]


def source_of(verdict: Verdict, subject: Subject, own_file: str, own: PolicySettings, cwd: str) -> str | None:
    """Where the rule that decided is set."""
    table = {"command": "commands", "url": "urls"}.get(subject.kind, "paths")
    near = [os.path.dirname(subject.text)] if table == "paths" else []
    for rule in rules_in_force(own_file, own, cwd, *near):
        if (rule["table"], rule["decision"], rule["rule"]) == (table, verdict.decision, verdict.rule):
            return rule["source"]
    return "read-only list" if verdict.rule else None


def warning(rule: Rule, *, own: bool) -> str | None:
    """Why a rule does less than its author will expect."""
    if rule.decision == "allow" and not own:
        return "ignored: a repository can only tighten policy"
    if rule.table == "urls" and urls.named_variables(rule.text) - urls.released(rule.text):
        return "releases nothing: name the scheme and the host, with no wildcard"
    if rule.table == "commands" and re.search(r"\s(?:\|\|?|&&|;|>>?)\s", re.sub(r"'[^']*'|\"[^\"]*\"", "", rule.text)):
        return "never matches: a rule is one simple command"
    if rule.table == "commands" and rule.decision != "allow" and re.fullmatch(r"\*[^\s*]+\*|\*?-\S+", rule.text):
        return f"is compared with the program's name alone: for any argument, write {shown(f'* {rule.text}')}"
    return None
