"""Cursor. It cannot be woken."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bide.hosts.base import Host

if TYPE_CHECKING:
    from bide.hosts.setup import Edits, Setup


class Cursor(Host):
    name, title = "cursor", "Cursor"
    client_name = "cursor-vscode"

    def settings(self, setup: Setup) -> Edits:
        fields = {"command": setup.server[0], "args": [*setup.server[1:], "--project", "${workspaceFolder}"]}
        return {setup.folder(".cursor") / "mcp.json": setup.entry("mcpServers", fields)}
