"""Operations on approvals and policy."""

import asyncio
from collections.abc import Sequence
from itertools import islice
from typing import Any

from msgspec import to_builtins

from bide.core.approvals import Rule, Subject
from bide.core.arguments import check_text
from bide.core.errors import Refusal, shown
from bide.daemon.operations import Request, convert, handles
from bide.policy import editing, explaining
from bide.policy.approvals import Scope
from bide.policy.audit import newest_first
from bide.policy.files import project_of
from bide.policy.gate import load_policy
from bide.policy.grants import checked
from bide.policy.judging import judge
from bide.policy.project import project_files
from bide.policy.readonly import READ_ONLY
from bide.policy.views import grant_view
from bide.protocol import policy_ops
from bide.protocol.policy_ops import AuditEntry, CheckKind, Judgement, PolicyChange, PolicyView, RuleView
from bide.protocol.views import ApprovalView, GrantView
from bide.system import caller_paths
from bide.tools import files


@handles(policy_ops.approvals)
async def approvals(request: Request) -> list[ApprovalView]:
    request.app.approvals.expire()
    return [
        request.app.approvals.view(approval) for approval in request.app.store.approvals.pending(request.caller.scope)
    ]


@handles(policy_ops.answer)
async def answer(
    request: Request, id: str, approve: bool, always: bool = False, task: bool = False, rule: bool = False
) -> ApprovalView:
    approvals = request.app.approvals
    if not approve:
        return approvals.view(approvals.answer(id, "denied"))
    scope: Scope = "project" if rule else "task" if task else "always" if always else "once"
    return approvals.view(approvals.answer(id, "approved", scope))


@handles(policy_ops.wait_for_answer)
async def approval_wait(request: Request, id: str) -> None:
    await request.app.approvals.wait(id)


@handles(policy_ops.grants)
async def grants(request: Request) -> list[ApprovalView]:
    return [request.app.approvals.view(approval) for approval in request.app.approvals.standing()]


@handles(policy_ops.revoke)
async def revoke(request: Request, id: str) -> ApprovalView:
    return request.app.approvals.view(request.app.approvals.revoke(id))


@handles(policy_ops.task_grants)
async def task_grants(request: Request, id: str) -> list[GrantView]:
    held = request.app.approvals.grants.of_task(request.app.conversations.find(id).owner)
    return [grant_view(approval.grant, approval.project) for approval in held if approval.grant]


@handles(policy_ops.give)
async def give(
    request: Request, id: str | None, commands: Sequence[str] = (), urls: Sequence[str] = (), edits: bool = False
) -> GrantView:
    app, grant = request.app, checked(commands, urls, edits, request.caller.place.env)
    conversation = app.conversations.find(id) if id else None
    cwd = conversation.cwd if conversation else request.caller.place.cwd
    project = await caller_paths.run(cwd, project_of, cwd)
    if conversation:
        with app.store.transaction():
            app.approvals.grants.give(conversation.owner, grant, project)
            app.approvals.withdraw_covered(conversation.owner, grant)
    return grant_view(grant, project)


@handles(policy_ops.drop)
async def drop(request: Request, id: str, rule: str | None = None) -> list[GrantView]:
    request.app.approvals.grants.drop(request.app.conversations.find(id).owner, rule)
    return await task_grants(request, id=id)


@handles(policy_ops.check)
async def check(
    request: Request,
    command: str,
    kind: CheckKind = "command",
    env: dict[str, str] | None = None,
    variables: Sequence[str] = (),
) -> Judgement:
    call, cwd = request.tool_call(), request.caller.place.cwd
    if kind == "command":
        subject = Subject(kind="command", text=command, cwd=cwd, env=env or {}, site=call.settings.tools.local_site)
    elif kind == "url":
        subject = Subject(kind="url", text=command.strip(), cwd=cwd, variables=tuple(sorted(set(variables))))
    else:
        try:
            subject = await caller_paths.run(cwd, files.subject_for, call, command, kind == "write", "")
        except Refusal as error:
            return {"decision": "deny", "rule": None, "source": None, "reason": str(error)}
    policy = await load_policy(subject, call.caller, call.settings)
    contained = call.settings.tools.sandbox.auto_allow and subject.site == "sandbox"
    verdict = await judge(subject, policy, contained=contained)
    if verdict.decision == "ask" and (
        granted := await request.app.gate.granted(subject, verdict, policy, call.caller.owner)
    ):
        if granted.rule:
            return {"decision": "allow", "rule": granted.rule, "source": "grant", "reason": "You granted that rule."}
        return {"decision": "allow", "rule": None, "source": "always", "reason": 'You answered "always" to this.'}
    own = request.app.paths.config, call.settings.policy
    source = await caller_paths.run(cwd, explaining.source_of, verdict, subject, *own, cwd)
    return {"decision": verdict.decision, "rule": verdict.rule, "source": source, "reason": verdict.reason}


@handles(policy_ops.rules)
async def rules(request: Request) -> PolicyView:
    caller, settings, own = request.caller, request.settings(), request.app.paths.config
    cwd = caller.place.cwd
    policy = await load_policy(Subject(kind="command", text=""), caller, settings)
    return {
        "file": own,
        "projectFiles": await caller_paths.run(cwd, project_files, cwd),
        "rules": await caller_paths.run(cwd, explaining.rules_in_force, own, settings.policy, cwd),
        "askFor": ["agent", *dict.fromkeys(policy.ask_for)],
        "readOnly": sorted(READ_ONLY),
        "always": await grants(request),
    }


@handles(policy_ops.edit)
async def edit(request: Request, add: Sequence[RuleView] = (), remove: Sequence[RuleView] = ()) -> PolicyChange:
    adding, removing = convert(add, list[Rule]), convert(remove, list[Rule])
    for rule in adding:
        check_text(rule.text, "a rule")
        if not rule.text.strip():
            raise Refusal("the rule is empty. Give a command's leading words, such as 'git push'.")
    added, removed = editing.edit(request.app.settings, adding, removing)
    warnings = [f"{shown(rule.text)} {why}" for rule in added if (why := explaining.warning(rule, own=True))]
    return {
        "file": request.app.paths.config,
        "added": to_builtins(added),
        "removed": to_builtins(removed),
        "warnings": warnings,
    }


@handles(policy_ops.read_audit)
async def read_audit(request: Request, limit: int = 50, decision: str | None = None) -> list[AuditEntry]:
    owner = request.caller.scope

    def read() -> list[Any]:
        found = (
            entry
            for entry in newest_first(request.app.paths.state)
            if owner in (None, entry.get("owner")) and decision in (None, entry.get("decision"))
        )
        return list(islice(found, max(limit, 0)))[::-1]

    return await asyncio.to_thread(read)
