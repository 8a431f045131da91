"""The daemon's half of the agent's file tools. It resolves and judges paths; the runner reads and writes them."""

import os
from typing import Any

import msgspec

from bide import system
from bide.core.approvals import Subject
from bide.core.arguments import as_object, check_text, parse, properties
from bide.core.errors import Refusal, shown
from bide.core.file_tools import FILE_TOOLS, Patch, Read, Search, Write
from bide.core.settings import Settings
from bide.policy.files import is_bides, judge_file, project_of
from bide.policy.gate import policy_for
from bide.policy.judging import rules_for
from bide.policy.rules import Rules, Verdict
from bide.protocol.file_ops import FileTarget
from bide.protocol.views import ToolDefinition
from bide.system.sandbox import SandboxView, within
from bide.tools.call import ToolCall


def definitions(settings: Settings) -> list[ToolDefinition]:
    def schema(kind: type[msgspec.Struct]) -> dict[str, Any]:
        required = [field.encode_name for field in msgspec.structs.fields(kind) if field.required]
        return {"type": "object", "properties": properties(kind), "required": required}

    return [
        {"name": name, "description": kind.__doc__ or "", "parameters": schema(kind)}
        for name, kind in FILE_TOOLS.items()
        if name not in settings.tools.deny
    ]


def prepare(call: ToolCall, name: str, args: Any) -> FileTarget:
    if name not in FILE_TOOLS or name in call.settings.tools.deny:
        raise Refusal("this tool is switched off by tools.deny in config.toml.")
    parsed = parse(as_object(args, "the arguments"), FILE_TOOLS[name])
    _check_path(call, parsed.path)
    if isinstance(parsed, Patch):
        _check_patch(parsed)
    elif not parsed.path and isinstance(parsed, Read | Write):
        raise Refusal("path is empty. Name the file.")
    if isinstance(parsed, Search) and parsed.context < 0:
        raise Refusal(f"context is {parsed.context}. Give 0 or more.")
    if (limit := getattr(parsed, "limit", None)) is not None and limit < 1:
        raise Refusal(f"limit is {limit}. Give 1 or more.")
    path, cwd = os.path.realpath(call.path(parsed.path)), os.path.realpath(call.directory(None))
    if _of_a_process(path):
        raise Refusal(f"{shown(parsed.path, 500)} belongs to a running process, and is not shown. Use a command.")
    fields = msgspec.to_builtins(parsed)
    return {"args": fields, "path": path, "cwd": cwd, "project": project_of(cwd), "room": call.text_room}


def _check_patch(patch: Patch) -> None:
    if patch.diff:
        if patch.old or patch.new:
            raise Refusal("give either old and new, or diff.")
        return
    for name, value in (("path", patch.path or None), ("old", patch.old), ("new", patch.new)):
        if value is None:
            raise Refusal(f"{name} is required. Add it to the call.")


def visible(call: ToolCall, paths: list[str], under: str) -> list[str]:
    caller, settings, own = call.caller, call.settings, call.services.paths
    cwd = os.path.realpath(caller.place.cwd)
    sandbox = SandboxView(own, settings, cwd, caller.place.env) if settings.tools.sandboxed else None
    project, rules = project_of(cwd), dict[str, Rules]()

    def judge(path: str) -> Verdict:
        if (folder := os.path.dirname(path)) not in rules:  # any folder may have a settings file that adds some
            subject = Subject(kind="file", text=path, cwd=cwd)
            rules[folder] = rules_for(subject, policy_for(subject, caller, settings))
        return judge_file(path, False, project, rules[folder])

    cleared = judge(under)

    def allowed(path: str) -> bool:
        hidden = sandbox and sandbox.access(path) not in ("read", "write")
        if hidden or _of_a_process(path) or is_bides(path, own):
            return False
        verdict = judge(path)
        granted = caller.yes or (cleared.decision == "ask" and verdict.rule == cleared.rule)
        return verdict.decision == "allow" or (verdict.decision == "ask" and granted)

    return list(filter(allowed, paths))


def guides(call: ToolCall) -> list[tuple[str, str]]:
    cwd = os.path.realpath(call.caller.place.cwd)
    project, folders = project_of(cwd), [cwd]
    while folders[0] != project:
        folders.insert(0, os.path.dirname(folders[0]))
    names = [name for folder in folders if (name := _guide_in(folder))]
    # No approval covers these, and a repository could link one to any file of the user's.
    real = {name: path for name in names if within(path := os.path.realpath(name), project)}
    allowed = visible(call, list(real.values()), project) if real else []
    return [(name, path) for name, path in real.items() if path in allowed]


def _check_path(call: ToolCall, path: str) -> None:
    check_text(path, "path")
    if why := system.folders.objection(path, call.caller.place.cwd):
        raise Refusal(f"{shown(path, 500)} {why}.")


def _guide_in(folder: str) -> str | None:
    return next(filter(os.path.isfile, (os.path.join(folder, name) for name in ("AGENTS.md", "CLAUDE.md"))), None)


def _of_a_process(path: str) -> bool:
    """Its folder holds its environment, with secrets that this caller's masking may not know."""
    return path.startswith("/proc/") and path.split("/")[2].isdigit()


def subject_for(call: ToolCall, path: str, write: bool, diff: str) -> Subject:
    _check_path(call, path)
    real, cwd = os.path.realpath(call.path(path)), os.path.realpath(call.directory(None))
    if is_bides(real, call.services.paths):
        raise Refusal(f"{shown(path, 500)} is part of bide's own state, keys or settings, which no tool may touch.")
    if call.settings.tools.sandboxed:  # or the file tools would be a way out of it
        view = SandboxView(call.services.paths, call.settings, cwd, call.caller.place.env)
        view.require(real, "path")
        if write and not view.writes(real):
            raise Refusal(f"{shown(path, 500)} is read-only in the sandbox. Write inside {shown(cwd, 500)}.")
    return Subject(kind="file", text=real, cwd=cwd, write=write, diff=diff if write else "")
