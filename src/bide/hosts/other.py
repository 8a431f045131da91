"""Any host whose own plugin stamps its calls and runs the listener, as docs/plugins.md describes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bide.hosts.base import WakeableHost

if TYPE_CHECKING:
    from pathlib import Path

    from bide.hosts.route import HostRoute
    from bide.hosts.setup import Edits, Setup


class Other(WakeableHost):
    name, title, program = "other", "host", ""

    def folder(self, setup: Setup) -> Path:
        return setup.folder("")

    def settings(self, setup: Setup) -> Edits:
        return {}

    def reopening(self, route: HostRoute) -> None:
        return None
