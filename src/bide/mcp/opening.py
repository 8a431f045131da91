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
    from collections.abc import Callable
    from typing import Any

TASKS = "io.modelcontextprotocol/tasks"
REPLAYED = "bide-replayed"  # the id under which the SDK is shown a request that has been answered

_HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
_STATELESS_VERSION = "2026-07-28"
# Some hosts ask for these whatever the server offers, and hold back its tools until they have the answer.
_NOT_OFFERED = ("prompts/list", "resources/list", "resources/templates/list")
_METHOD_NOT_FOUND = -32601
_SERVER = {"name": "bide", "version": VERSION}


def answer_opening(project: str, waits_only: bool, on_listed: Callable[[], None]) -> list[bytes]:
    """Until something else is asked. Returns the lines for the SDK, or none if stdin has closed."""
    lines: list[bytes] = []
    listed = False
    while line := sys.stdin.buffer.readline():
        try:
            request = json.loads(line)
            method, params = request["method"], request.get("params") or {}
            if method == "notifications/initialized":
                lines.append(line)
                continue
            if method == "tools/list" and listed:
                raise LookupError(method)
            response = {"jsonrpc": "2.0", "id": request["id"]}
            if method in _NOT_OFFERED:
                response["error"] = {"code": _METHOD_NOT_FOUND, "message": "Method not found", "data": method}
            else:
                response["result"] = _result(method, params, bool(lines), project, waits_only)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, BideError):
            return [*lines, line]  # the SDK answers it, or says what is wrong with it
        sys.stdout.buffer.write(json.dumps(response).encode() + b"\n")
        sys.stdout.buffer.flush()
        if method == "initialize":
            lines.append(json.dumps(request | {"id": REPLAYED}).encode() + b"\n")
        elif method == "tools/list":
            listed = True
            on_listed()
    return []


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
