"""The tools as MCP lists them. The daemon's definitions are kept in a file, so that listing need not wait for it."""

from __future__ import annotations

import json
import os

from bide.core.version import build, installation
from bide.system.paths import Paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bide.protocol.views import ToolDefinition

PARK_CMD = "park_cmd"

_WAIT = ' Mode "wait", with its token, goes on waiting for an earlier park.'
_WAITS_ONLY = f" A wait that runs a command (for_cmd) or sends data needs the tool {PARK_CMD}."
_PARK_CMD = "park, for a wait that runs a command or sends data. It takes every field of park. The user is asked."
_PARK_CMD_FIELDS = ("mode", "cmd", "interval", "deadline", "success_when", "fail_when", "note")
_RUNS_COMMANDS = {"readOnlyHint": False, "destructiveHint": True, "idempotentHint": False, "openWorldHint": True}


def tools(definitions: list[ToolDefinition], waits_only: bool) -> list[dict[str, Any]]:
    """With `waits_only` the host does not ask about park, so the waits that need asking get a tool of their own."""
    listed = []
    for definition in definitions:
        name, description, schema = definition["name"], definition["description"], definition["parameters"]
        if name != "park":
            listed.append(_tool(name, description, schema))
            continue
        fields = schema["properties"]
        mode = fields["mode"] | {"enum": [*fields["mode"]["enum"], "wait"]}
        description += _WAIT + (_WAITS_ONLY if waits_only else "")
        listed.append(_tool(name, description, schema | {"properties": fields | {"mode": mode}}))
        if waits_only:
            usual = {field: fields[field] for field in _PARK_CMD_FIELDS if field in fields}
            listed.append(_tool(PARK_CMD, _PARK_CMD, schema | {"properties": usual, "additionalProperties": True}))
    return listed


def remembered(project: str) -> list[ToolDefinition]:
    """From the file, unless bide or its settings have changed since it was written."""
    try:
        with open(_path(), "rb") as file:
            key, definitions = json.load(file)
        if key == _key():
            return list(definitions)
    except (OSError, ValueError, TypeError):
        pass
    return fetch(project)


def fetch(project: str) -> list[ToolDefinition]:
    from contextlib import suppress

    from bide.client.sync import Client
    from bide.protocol import tool_ops
    from bide.system.replacing import replace_file

    key = _key()
    with Client(cwd=project, actor="mcp") as client:
        definitions = client.send(tool_ops.definitions())
    with suppress(OSError):
        replace_file(_path(), json.dumps([key, definitions]).encode())
    return definitions


def _tool(name: str, description: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"name": name, "description": description, "inputSchema": schema, "annotations": _RUNS_COMMANDS}


def _path() -> str:
    return os.path.join(Paths().state, "mcp-tools.json")


def _key() -> list[object]:
    config = Paths().config
    return [installation(), build(), os.stat(config).st_mtime_ns if os.path.exists(config) else None]
