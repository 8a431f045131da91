"""`for_process` with `pid`. bide is not that process's parent, so it learns only that the process has gone."""

import asyncio
import os
from contextlib import suppress

from bide.core.conditions import ProcessCondition
from bide.core.errors import Refusal
from bide.schedule.conditions.base import Check, Draft
from bide.schedule.jobs import Jobs
from bide.store.database import StoreError
from bide.system import processes

_LOOK_SECONDS = 0.25


def plan(pid: int, draft: Draft) -> ProcessCondition:
    if draft.settings.tools.sandboxed:
        raise Refusal("pid names a process outside the sandbox, which is enabled. Give a sessionId.")
    if not 0 < pid < 1 << 32:
        raise Refusal(f"pid is {pid}. Give the number of a process.")
    if not (birth := processes.birth(pid)):
        draft.remarks.append(f"No process has pid {pid}, so it wakes at once.")
    label = os.path.basename(next(iter(processes.command_line(pid)), "")).partition(" ")[0] if birth else ""
    return ProcessCondition(session_id="", own=False, pid=pid, birth=birth or "", label=label[:80])


class PidWatcher:
    """One task looks at them all, in memory, so that a wait of days writes nothing."""

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._watched: dict[tuple[str, int], ProcessCondition] = {}
        self._task: asyncio.Task[None] | None = None

    def check(self, condition: ProcessCondition, check: Check) -> None:
        watch = check.watch
        watch.last, watch.last_at = f"process {condition.pid} is still running", self._jobs.clock.now()
        if not _runs(condition):
            watch.verdict = "matched"
            watch.last = f"process {condition.pid} has ended. Its exit code is unknown, since bide did not start it."
            return
        self._watched[check.job.id, check.position] = condition
        if not self._task or self._task.done():
            self._task = self._jobs.tasks.spawn(self._look())

    def forget(self, job_id: str, position: int) -> None:
        self._watched.pop((job_id, position), None)

    async def _look(self) -> None:
        while self._watched:
            await asyncio.sleep(_LOOK_SECONDS)
            for key in [key for key, condition in self._watched.items() if not _runs(condition)]:
                with suppress(StoreError):  # it is tried again
                    self._jobs.poke(key[0])
                    del self._watched[key]


def _runs(condition: ProcessCondition) -> bool:
    return bool(condition.birth) and processes.is_alive(condition.pid, condition.birth)
