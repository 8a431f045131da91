"""A tool's result as MCP sends it, shaped so that a host's model reads it once."""

from typing import Any

from mcp import types

from bide.hosts.base import Shows
from bide.protocol.views import ToolResult

_IN_THE_TEXT = ("aggregated", "output", "tail", "screen", "sessions", "parks", "wakes", "error")


def answer(result: ToolResult, host_shows: Shows) -> types.CallToolResult:
    text, details = _encodable(result["content"][0]["text"]), result["details"]
    reply = types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error="error" in details)
    if host_shows != "both":
        repeated = _IN_THE_TEXT if host_shows == "structure" else ()
        fields = {name: _encodable(value) for name, value in details.items() if name not in repeated}
        reply.structured_content = fields | {"text": text}
    return reply


def _encodable(value: Any) -> Any:
    """A file name that is not UTF-8 holds lone surrogates, which the SDK cannot send."""
    if isinstance(value, dict):
        return {name: _encodable(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_encodable(item) for item in value]
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value
