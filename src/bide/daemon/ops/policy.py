"""Operations on approvals and policy."""

import asyncio
import os
import re
from itertools import islice
from typing import Any, Literal

from bide.core import sandbox
from bide.core.approvals import Rule, Subject
from bide.core.arguments import check_text
from bide.core.errors import Refusal, shown
from bide.daemon.operations import Request, operation
from bide.policy import editing, urls
from bide.policy.audit import newest_first
from bide.policy.files import is_bides
from bide.policy.gate import ApprovalNeeded, policy_for
from bide.policy.judging import judge
from bide.policy.project import project_files, settings_file
from bide.policy.readonly import READ_ONLY
from bide.tools import registry
from bide.tools.call import Result, ToolCall

View = dict[str, Any]


@operation("approval.list")
async def approvals(request: Request) -> list[View]:
    request.app.gate.expire()
    return [request.app.gate.view(approval) for approval in request.app.store.approvals.pending(request.caller.scope)]


@operation("approval.answer")
async def answer(request: Request, id: str, approve: bool, always: bool = False) -> View:
    """Where "always" is not offered, it counts as this once."""
    gate = request.app.gate
    return gate.view(gate.answer(id, "approved" if approve else "denied", always=always and approve))


@operation("approval.wait")
async def approval_wait(request: Request, id: str) -> None:
    """Return once it has been answered, from anywhere, or is gone."""
    await request.app.gate.wait(id)


@operation("grant.list")
async def grants(request: Request) -> list[View]:
    return [request.app.gate.view(approval) for approval in request.app.store.approvals.grants()]


@operation("grant.revoke")
async def revoke(request: Request, id: str) -> View:
    return request.app.gate.view(request.app.gate.revoke(id))


@operation("file.clear")
async def clear_file(request: Request, path: str, write: bool = False, diff: str = "") -> Result:
    """May the caller read or write this? It answers like a tool, with the resolved `path` that was judged."""
    try:
        call = request.tool_call()
        subject = _file_subject(call, path, write, diff)
        purpose = "write" if write else "read"
        await request.app.gate.authorize([subject], purpose, call.caller, call.settings, call.key, "off")
    except ApprovalNeeded as need:
        return registry.pending(need)
    except Refusal as error:
        return registry.refusal(str(error))
    return Result("", {"status": "cleared", "path": subject.text})


def _file_subject(call: ToolCall, path: str, write: bool, diff: str) -> Subject:
    check_text(path, "path")
    real, cwd = os.path.realpath(call.path(path)), os.path.realpath(call.directory(None))
    if is_bides(real, call.services.paths):
        raise Refusal(f"{shown(path, 500)} is part of bide's own state, keys or settings, which no tool may touch.")
    if call.settings.tools.sandboxed:  # or the file tools would be a way out of it
        view = sandbox.SandboxView(call.services.paths, call.settings, cwd, call.caller.place.env)
        view.require(real, "path")
        if write and not view.writes(real):
            raise Refusal(f"{shown(path, 500)} is read-only in the sandbox. Write inside {shown(cwd, 500)}.")
    return Subject(kind="file", text=real, cwd=cwd, write=write, diff=diff if write else "")


@operation("policy.check")
async def check(
    request: Request,
    command: str,
    kind: Literal["command", "url", "read", "write"] = "command",
    env: dict[str, str] | None = None,
    variables: tuple[str, ...] = (),
) -> View:
    """What bide's agent would be told here. `command` is the URL or the path, for those kinds."""
    call, cwd = request.tool_call(), request.caller.place.cwd
    if kind == "command":
        subject = Subject(kind="command", text=command, cwd=cwd, env=env or {}, host=call.settings.tools.local_host)
    elif kind == "url":
        subject = Subject(kind="url", text=command.strip(), cwd=cwd, variables=tuple(sorted(set(variables))))
    else:
        try:
            subject = _file_subject(call, command, kind == "write", "")
        except Refusal as error:
            return {"decision": "deny", "rule": None, "source": None, "reason": str(error)}
    verdict = await judge(subject, policy_for(subject, call.caller, call.settings))
    if verdict.decision == "ask" and request.app.gate.granted(subject, verdict):
        return {"decision": "allow", "rule": None, "source": "always", "reason": 'You answered "always" to this.'}
    table = {"command": "commands", "url": "urls"}.get(kind, "paths")
    near = [os.path.dirname(subject.text)] if table == "paths" else []
    deciding = {"table": table, "decision": verdict.decision, "rule": verdict.rule}
    sources = (view["source"] for view in _rule_views(request, *near) if deciding.items() <= view.items())
    source = next(sources, "read-only list" if verdict.rule else None)
    return {"decision": verdict.decision, "rule": verdict.rule, "source": source, "reason": verdict.reason}


@operation("policy.rules")
async def rules(request: Request) -> View:
    """All that is in force in the caller's directory."""
    caller, settings = request.caller, request.settings()
    policy = policy_for(Subject(kind="command", text=""), caller, settings)
    return {
        "file": request.app.paths.config,
        "projectFiles": project_files(caller.place.cwd),
        "rules": _rule_views(request),
        "askFor": ["agent", *dict.fromkeys(policy.ask_for)],
        "readOnly": sorted(READ_ONLY),
        "always": await grants(request),
    }


def _rule_views(request: Request, *folders: str) -> list[View]:
    own = request.app.paths.config
    files = {own: request.settings().policy}
    files |= {path: settings_file(path).load({}).policy for path in project_files(request.caller.place.cwd, *folders)}
    return [
        {"table": rule.table, "decision": rule.decision, "rule": rule.text, "source": path}
        | {"warning": _warning(rule, own=path == own)}
        for path, policy in files.items()
        for rule in editing.rules_of(policy)
    ]


def _warning(rule: Rule, *, own: bool) -> str | None:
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


@operation("policy.edit")
async def edit(request: Request, add: tuple[Rule, ...] = (), remove: tuple[Rule, ...] = ()) -> View:
    for rule in add:
        check_text(rule.text, "a rule")
        if not rule.text.strip():
            raise Refusal("the rule is empty. Give a command's leading words, such as 'git push'.")
    added, removed = editing.edit(request.app.settings, add, remove)
    warnings = [f"{shown(rule.text)} {why}" for rule in added if (why := _warning(rule, own=True))]
    return {"file": request.app.paths.config, "added": added, "removed": removed, "warnings": warnings}


@operation("audit.read")
async def read_audit(request: Request, limit: int = 50, decision: str | None = None) -> list[View]:
    """The latest decisions, oldest first."""
    owner = request.caller.scope

    def read() -> list[View]:
        found = (
            entry
            for entry in newest_first(request.app.paths.state)
            if owner in (None, entry.get("owner")) and decision in (None, entry.get("decision"))
        )
        return list(islice(found, max(limit, 0)))[::-1]

    return await asyncio.to_thread(read)
