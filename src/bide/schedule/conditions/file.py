"""`for_file`: a path to exist, or a file's text to match."""

import asyncio
import os
import stat
from collections.abc import Callable, Collection
from functools import partial
from typing import Annotated, final

from bide.core import limits
from bide.core.arguments import about, check_text
from bide.core.conditions import (
    FileCondition,
    ProbeSecrets,
)
from bide.core.errors import Refusal, shown
from bide.core.matchers import Observation
from bide.schedule.conditions.base import Check, Draft
from bide.schedule.conditions.matching import plan_matchers
from bide.schedule.conditions.polled import Pace, PolledArgs, PolledKind, ProbeResult
from bide.system import caller_paths, files
from bide.system.sandbox import SandboxView


class ForFileArgs(PolledArgs, kw_only=True):
    path: Annotated[str, about("for_file: a path to exist.")]


@final
class FileKind(PolledKind[ForFileArgs, FileCondition]):
    cheap = True

    @classmethod
    def plan_probe(cls, args: ForFileArgs, draft: Draft, pace: Pace) -> FileCondition:
        check_text(args.path, "path")
        if not args.path:
            raise Refusal("path is empty. Give the file to wait for.")
        path, place = draft.path(args.path), draft.caller.place
        if draft.settings.tools.sandboxed:
            SandboxView(draft.paths, draft.settings, place.cwd, place.env).require(path, "path")
            draft.seal(ProbeSecrets(env={"HOME": place.env.get("HOME", "")}))
        return FileCondition(path=path, **pace, **plan_matchers(args, draft, "cmd", "for_file"))

    @classmethod
    def describe(cls, condition: FileCondition) -> str:
        return f"file {shown(condition.path, 200)}"

    @classmethod
    def is_local(cls, condition: FileCondition, secrets: ProbeSecrets | None, shared: Collection[str]) -> bool:
        return True

    async def probe(self, condition: FileCondition, check: Check) -> ProbeResult:
        started = self.jobs.clock.now()
        try:
            async with asyncio.timeout(self.time_allowed(check.watch)):
                return await caller_paths.run(condition.path, _read_file, condition, started, self._viewer(check))
        except TimeoutError:
            return ProbeResult(f"{condition.path}: its file system does not answer", started, hung=True)

    def _viewer(self, check: Check) -> Callable[[], SandboxView] | None:
        settings = self.jobs.settings.last_good({})
        if not settings.tools.sandboxed:
            return None
        place, secrets = self.unseal(check)
        return partial(SandboxView, self.jobs.sessions.paths, settings, place.cwd, secrets.env)


def _read_file(condition: FileCondition, now: float, viewer: Callable[[], SandboxView] | None) -> ProbeResult:
    if view := viewer() if viewer else None:
        view.require(condition.path, "path")
    try:
        status = os.stat(condition.path)
        body = b""
        if stat.S_ISREG(status.st_mode) and (condition.success_when or condition.fail_when):
            with open(condition.path, "rb") as file:
                if view:  # a sandboxed command may have put a link in its place just now
                    view.require(files.name_of(file.fileno()) or condition.path, "path")
                body = file.read(limits.PROBE_BODY_BYTES)
    except OSError as error:
        return ProbeResult(f"{condition.path}: {error.strerror}", now)
    cut = " (cut at the first 1 MiB)" if body and status.st_size > len(body) else ""
    return ProbeResult(f"{condition.path} exists{cut}", now, Observation(body.decode("utf-8-sig", "replace"), exit=0))
