"""Operations behind the agent's file tools."""

from typing import Any

from bide.core.errors import Refusal
from bide.daemon.operations import Request, handles, handles_tool
from bide.policy.gate import ApprovalNeeded
from bide.protocol import file_ops
from bide.protocol.file_ops import FileTarget
from bide.system import caller_paths
from bide.tools import files, registry
from bide.tools.call import Result


@handles(file_ops.prepare)
async def prepare(request: Request, name: str, args: Any) -> FileTarget:
    return await caller_paths.run(request.caller.place.cwd, files.prepare, request.tool_call(), name, args)


@handles_tool(file_ops.authorize)
async def authorize(request: Request, path: str, write: bool = False, diff: str = "") -> Result:
    try:
        call = request.tool_call()
        subject = await caller_paths.run(path, files.subject_for, call, path, write, diff)
        purpose = "write" if write else "read"
        await request.app.gate.authorize([subject], purpose, call.caller, call.settings, call.key, "off")
    except ApprovalNeeded as need:
        return registry.pending(need)
    except Refusal as error:
        return registry.refusal(str(error))
    return Result("", {"status": "cleared", "path": subject.text})


@handles(file_ops.visible)
async def visible(request: Request, paths: list[str], under: str) -> list[str]:
    return await caller_paths.run(under, files.visible, request.tool_call(), paths, under)


@handles(file_ops.guides)
async def guides(request: Request) -> list[tuple[str, str]]:
    return await caller_paths.run(request.caller.place.cwd, files.guides, request.tool_call())
