"""Clears away sessions' folders. One is kept empty for the next command: on a disk, removing and making one is slow."""

import asyncio
import os
import shutil
from contextlib import suppress

from bide.core.tasks import Tasks

_LARGE = 1 << 20


class SessionFolders:
    def __init__(self, state: str, tasks: Tasks) -> None:
        self._spare = os.path.join(state, "spare")
        self._tasks = tasks

    def prepare(self, folder: str) -> None:
        with suppress(OSError):  # without a spare, the holder makes it
            # A file that was open, or being written, can outlast `delete`. It would pass for the new command's.
            if os.listdir(self._spare):
                shutil.rmtree(self._spare)
            else:
                os.rename(self._spare, folder)

    def make(self, folder: str) -> None:
        self.prepare(folder)
        with suppress(OSError):  # it is the spare, or else the holder says why it cannot be made
            os.mkdir(folder, 0o700)

    def delete(self, folder: str, size: int) -> None:
        if size >= _LARGE:
            self._tasks.spawn(asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True))
            return
        try:
            for name in os.listdir(folder):
                os.unlink(f"{folder}/{name}")
            os.rename(folder, self._spare)
        except OSError:
            shutil.rmtree(folder, ignore_errors=True)
