"""pi. Its extension, `pi.js`, stamps each call, steers, and listens for wakes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bide.hosts.base import WakeableHost

if TYPE_CHECKING:
    from pathlib import Path

    from bide.hosts.route import HostRoute
    from bide.hosts.setup import Edits, Setup


class Pi(WakeableHost):
    name = title = program = "pi"
    patience = 570.0
    narrowing_options = (
        *("--tools", "-t", "--exclude-tools", "-xt", "--no-builtin-tools", "-nbt", "--no-tools", "-nt"),
        *("--extension", "-e", "--no-extensions", "-ne", "--no-approve", "-na"),  # an extension may be a guard
        *("--no-session", "--session-dir", "--agent-dir"),  # the session could not be found
    )

    def folder(self, setup: Setup) -> Path:
        return setup.folder(".pi/agent", "PI_CODING_AGENT_DIR")

    def settings(self, setup: Setup) -> Edits:
        folder = self.folder(setup)
        # By default its model reaches an MCP tool only from a script.
        fields = {"command": setup.server[0], "args": setup.server[1:], "exposure": "direct", "timeout": 600}
        return {
            folder / "mcp.json": setup.entry("mcpServers", fields),
            folder / "extensions" / "bide.js": setup.plugin("pi.js"),
            **setup.skill(folder),
        }

    def reopening(self, route: HostRoute) -> list[str]:
        return ["--session", route.conversation, "--print"]
