"""`for_file`: a path to exist, go, change or settle, or a file's text to match."""

import asyncio
import glob
import os
import stat
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from pathlib import PurePath
from typing import Annotated, final

from bide.core import codec, limits
from bide.core.arguments import about, check_text
from bide.core.conditions import FileCondition, ProbeSecrets
from bide.core.errors import Refusal, shown
from bide.core.events import Events
from bide.core.jobs import Hit, Job, Mark, Watch
from bide.core.matchers import Observation
from bide.core.times import parse_duration, span
from bide.schedule.conditions import changes, file_reading
from bide.schedule.conditions.base import Check, Draft
from bide.schedule.conditions.file_reading import Found, OpenFile
from bide.schedule.conditions.matching import (
    Since,
    Verdict,
    earlier_marks,
    is_stale,
    judge_now,
    plan_matchers,
    stored_matchers,
)
from bide.schedule.conditions.polled import ContentArgs, Pace, PolledKind, ProbeResult
from bide.schedule.conditions.scanning import UNFINISHED_SECONDS, TextSearch, scan_lines
from bide.schedule.jobs import Jobs
from bide.secrets.masking import Masker
from bide.system import caller_paths, files
from bide.system.file_events import FolderWatcher
from bide.system.sandbox import SandboxView

_ANCHORED = ""  # among a watch's starts, says that `since: now` has noted where each file ended
Searches = dict[str, tuple[Mark, TextSearch]]  # by path: a long file's search, and how far it has got


class ForFileArgs(ContentArgs, kw_only=True):
    path: Annotated[str, about("for_file: a path or pattern to exist, or whose text to match.")]
    since: Since = None
    gone: Annotated[bool, about()] = False
    steady: Annotated[str | None, about("for_file: until it has not changed for this long.")] = None


@final
class FileKind(PolledKind[ForFileArgs, FileCondition]):
    cheap = True
    checked_when_poked = True

    def __init__(self, jobs: Jobs) -> None:
        super().__init__(jobs)
        self._watcher = FolderWatcher(jobs.tasks)
        self._searches: dict[tuple[str, int], Searches] = {}

    @classmethod
    def plan_probe(cls, args: ForFileArgs, draft: Draft, pace: Pace) -> FileCondition:
        check_text(args.path, "path")
        if not args.path:
            raise Refusal("path is empty. Give the file to wait for.")
        path, place = draft.path(args.path), draft.caller.place
        if draft.settings.tools.sandboxed:
            SandboxView(draft.paths, draft.settings, place.cwd, place.env).require(path, "path")
            draft.seal(ProbeSecrets(env={"HOME": place.env.get("HOME", "")}))
        elif place.context and place.context.confined:
            draft.seal(ProbeSecrets())  # with its place, so that each probe is held to what the caller can see
        condition = FileCondition(
            path=path,
            pattern=_pattern(args.path, draft),
            since=args.since or "start",
            gone=args.gone,
            steady=parse_duration(args.steady, "steady") if args.steady else None,
            **pace,
            **plan_matchers(args, draft, "cmd", "for_file"),
        )
        _refuse_nonsense(condition)
        return condition

    @classmethod
    def describe(cls, condition: FileCondition) -> str:
        steady = f" to be steady for {span(condition.steady)}" if condition.steady else ""
        name = f"file {shown(condition.path, 200)}"
        return "a change in " * bool(condition.changed) + name + " to go" * condition.gone + steady

    @classmethod
    def is_local(cls, condition: FileCondition, secrets: ProbeSecrets | None, shared: Collection[str]) -> bool:
        return True

    async def bind(self, condition: FileCondition, watch: Watch, draft: Draft) -> None:
        if (context := draft.caller.place.context) and context.confined:
            if condition.pattern:
                raise Refusal("this caller is confined, so path cannot be a pattern. Use for_cmd, which runs inside.")
            await caller_paths.run(condition.path, self.jobs.sessions.contexts.require_visible, context, condition.path)
        watch.earlier = earlier_marks(self.jobs, draft.caller.owner, condition.path)
        if condition.since == "last":
            watch.starts = dict(watch.earlier)
        elif condition.since == "now":
            watch.due_at = draft.now

    def needs_baseline(self, condition: FileCondition) -> bool:
        return bool(condition.changed) or condition.since == "now"

    def stop(self, job: Job, position: int) -> None:
        self._watcher.forget((job.id, position))
        self._searches.pop((job.id, position), None)

    async def check(self, condition: FileCondition, check: Check) -> None:
        if check.watch.probes or check.watch.due_at <= self.jobs.clock.now():  # probe_now may be false
            await super().check(condition, check)

    async def probe(self, condition: FileCondition, check: Check) -> ProbeResult:
        started, key, job_id = self.jobs.clock.now(), (check.job.id, check.position), check.job.id
        # On copies, since a look that is given up on runs on unheard.
        look = _Look(condition, codec.copy(check.watch), started, check.repeating, self._searches.setdefault(key, {}))
        context = self.unseal(check)[0].context

        def run(viewer: Callable[[], SandboxView] | None) -> ProbeResult:
            self.jobs.sessions.contexts.require_visible(context, condition.path)
            return look.run(viewer)

        try:
            async with asyncio.timeout(self.time_allowed(check.watch)):
                result = await caller_paths.run_long(condition.path, run, self._viewer(check))
        except TimeoutError:
            return ProbeResult(f"{condition.path}: its file system does not answer", started, hung=True)
        for name in ("starts", "matched", "stale", "still"):
            setattr(check.watch, name, getattr(look.watch, name))
        check.events.merge(look.events)
        matters = partial(_matters, condition.pattern, look.targets)
        self._watcher.watch(key, look.folders, matters, lambda: self.jobs.poke(job_id))
        return result

    def _viewer(self, check: Check) -> Callable[[], SandboxView] | None:
        settings = self.jobs.settings.last_good({})
        if not settings.tools.sandboxed:
            return None
        place, secrets = self.unseal(check)
        return partial(SandboxView, self.jobs.sessions.paths, settings, place.cwd, secrets.env)


def _pattern(name: str, draft: Draft) -> str:
    """Only what the caller wrote is a pattern, and not the name of their directory."""
    parts = PurePath(name).parts
    first = next((at for at, part in enumerate(parts) if glob.escape(part) != part), None)
    if first is None:
        return ""
    return os.path.join(glob.escape(draft.path(str(PurePath(*parts[:first])))), *parts[first:])


def _refuse_nonsense(condition: FileCondition) -> None:
    reads = condition.success_when or condition.fail_when
    if condition.gone and (reads or condition.changed or condition.steady):
        raise Refusal(
            'gone waits for no file, so there is nothing to match, compare or time. To wait for either, use mode "any".'
        )
    if condition.steady == 0:
        raise Refusal("steady leaves no time. Give one such as 5s.")
    if condition.since != "start" and not reads:
        raise Refusal("since says where matchers begin, and there are none. Add success_when, or use changed: true.")


def _matters(pattern: str, targets: set[str], changed: str) -> bool:
    if pattern and (fnmatch(changed, pattern) or glob.escape(folder := os.path.dirname(pattern)) != folder):
        return True
    return any(
        target == changed or target.startswith(changed + os.sep) or os.path.dirname(changed) == target
        for target in targets
    )


class _Look:
    """One probe, in a thread."""

    def __init__(self, condition: FileCondition, watch: Watch, now: float, repeating: bool, searches: Searches) -> None:
        self._condition, self.watch, self._now, self._searches = condition, watch, now, searches
        self._repeating = repeating
        self._view: SandboxView | None = None
        self._error = ""
        self.events = Events()
        self.folders: set[str] = set()
        self.targets: set[str] = set()

    def run(self, viewer: Callable[[], SandboxView] | None) -> ProbeResult:
        condition, watch = self._condition, self.watch
        self._view = viewer() if viewer else None
        listing = file_reading.find(condition, self._view)
        found = listing.found
        self.folders, self.targets = file_reading.folders_to_watch(condition, found)
        line = f"{condition.path}: {listing.error.strerror if listing.error else 'nothing matches'}"
        if found:
            line = f"{next(iter(found))}{f' and {len(found) - 1} more' * (len(found) > 1)} exists"
        result = ProbeResult(line, self._now)
        if condition.since == "now" and _ANCHORED not in watch.starts:
            watch.starts = {_ANCHORED: Mark()} | {path: file.mark(file.size) for path, file in self._open(found)}
        if condition.gone:
            return replace(result, verdict=Verdict("matched" if listing.absent else None))
        if not found:
            watch.still = None
            if condition.changed and listing.absent and not watch.digest:  # so that its coming is a change
                return replace(result, observation=Observation("null", exit=0), rest_digest="absent", verdict=Verdict())
            if not self._follows_lines():
                return result
        elif condition.steady:
            settled_at = watch.still_since(file_reading.sizes_and_times(found), self._now) + condition.steady
            if self._now < settled_at and (watch.digest or not condition.changed):
                waiting = replace(result, line=f"{line}, and has yet to settle", again_at=settled_at)
                early = self._judge(waiting, found) if condition.fail_when and not self._repeating else waiting
                return early if early.verdict and early.verdict.outcome == "failed" else waiting
        result = self._count_lines(result, found) if self._follows_lines() else self._judge(result, found)
        return replace(result, line=self._error) if self._error else result

    def _follows_lines(self) -> bool:
        condition = self._condition
        texts = any(text.startswith("body") for text in condition.success_when)
        return self._repeating and texts and not condition.changed

    def _open(self, found: Found, also: Collection[str] = ()) -> Iterator[tuple[str, OpenFile]]:
        """Only regular files, since opening a pipe would block."""
        for path in [*also, *(path for path, status in found.items() if stat.S_ISREG(status.st_mode))]:
            try:
                with open(path, "rb", opener=files.open_fd) as file:  # so that Windows lets it be rotated meanwhile
                    yield path, OpenFile(file, path, self._view)
            except OSError as error:
                self._error = f"{path}: {error.strerror}"

    def _judge(self, result: ProbeResult, found: Found) -> ProbeResult:
        condition = self._condition
        if condition.success_when or condition.fail_when:
            result = self._match(result, found)
        else:
            lead = f"Matched: {next(iter(found))}" if condition.pattern else ""
            result = replace(result, verdict=Verdict("matched", lead))
        if not condition.changed:
            return result
        one_file = condition.path in found and stat.S_ISREG(found[condition.path].st_mode)
        if not one_file and condition.changed == changes.WHOLE:
            listed = Observation(file_reading.names(found), exit=0)
            return replace(result, observation=listed, rest_digest=file_reading.sizes_and_times(found))
        for _, file in self._open(found):
            long = file.size > limits.PROBE_BODY_BYTES
            text = file.tail() if condition.changed == changes.WHOLE else file.head(0)
            return replace(result, observation=Observation(text, exit=0, cut=long), rest_digest=file.digest())
        return replace(result, observation=None)

    def _match(self, result: ProbeResult, found: Found) -> ProbeResult:
        """Of several files, one in which fail_when holds decides, and else one in which success_when does."""
        condition, watch = self._condition, self.watch
        best = replace(result, verdict=Verdict(None if condition.success_when else "matched"))
        for path, file in self._open(found):
            start = (file.own(watch.starts) or Mark()).offset
            seen = Observation(file.head(start), exit=0, cut=file.size - start > limits.PROBE_BODY_BYTES, searched=True)
            verdict = judge_now(condition, seen, Masker(), self._search(path, file, start))
            if verdict.outcome == "failed" or not best.observation or (verdict.outcome and not _outcome(best)):
                shown_text = replace(seen, body=file.tail()) if seen.cut else seen
                best = replace(result, line=f"{path} exists", observation=shown_text, verdict=verdict)
                self._note_match(path, file, verdict, start)
            if verdict.outcome == "failed":
                break
        return best

    def _search(self, path: str, file: OpenFile, start: int) -> dict[str, Hit]:
        """A long file that has only grown is searched from where the last search stopped."""
        success, failure = stored_matchers(self._condition, "cmd")
        reached, search = self._searches.pop(path, (Mark(), None))
        if not search or not file.own({path: reached}):
            search = TextSearch((*success.terms, *failure.terms), Masker(), start, raw_too=True)
        for offset, raw in file.blocks(search.offset) if search.unmet else ():
            search.add(raw, offset)
        if file.size > limits.PROBE_BODY_BYTES:
            self._searches[path] = file.mark(search.offset), search
        return search.finish() if file.size > start or not start else {}

    def _note_match(self, path: str, file: OpenFile, verdict: Verdict, start: int) -> None:
        if verdict.lead:
            last = max(verdict.hits.values(), key=lambda hit: hit.end, default=Hit("", start, file.size))
            self.watch.matched = self.watch.earlier | {path: file.mark(last.end, tuple(verdict.hits))}
            self.watch.stale = is_stale(last.start, last.end, verdict.hits, file.own(self.watch.earlier))

    def _count_lines(self, result: ProbeResult, found: Found) -> ProbeResult:
        condition, watch = self._condition, self.watch
        since = watch.still_since(file_reading.sizes_and_times(found), self._now)
        settled = self._now >= min(since + UNFINISHED_SECONDS, watch.deadline)
        renamed = file_reading.rotated(watch.starts, found)
        starts = {path: mark for path, mark in watch.starts.items() if path == _ANCHORED or path in found}
        for path, file in self._open(dict(reversed(found.items())), renamed):
            mark = file.own(watch.starts)
            if path in renamed and not mark:
                continue  # another file has been given its inode
            start, events = mark.offset if mark else 0, Events()
            both = stored_matchers(condition, "cmd")
            scan = scan_lines(file.blocks(start), start, both, Masker(), events, take_unfinished=settled)
            self.events.merge(events, prefix=f"{os.path.basename(path)}: " if condition.pattern else "")
            if (
                path not in renamed or condition.path not in found
            ):  # a writer may go on with it until there is a new one
                starts[path] = file.mark(scan.offset)
            if events.count or scan.failure is not None:
                watch.matched = watch.earlier | watch.matched | {path: file.mark(scan.offset, condition.success_when)}
                watch.stale |= is_stale(start, start, condition.success_when, file.own(watch.earlier))
            if scan.failure is not None:
                return replace(result, verdict=Verdict("failed", f"Matched: {scan.failure}"))
            if scan.holds_back:
                result = replace(result, again_at=since + UNFINISHED_SECONDS)
        watch.starts = starts
        return result


def _outcome(result: ProbeResult) -> str | None:
    return result.verdict.outcome if result.verdict else None
