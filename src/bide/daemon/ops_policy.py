"""Operations on approvals and policy."""

import os
from typing import Any

from bide.core.approvals import Subject
from bide.core.errors import Refusal, only_match, shown
from bide.daemon.operations import Request, operation
from bide.policy.files import is_bides
from bide.policy.gate import ApprovalNeeded
from bide.policy.judging import judge
from bide.tools import registry
from bide.tools.arguments import check_text
from bide.tools.call import Result

View = dict[str, Any]


@operation("approval.list")
async def approvals(request: Request) -> list[View]:
    request.app.gate.expire()
    return [request.app.gate.view(approval) for approval in request.app.store.approvals.pending(request.caller.scope)]


@operation("approval.answer")
async def answer(request: Request, id: str, approve: bool, always: bool = False) -> View:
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


@operation("policy.check")
async def check(request: Request, command: str) -> View:
    verdict = await judge(Subject(kind="command", text=command), request.settings().policy)
    return {"decision": verdict.decision, "rule": verdict.rule, "reason": verdict.reason}


@operation("file.clear")
async def clear_file(request: Request, path: str, write: bool = False, diff: str = "") -> Result:
    """May the caller read or write this? It answers like a tool, with the resolved `path` that was judged."""
    try:
        check_text(path, "path")
        call = request.tool_call()
        real, cwd = os.path.realpath(call.path(path)), os.path.realpath(call.directory(None))
        if is_bides(real, request.app.paths):
            raise Refusal(f"{shown(path, 500)} is part of bide's own state, keys or settings, which no tool may touch.")
        subject = Subject(kind="file", text=real, cwd=cwd, write=write, diff=diff if write else "")
        await request.app.gate.clear(
            [subject], "write" if write else "read", call.caller, call.settings, call.key, "off"
        )
    except ApprovalNeeded as need:
        return registry.pending(need)
    except Refusal as error:
        return registry.refusal(str(error))
    return Result("", {"status": "cleared", "path": real})
