"""The slow part of the server's start. It runs in a thread, while `opening.py` goes on answering."""

from __future__ import annotations

from contextlib import suppress

from bide.core.errors import BideError
from bide.hosts import readiness

TYPE_CHECKING = False
if TYPE_CHECKING:
    from threading import Thread


class Startup:
    def __init__(self, host: str | None, project: str) -> None:
        self._host, self._project = host, project
        self._thread: Thread | None = None
        self._closed = False
        if host:
            readiness.note_starting()

    def on_listed(self) -> None:
        import threading

        self._thread = threading.Thread(target=self._prepare, daemon=True)
        self._thread.start()

    def finish(self, *, closed: bool) -> None:
        """`closed` says that the host has gone, so that the SDK need not load."""
        self._closed = closed
        if self._thread:
            self._thread.join()
        elif not closed:
            self._prepare()

    def _prepare(self) -> None:
        if self._host:
            readiness.note_listed()
        with suppress(BideError):
            self._tell_daemon()
        if not self._closed:
            import bide.mcp.server  # noqa: F401

    def _tell_daemon(self) -> None:
        """Keep the file of definitions fresh, and say that a host has started, if none of its hooks will."""
        from bide.client.sync import Client
        from bide.hosts.table import WAKEABLE
        from bide.mcp import listing
        from bide.protocol import host_ops

        listing.fetch(self._project)
        if self._host in WAKEABLE and not WAKEABLE[self._host].announces_conversations:
            with Client(cwd=self._project, actor="mcp") as client:
                client.send(host_ops.started(host=self._host))
