"""Says at once when something changes in a folder. One watcher serves them all, and only while there are any.

It misses what another machine does on a network mount, so whoever uses it must poll as well.
"""

import asyncio
import os
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import NamedTuple

from bide.core.errors import BideError, Unresponsive
from bide.core.tasks import Tasks, log
from bide.system import caller_paths

_QUIET_MS, _LONGEST_BATCH_MS = 25, 250  # changes are reported once they pause, or have gone on this long
_FOLDER_PATIENCE = 2.0
_REBUILD_PAUSE = 0.05
_DELETED = 3


class _Interest(NamedTuple):
    folders: set[str]
    matters: Callable[[str], bool]
    notify: Callable[[], None]


class FolderWatcher:
    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._interests: dict[Hashable, _Interest] = {}
        self._watched: set[str] = set()
        self._outdated = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def watch(
        self, key: Hashable, folders: set[str], matters: Callable[[str], bool], notify: Callable[[], None]
    ) -> None:
        """`notify` is called when a path that `matters` changes, and when a folder has begun to be watched."""
        new = key not in self._interests
        self._interests[key] = _Interest(folders, matters, notify)
        if not folders <= self._watched:
            self._outdated.set()
        elif new:
            _tell(self._interests[key])  # a change may have gone by since the caller looked
        if not self._task or self._task.done():
            self._task = self._tasks.spawn(self._run())

    def forget(self, key: Hashable) -> None:
        if self._interests.pop(key, None):
            self._outdated.set()

    async def _run(self) -> None:
        thread: _WatchThread | None = None
        try:
            while self._interests:
                self._outdated.clear()
                wanted = {folder for interest in self._interests.values() for folder in interest.folders}
                if wanted != self._watched:
                    thread = await self._replace(thread, await _answering(wanted))
                    await asyncio.sleep(_REBUILD_PAUSE)
                await self._outdated.wait()
        finally:
            self._watched = set()
            if thread:
                thread.stop()

    async def _replace(self, old: "_WatchThread | None", folders: set[str]) -> "_WatchThread | None":
        """The library cannot add a folder. The new watcher begins before the old one ends, so nothing is missed."""
        try:
            new = _WatchThread(folders, self._changed) if folders else None
        except FileNotFoundError:
            self._outdated.set()
            return old
        except (OSError, RuntimeError, ImportError) as error:
            log.info("files will only be polled, since their folders cannot be watched: %s", error)
            return old
        if old:
            old.stop()
        added, self._watched = folders - self._watched, folders
        for interest in list(self._interests.values()):
            if interest.folders & added:
                _tell(interest)
        return new

    def _changed(self, changes: set[tuple[int, str]]) -> None:
        if deleted := {path for kind, path in changes if kind == _DELETED} & self._watched:
            self._watched = self._watched - deleted  # one that is made again under the same name is another folder
            self._outdated.set()
        by_folder: dict[str, list[str]] = {}
        for _, path in changes:
            by_folder.setdefault(os.path.dirname(path), []).append(path)
        for interest in list(self._interests.values()):
            paths = (path for folder in interest.folders for path in by_folder.get(folder, ()))
            if interest.folders & deleted or any(map(interest.matters, paths)):
                _tell(interest)


def _tell(interest: _Interest) -> None:
    with suppress(BideError):  # the store is full or away, and polling will catch up
        interest.notify()


async def _answering(folders: set[str]) -> set[str]:
    """The library holds the GIL while it opens a folder, so one on a mount that hangs must never reach it."""

    async def answers(folder: str) -> bool:
        with suppress(TimeoutError, Unresponsive):
            async with asyncio.timeout(_FOLDER_PATIENCE):
                return await caller_paths.run(folder, os.path.isdir, folder)
        return False

    listed = [folder for folder in folders if folder.isprintable()]  # it takes only valid Unicode
    answered = await asyncio.gather(*map(answers, listed))
    return {folder for folder, ok in zip(listed, answered, strict=True) if ok}


class _WatchThread:
    def __init__(self, folders: set[str], report: Callable[[set[tuple[int, str]]], None]) -> None:
        # The documented backend of `watchfiles.watch`, which would not say when it has begun to watch.
        from watchfiles._rust_notify import RustNotify

        self._notify = RustNotify(sorted(folders), False, False, 0, False, True)
        self._stopping = threading.Event()
        loop = asyncio.get_running_loop()

        def run() -> None:
            while not self._stopping.is_set():
                with suppress(OSError, RuntimeError):  # a name that is not Unicode, or a loop that has closed
                    changes = self._notify.watch(_LONGEST_BATCH_MS, _QUIET_MS, 0, self._stopping)
                    if isinstance(changes, set):
                        loop.call_soon_threadsafe(report, changes)
            self._notify.close()

        self._thread = threading.Thread(target=run, name="file-events", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()
