"""Answers the requests that open an MCP connection, before the SDK has loaded.

Loading it takes a second, and some hosts begin their first turn without a server that is slower than that.
"""

from __future__ import annotations

import json
import sys

from bide.core.errors import BideError
from bide.core.version import VERSION
from bide.hosts.guidance import INSTRUCTIONS
from bide.mcp import listing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

TASKS = "io.modelcontextprotocol/tasks"
REPLAYED = "bide-replayed"  # the id under which the SDK is shown a request that has been answered

_HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
_STATELESS_VERSION = "2026-07-28"
_SERVER = {"name": "bide", "version": VERSION}


def answer_opening(project: str, waits_only: bool) -> tuple[list[bytes], bool]:
    """Until the tools are listed, or something else is asked. Returns the lines for the SDK, and if they were."""
    lines: list[bytes] = []
    while line := sys.stdin.buffer.readline():
        try:
            request = json.loads(line)
            if request["method"] == "notifications/initialized":
                lines.append(line)
                continue
            result = _result(request["method"], request.get("params") or {}, bool(lines), project, waits_only)
            response = {"jsonrpc": "2.0", "id": request["id"], "result": result}
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, BideError):
            return [*lines, line], False  # the SDK says what is wrong with it
        sys.stdout.buffer.write(json.dumps(response).encode() + b"\n")
        sys.stdout.buffer.flush()
        if request["method"] == "initialize":
            lines.append(json.dumps(request | {"id": REPLAYED}).encode() + b"\n")
        elif request["method"] == "tools/list":
            return lines, True
    return [], False


def _result(method: str, params: dict[str, Any], greeted: bool, project: str, waits_only: bool) -> dict[str, Any]:
    """Raises LookupError for a request that is left to the SDK. A test holds these answers to the SDK's own."""
    capabilities = {"tools": {"listChanged": False}}
    version = params.get("_meta", {}).get("io.modelcontextprotocol/protocolVersion")
    if method == "initialize" and not greeted and params["protocolVersion"] in _HANDSHAKE_VERSIONS:
        greeting = {"protocolVersion": params["protocolVersion"], "serverInfo": _SERVER}
        return greeting | {"capabilities": {**capabilities, "extensions": {}}, "instructions": INSTRUCTIONS}
    if method == "tools/list" and greeted and not version:
        return {"tools": listing.tools(listing.remembered(project), waits_only)}
    if version == _STATELESS_VERSION and not greeted:
        envelope = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        envelope["_meta"] = {"io.modelcontextprotocol/serverInfo": _SERVER}
        if method == "server/discover":
            offer = {"capabilities": {**capabilities, "extensions": {TASKS: {}}}, "instructions": INSTRUCTIONS}
            return {**envelope, **offer, "supportedVersions": [_STATELESS_VERSION]}
        if method == "tools/list":
            return {**envelope, "tools": listing.tools(listing.remembered(project), waits_only)}
    raise LookupError(method)
