"""Operations behind the agent's file tools. They judge paths; the agent's runner does the reading and writing."""

import asyncio
import os
from typing import Any

import msgspec

from bide.core.approvals import Subject
from bide.core.arguments import as_object, check_text, parse, properties
from bide.core.errors import Refusal, shown
from bide.core.file_tools import FILE_TOOLS, Patch, Read, Write
from bide.core.sandbox import SandboxView
from bide.core.settings import Settings
from bide.daemon.operations import Request, operation
from bide.policy.files import is_bides, judge_file, project_of
from bide.policy.gate import policy_for
from bide.policy.judging import rules_for
from bide.policy.rules import Rules, Verdict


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
    """Parse a call and resolve its path. Nothing of that path may be shown or changed until `file.clear` allows it."""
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
    if _of_a_process(path):
        raise Refusal(f"{shown(parsed.path, 500)} belongs to a running process, and is not shown. Use a command.")
    fields = msgspec.to_builtins(parsed)
    return {"args": fields, "path": path, "cwd": cwd, "project": project_of(cwd), "room": call.text_room}


@operation("file.visible")
async def visible(request: Request, paths: list[str], under: str) -> list[str]:
    """Those of some resolved paths that may be read with no more asking, given that the folder `under` was cleared."""
    app, caller, settings = request.app, request.caller, request.settings()
    cwd = os.path.realpath(caller.place.cwd)
    sandbox = SandboxView(app.paths, settings, cwd, caller.place.env) if settings.tools.sandboxed else None
    project, rules = project_of(cwd), dict[str, Rules]()

    def judge(path: str) -> Verdict:
        if (folder := os.path.dirname(path)) not in rules:  # any folder may have a settings file that adds some
            subject = Subject(kind="file", text=path, cwd=cwd)
            rules[folder] = rules_for(subject, policy_for(subject, caller, settings))
        return judge_file(path, False, project, rules[folder])

    cleared = judge(under)

    def allowed(path: str) -> bool:
        hidden = sandbox and sandbox.access(path) not in ("read", "write")
        if hidden or _of_a_process(path) or is_bides(path, app.paths):
            return False
        verdict = judge(path)
        granted = caller.yes or (cleared.decision == "ask" and verdict.rule == cleared.rule)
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


def _of_a_process(path: str) -> bool:
    """Its folder holds its environment, with secrets that this caller's masking may not know."""
    return path.startswith("/proc/") and path.split("/")[2].isdigit()
