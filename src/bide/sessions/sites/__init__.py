"""The places where commands run. To add one, write its file, name its kind in `core/sites.py`, and add a case here."""

from collections.abc import Callable
from typing import assert_never, cast

from bide.core.sites import SiteKind
from bide.core.tasks import Tasks
from bide.sessions.contexts import Contexts
from bide.sessions.folders import SessionFolders
from bide.sessions.holders import HolderPool
from bide.sessions.nodes import Nodes
from bide.sessions.sites.base import Site
from bide.sessions.sites.local import LocalSite
from bide.sessions.sites.node import NodeSite
from bide.sessions.sites.sandbox import SandboxSite
from bide.system.paths import Paths


class Sites:
    def __init__(self, paths: Paths, tasks: Tasks, file_limit: int, active_at: Callable[[str], list[str]]) -> None:
        """`active_at` gives the sessions whose folders the site with that name must keep."""
        self._paths = paths
        self.holders = HolderPool(file_limit, paths.state)
        self.contexts = Contexts(paths.state, tasks, file_limit)
        self.folders = SessionFolders(paths.state, tasks)
        self.nodes = Nodes(paths, tasks, lambda node: active_at(f"node:{node}"))

    def named(self, name: str) -> Site:
        prefix, _, machine = name.partition(":")
        match kind := cast(SiteKind, prefix):
            case "gateway":
                return LocalSite(self.holders, self.folders, self.contexts)
            case "sandbox":
                return SandboxSite(self.holders, self.folders, self.contexts, self._paths)
            case "node":
                return NodeSite(self.nodes, machine)
        assert_never(kind)

    def close(self) -> None:
        self.nodes.close()
        self.holders.close()
