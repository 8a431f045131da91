"""Gemini CLI. It cannot be woken."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bide.hosts.base import Host

if TYPE_CHECKING:
    from bide.hosts.setup import Edits, Setup


class Gemini(Host):
    name, title = "gemini", "Gemini CLI"
    client_name = "gemini-cli-mcp-client"
    patience = 570.0

    def settings(self, setup: Setup) -> Edits:
        fields = {"command": setup.server[0], "args": setup.server[1:], "timeout": 600_000}
        return {setup.folder("", "GEMINI_CLI_HOME") / ".gemini" / "settings.json": setup.entry("mcpServers", fields)}
