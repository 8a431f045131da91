"""opencode. Its plugin, `opencode.js`, stamps each call, steers, and listens for wakes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bide.hosts.base import WakeableHost

if TYPE_CHECKING:
    from pathlib import Path

    from bide.hosts.route import HostRoute
    from bide.hosts.setup import Edits, Setup


class Opencode(WakeableHost):
    name = title = program = "opencode"
    patience = 570.0

    def folder(self, setup: Setup) -> Path:
        return setup.folder(".config", "XDG_CONFIG_HOME") / "opencode"

    def settings(self, setup: Setup) -> Edits:
        folder = self.folder(setup)
        files = [folder / "opencode.jsonc", folder / "opencode.json"]
        if not setup.remove:
            files = files[:1] if files[0].exists() else files[1:]
        entry = setup.entry("mcp", {"type": "local", "command": setup.server, "timeout": 600_000})
        return (
            dict.fromkeys(files, entry)
            | {folder / "plugins" / "bide.js": setup.plugin("opencode.js")}
            | setup.skill(folder)
        )

    def reopening(self, route: HostRoute) -> list[str]:
        return ["run", "--session", route.conversation, f"--agent={route.presence.mode}", *route.model_option]

    def environment(self, route: HostRoute) -> dict[str, str]:
        return route.environment_without("OPENCODE_PID")
