"""Has the daemon started again if it dies, unless somebody else manages it.

Each such daemon has a watcher and a marker file. The watcher acts only while its marker is there, so `bide daemon
stop` and any later daemon call it off by removing that.
"""

import asyncio
import os
import sys
from contextlib import suppress

from bide.core.backoff import Backoff
from bide.core.crash import crash_point
from bide.core.tasks import Tasks, log
from bide.store import peek
from bide.system import watcher
from bide.system.markers import new_marker, remove_markers
from bide.system.paths import Paths

_BACKOFF = Backoff(first=1.0, longest=60.0)
_FREE_DEATHS = 3  # in a row, before the pause grows
_STEADY_SECONDS, _LOOK_SECONDS = 10.0, 2.0


class Revival:
    def __init__(self, paths: Paths, revived_by: str | None, file_limit: int) -> None:
        """`revived_by` is the marker of the daemon whose watcher has started this one."""
        self._file_limit = file_limit
        self._paths = paths
        self._marker = new_marker(paths)
        self._deaths = _deaths_in(revived_by) + 1 if revived_by else 0
        self.tasks = Tasks()

    def begin(self) -> None:
        """The earlier watcher is called off only once this one stands."""
        self._write_marker(os.O_CREAT)
        self.tasks.spawn(self._keep_watcher(self._start_watcher()))
        self.tasks.spawn(self._become_steady())
        self.tasks.spawn(self._keep_marker())
        crash_point("watcher")
        remove_markers(self._paths, keep=self._marker)

    def is_wanted(self) -> bool:
        """False after `bide daemon stop`."""
        return os.path.exists(self._marker)

    def _start_watcher(self) -> watcher.Watcher | None:
        argv = [sys.executable, "-P", "-m", "bide", "daemon", "start", "--revive", self._marker]
        try:
            return watcher.Watcher(self._marker, argv, self._file_limit)
        except OSError as error:
            log.warning("the watcher cannot start: %s", error)
            return None

    async def _keep_watcher(self, current: watcher.Watcher | None) -> None:
        loop = asyncio.get_running_loop()
        while True:
            began = loop.time()
            if current:
                await current.died()
            # Never at once: a signal that was sent to both, as at a shutdown, may be about to stop the daemon.
            await asyncio.sleep(0.02 if current and loop.time() > began + 0.05 else 1)
            current = self._start_watcher()

    async def _become_steady(self) -> None:
        await asyncio.sleep(_STEADY_SECONDS)
        self._deaths = 0
        self._write_marker(0)

    async def _keep_marker(self) -> None:
        """The stop of an earlier daemon may have removed it. A stop of this one removes it again afterwards."""
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            if not self.is_wanted():
                self._write_marker(os.O_CREAT)

    def _write_marker(self, flags: int) -> None:
        """On a full disk it stays empty, which means the shortest pause."""
        pause = _BACKOFF.delay(max(self._deaths - _FREE_DEATHS + 2, 1))
        with suppress(OSError), open(os.open(self._marker, os.O_WRONLY | os.O_TRUNC | flags, 0o600), "wb") as file:
            file.write(b"%d %d\n" % (pause, self._deaths))


def is_needed(paths: Paths) -> bool:
    return peek.has_work(paths.database)


def _deaths_in(marker: str) -> int:
    with suppress(OSError, ValueError, IndexError), open(marker, "rb") as file:
        return int(file.read().split()[1])
    return 0
