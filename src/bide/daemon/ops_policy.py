"""Operations on approvals and policy."""

from typing import Any

from bide.core.approvals import Subject
from bide.core.errors import only_match
from bide.daemon.operations import Request, operation
from bide.policy.gate import judge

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
    """Return once it has been answered, from anywhere."""
    app = request.app

    def answered() -> bool:
        return all(approval.state != "pending" for approval in app.store.approvals.matching(id))

    await app.gate.answers.until(id, answered, None)


@operation("grant.list")
async def grants(request: Request) -> list[View]:
    return [request.app.gate.view(approval) for approval in request.app.store.approvals.grants()]


@operation("grant.revoke")
async def revoke(request: Request, id: str) -> View:
    table = request.app.store.approvals
    matches = [approval for approval in table.grants() if approval.id.startswith(id)]
    found = only_match(matches, "grant", id, "`bide approvals --always` lists them.")
    table.revoke(found)
    return request.app.gate.view(found)


@operation("policy.check")
async def check(request: Request, command: str) -> View:
    verdict = await judge(Subject(kind="command", text=command), request.settings())
    return {"decision": verdict.decision, "rule": verdict.rule, "reason": verdict.reason}
