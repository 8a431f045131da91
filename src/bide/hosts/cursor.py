"""Cursor. It cannot be woken."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bide.hosts.base import Host

if TYPE_CHECKING:
    from pathlib import Path

    from bide.hosts.setup import Edits, Setup


class Cursor(Host):
    name = program = "cursor"
    title = "Cursor"
    client_name = "cursor-vscode"

    def folder(self, setup: Setup) -> Path:
        return setup.folder(".cursor")

    def settings(self, setup: Setup) -> Edits:
        fields = {"command": setup.server[0], "args": [*setup.server[1:], "--project", "${workspaceFolder}"]}
        return {self.folder(setup) / "mcp.json": setup.entry("mcpServers", fields), **setup.skill(self.folder(setup))}
