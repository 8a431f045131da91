"""Operations behind the agent's file tools. They judge paths; the agent's runner does the reading and writing."""

import asyncio
import os
from typing import Any

import msgspec

from bide.core.approvals import Subject
from bide.core.errors import Refusal, shown
from bide.core.file_tools import FILE_TOOLS, Patch, Read, Write
from bide.core.sandbox import View
from bide.core.settings import Settings
from bide.daemon.operations import Request, operation
from bide.policy.files import is_bides, judge_file, project_of
from bide.policy.gate import refuse_if_denied
from bide.policy.rules import Rules
from bide.tools.arguments import as_object, check_text, parse, properties


def definitions(settings: Settings) -> list[dict[str, Any]]:
    def schema(kind: type[msgspec.Struct]) -> dict[str, Any]:
        required = [field.encode_name for field in msgspec.structs.fields(kind) if field.required]
        return {"type": "object", "properties": properties(kind), "required": required}

    return [
        {"name": name, "description": kind.__doc__, "parameters": schema(kind)}
        for name, kind in FILE_TOOLS.items()
        if name not in settings.tools.deny
    ]


@operation("file.prepare")
async def prepare(request: Request, name: str, args: Any) -> dict[str, Any]:
    """Parse a call, and refuse a path that no approval could open."""
    call = request.tool_call()
    if name not in FILE_TOOLS or name in call.settings.tools.deny:
        raise Refusal("this tool is switched off by tools.deny in config.toml.")
    parsed = parse(as_object(args, "the arguments"), FILE_TOOLS[name])
    check_text(parsed.path, "path")
    if not parsed.path and isinstance(parsed, Read | Write | Patch):
        raise Refusal("path is empty. Name the file.")
    if (limit := getattr(parsed, "limit", None)) is not None and limit < 1:
        raise Refusal(f"limit is {limit}. Give 1 or more.")
    path, cwd = os.path.realpath(call.path(parsed.path)), os.path.realpath(call.directory(None))
    write = isinstance(parsed, Write | Patch)
    if _is_private(request, path):
        raise Refusal(f"{shown(parsed.path, 500)} is part of bide's own state or a running process, and is not shown.")
    if sandbox := _sandbox(request):
        sandbox.require(path, "path")
        if write and not sandbox.writes(path):
            raise Refusal(
                f"{shown(path, 500)} is read-only in the sandbox. "
                "Only the user can change that, with tools.sandbox.writable in config.toml."
            )
    await refuse_if_denied(Subject(kind="file", text=path, cwd=cwd, write=write), call.settings)
    fields = msgspec.to_builtins(parsed)
    return {"args": fields, "path": path, "cwd": cwd, "project": project_of(cwd), "room": call.text_room}


@operation("file.visible")
async def visible(request: Request, paths: list[str], under: str) -> list[str]:
    """Those of some resolved paths that may be read with no more asking, given that the folder `under` was cleared."""
    policy, sandbox = request.settings().policy.paths, _sandbox(request)
    rules, project = (
        Rules(policy.allow, policy.ask, policy.deny),
        project_of(os.path.realpath(request.caller.place.cwd)),
    )
    cleared = judge_file(under, False, project, rules)

    def allowed(path: str) -> bool:
        if _is_private(request, path) or (sandbox and sandbox.access(path) not in ("read", "write")):
            return False
        verdict = judge_file(path, False, project, rules)
        granted = request.caller.yes or (cleared.decision == "ask" and verdict.rule == cleared.rule)
        return verdict.decision == "allow" or (verdict.decision == "ask" and granted)

    return await asyncio.to_thread(lambda: list(filter(allowed, paths)))


@operation("file.guides")
async def guides(request: Request) -> list[tuple[str, str]]:
    """Each AGENTS.md that applies to the caller's directory, outermost first, with its resolved path."""
    cwd = os.path.realpath(request.caller.place.cwd)
    project, folders = project_of(cwd), [cwd]
    while folders[0] != project:
        folders.insert(0, os.path.dirname(folders[0]))
    names = [name for folder in folders if os.path.isfile(name := os.path.join(folder, "AGENTS.md"))]
    # No approval covers these, and a repository could link one to any file of the user's.
    real = {name: path for name in names if (path := os.path.realpath(name)).startswith(project.rstrip("/") + "/")}
    allowed = await visible(request, list(real.values()), project) if real else []
    return [(name, path) for name, path in real.items() if path in allowed]


def _sandbox(request: Request) -> View | None:
    settings, place = request.settings(), request.caller.place
    return View(request.app.paths, settings, place.cwd, place.env) if settings.tools.sandboxed else None


def _is_private(request: Request, path: str) -> bool:
    # A process's own folder holds its environment, in which masking knows only this caller's secrets.
    process = path.startswith("/proc/") and path.split("/")[2].isdigit()
    return process or is_bides(path, request.app.paths)
