"""Operations that call the three tools."""

from dataclasses import replace
from functools import partial
from typing import Any

from bide.core import codec
from bide.core.arguments import parse
from bide.daemon.operations import Request, handles, handles_tool
from bide.daemon.ops.sessions import attend_session, find_session
from bide.protocol import tool_ops
from bide.protocol.views import ToolDefinition
from bide.tools import exec as exec_tool
from bide.tools import park as park_tool
from bide.tools import registry
from bide.tools.call import Receipt, Result, ToolCall


@handles_tool(tool_ops.call)
async def call(request: Request, name: str, args: Any = None) -> Result:
    codec.check_depth(args)
    return await registry.call_tool(request.tool_call, name, args)


@handles(tool_ops.definitions)
async def definitions(request: Request) -> list[ToolDefinition]:
    return registry.definitions(request.settings(), for_agent=request.caller.actor == "agent")


@handles(tool_ops.confirm)
async def confirm(request: Request, receipt: Receipt) -> None:
    sessions = request.app.sessions
    if not (session := sessions.get(receipt.session)):
        return
    if receipt.discard and session.row.role == "foreground":
        sessions.discard(session)
    else:
        sessions.confirm(session, cursor=receipt.cursor, exit_seen=receipt.exit_seen, asked=receipt.asked)


@handles(tool_ops.abort)
async def abort(request: Request, key: str) -> None:
    app = request.app
    if (session := app.sessions.for_key(key)) and session.row.owner == request.caller.owner:
        app.sessions.discard(session)
    if (job := app.store.jobs.for_key(key)) and job.owner == request.caller.owner:
        app.scheduler.cancel(job)


@handles_tool(tool_ops.start_exec)
async def exec_start(request: Request, args: dict[str, Any], viewer: bool = False) -> Result:

    async def start(call: ToolCall, raw: dict[str, Any]) -> Result:
        session = await exec_tool.start(call, parse(raw, exec_tool.ExecArgs))
        if viewer:
            request.app.sessions.mirror(session).viewers.add(request.connection)
        return Result("", {"status": "running", "sessionId": session.id})

    return await registry.call_tool(request.tool_call, "exec", args, start)


@handles_tool(tool_ops.wait_for_exec)
async def exec_wait(request: Request, session: str, args: dict[str, Any]) -> Result:
    return await call(replace(request, key=find_session(request, session).row.key), name="exec", args=args)


@handles_tool(tool_ops.exec_result)
async def exec_result(request: Request, session: str, streamed: bool = False) -> Result:
    found = attend_session(request, session)
    with found.awaited():
        await found.until(lambda: found.row.ending, None)
        return await exec_tool.finished(request.tool_call(), found, streamed=streamed)


@handles_tool(tool_ops.park)
async def park(
    request: Request,
    args: Any,
    then: str | None = None,
    otherwise: str | None = None,
    attended: bool = False,
    waits_only: bool = False,
) -> Result:
    run = partial(park_tool.run, commands=park_tool.Commands(then, otherwise), attended=attended)
    return await registry.call_tool(lambda: replace(request.tool_call(), waits_only=waits_only), "park", args, run)
