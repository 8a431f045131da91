"""`for_process`: a session's exit, output or silence, or the exit of a process that bide did not start."""

import asyncio
import time
from collections.abc import Collection
from typing import Annotated, final

from msgspec.structs import replace

from bide.core import limits, wake_ids
from bide.core.arguments import about
from bide.core.cleaning import clean
from bide.core.conditions import ProbeSecrets, ProcessCondition
from bide.core.errors import Refusal, shown
from bide.core.jobs import Hit, Job, Mark, Watch
from bide.core.matchers import Observation
from bide.core.times import parse_duration, span
from bide.schedule.conditions import pids
from bide.schedule.conditions.base import Check, ConditionKind, Cooldown, Draft, Repeat
from bide.schedule.conditions.matching import (
    MatcherArgs,
    Since,
    decide,
    earlier_marks,
    is_stale,
    plan_matchers,
    refuse_cut_json,
    stored_matchers,
)
from bide.schedule.conditions.scanning import OVERLAP_BYTES, UNFINISHED_SECONDS, TextSearch, scan_lines
from bide.schedule.jobs import Jobs
from bide.schedule.persisting import persist
from bide.sessions import report
from bide.sessions.output import Output
from bide.sessions.session import Session

_SCAN_PAUSE = 0.1
_BUFFERED = "On a pipe, many programs buffer their output. If this one does, start it with pty: true."


class ForProcessArgs(MatcherArgs, kw_only=True, rename={"session_id": "sessionId"}):
    session_id: Annotated[str | None, about("for_process: ends at its exit, or when its output matches.")] = None
    pid: Annotated[int | None, about("for_process: one that bide did not start.")] = None
    since: Since = None
    quiet: Annotated[str | None, about("for_process: end once it prints nothing for this long.")] = None
    whole_tree: Annotated[bool, about()] = False
    repeat: Repeat = False
    cooldown: Cooldown = None


@final
class ProcessKind(ConditionKind[ForProcessArgs, ProcessCondition]):
    checked_when_poked = True

    def __init__(self, jobs: Jobs) -> None:
        super().__init__(jobs)
        self._listening: dict[str, tuple[int, asyncio.Task[None]]] = {}  # by session, however many parks follow it
        self._pids = pids.PidWatcher(jobs)

    @classmethod
    def plan(cls, args: ForProcessArgs, draft: Draft, deadline: float | None) -> Watch:
        if args.pid and args.session_id:
            raise Refusal("sessionId and pid are both given. Keep sessionId for a command that bide started.")
        if args.pid is not None and not args.session_id:
            for name in ("success_when", "fail_when", "since", "quiet", "whole_tree", "repeat", "cooldown"):
                if getattr(args, name):
                    raise Refusal(
                        f"{name} cannot apply to a pid, of which bide sees only the end. "
                        "For its output, use for_file on its log, or start it with exec and give sessionId."
                    )
            return draft.watch(pids.plan(args.pid, draft), deadline)
        if not args.session_id:
            raise Refusal(
                "sessionId is required. Add it to the call, or give pid for a process that bide did not start."
            )
        draft.repeat(args.repeat, args.cooldown)
        condition = ProcessCondition(
            session_id=args.session_id,
            own=False,
            since=args.since or "start",
            quiet=parse_duration(args.quiet, "quiet") if args.quiet else None,
            whole_tree=args.whole_tree,
            **plan_matchers(args, draft, "process"),
        )
        if condition.quiet == 0:
            raise Refusal(f"quiet {shown(args.quiet)} leaves no time. Give one such as 5s.")
        if args.repeat and (condition.quiet or any(text.startswith("exit") for text in condition.success_when)):
            raise Refusal("repeat wakes at each matching line, and quiet or an exit code happens once. Keep one.")
        return draft.watch(condition, deadline)

    @classmethod
    def describe(cls, condition: ProcessCondition) -> str:
        if condition.pid:
            return f"process {condition.pid} ({shown(condition.label)})"
        quiet = f" to be quiet for {span(condition.quiet)}" if condition.quiet else ""
        return f"session {condition.session_id}{' and what it left running' * condition.whole_tree}{quiet}"

    @classmethod
    def is_local(cls, condition: ProcessCondition, secrets: ProbeSecrets | None, shared: Collection[str]) -> bool:
        return True

    async def bind(self, condition: ProcessCondition, watch: Watch, draft: Draft) -> None:
        """Tie it to the session that its prefix names, and settle where its matchers begin."""
        if condition.pid:
            return
        if condition.session_id.strip().isdecimal():
            raise Refusal(
                f"sessionId {shown(condition.session_id)} is a number. To wait for a process by it, give pid."
            )
        session = self.jobs.sessions.find(condition.session_id, draft.caller.scope)
        row = session.row
        watch.condition = replace(condition, session_id=row.id, own=row.owner == draft.caller.owner)
        watch.earlier = earlier_marks(self.jobs, draft.caller.owner, row.id)
        if condition.since == "now" or condition.quiet:
            await session.refresh()
        if condition.since != "start":
            watch.starts = dict(watch.earlier) if condition.since == "last" else {row.id: Mark(session.record["size"])}
            watch.scanned = watch.starts.get(row.id, Mark()).offset
        if condition.quiet:
            watch.still = str(session.record["size"]), draft.now
        killed_at = row.started_at + row.timeout if row.timeout and not row.ending else watch.deadline
        if killed_at < watch.deadline and (draft.repeats or watch.deadline < draft.now + limits.PARK_SECONDS):
            draft.remarks.append(
                f"Warning: the command's own timeout kills it in {span(max(killed_at - draft.now, 0))}, "
                "and this park with it. For longer work, start it with a larger timeout, or 0."
            )

    def armed(self, condition: ProcessCondition) -> None:
        """The park takes the place of the session's exit wake."""
        wake = self.jobs.store.wakes.get(wake_ids.session_exit(condition.session_id))
        if condition.own and wake and wake.state != "delivered":
            self.jobs.store.wakes.delete(wake.id)

    def stop(self, job: Job, position: int) -> None:
        self._pids.forget(job.id, position)

    def release(self, condition: ProcessCondition, *, told: bool) -> None:
        session = self.jobs.sessions.get(condition.session_id) if condition.own and not told else None
        if session and session.row.ending:
            self.jobs.sessions.save(session, announce=True)

    def restate(self, condition: ProcessCondition, watch: Watch) -> None:
        """An exit since the last look has had no wake of its own, so the park's must tell of it."""
        if condition.pid or not (session := self.jobs.sessions.get(condition.session_id)):
            return
        row = session.row
        what = f"session {session.id} ({shown(row.title or row.command, 120)}) {report.verdict(session)}"
        if watch.verdict == "failed" and _code(session) == 0 and not watch.hit_line and condition.success_when:
            what += ", and success_when never held"
        skipped = "Some output was dropped from the log before the matchers saw it." if watch.skipped else ""
        unheard = watch.verdict == "timeout" and not row.ending and not row.cols and not watch.matched
        buffered = _BUFFERED if unheard and (_reads_output(condition) or not session.record["size"]) else ""
        parts = [what, watch.hit_line, skipped, report.leftover_advice(session), buffered, report.last_lines(session)]
        watch.last, watch.last_at = "\n".join(filter(None, parts)), self.jobs.clock.now()

    async def check(self, condition: ProcessCondition, check: Check) -> None:
        if condition.pid:
            return self._pids.check(condition, check)
        watch, session = check.watch, self.jobs.sessions.get(condition.session_id)
        if not session:
            watch.verdict, watch.last = "failed", f"session {condition.session_id} was removed"
            return None
        if condition.quiet:
            await session.refresh()
        # Taken first, so that being over means a whole scan.
        over, code, now = _is_over(session, condition, check.repeating), _code(session), self.jobs.clock.now()
        watch.due_at = watch.deadline
        if check.repeating:
            await session.read(lambda output: _count_lines(output, condition, check, now, over=over))
        else:
            waits = condition.whole_tree and not over
            await session.read(lambda output: _match(output, condition, watch, None if waits else code))
        if over and not watch.verdict:
            watch.verdict = "matched" if code == 0 and (check.repeating or not condition.success_when) else "failed"
        if condition.quiet and not watch.verdict:
            _judge_quiet(session, condition.quiet, watch, now)
        self.restate(condition, watch)
        if not watch.verdict and (check.repeating or _reads_output(condition) or session.row.ending):
            self._listen(session, watch.scanned)
        return None

    def _listen(self, session: Session, offset: int) -> None:
        """Poke the parks on a session once it has output past `offset`, or can have no more."""
        could_print = session.can_print

        async def listen() -> None:
            await asyncio.sleep(_SCAN_PAUSE)
            await session.output_after(offset, None, lambda: session.can_print != could_print)
            del self._listening[session.id]
            await persist(lambda: self.jobs.poke_waiting(f"exit:{session.id}"))

        if session.id in self._listening:
            earlier, task = self._listening[session.id]
            if earlier <= offset:
                return
            task.cancel()
        self._listening[session.id] = offset, self.jobs.tasks.spawn(listen())


def _code(session: Session) -> int | None:
    """Its exit code, if it exited by itself."""
    ending = session.row.ending
    return ending.code if ending and ending.status != "killed" and ending.failure != "timeout" else None


def _reads_output(condition: ProcessCondition) -> bool:
    return any(not text.startswith("exit") for text in condition.success_when + condition.fail_when)


def _is_over(session: Session, condition: ProcessCondition, repeating: bool) -> bool:
    """A command that exits well may leave processes behind, and the awaited text may yet come from those."""
    if not session.row.ending or (condition.whole_tree and session.leftovers):
        return False
    wants_output = repeating or condition.quiet or any(not text.startswith("exit") for text in condition.success_when)
    return not (wants_output and _code(session) == 0 and session.leftovers and session.can_print)


def _match(output: Output, condition: ProcessCondition, watch: Watch, code: int | None) -> None:
    """Scan the output that is new, and give the verdict if there is one yet."""
    both, log, target = stored_matchers(condition, "process"), output.log, condition.session_id
    terms, floor = (*both[0].terms, *both[1].terms), watch.starts.get(target, Mark()).offset
    start = max(log.line_start(max(watch.scanned - OVERLAP_BYTES, 0), OVERLAP_BYTES), floor)
    search = TextSearch([term for term in terms if term.text not in watch.hits], output.masker, start, cols=output.cols)
    for offset, raw in log.blocks(start, log.size) if search.unmet else ():
        search.add(raw, offset)
    watch.found |= search.finish() if log.size > floor else {}
    watch.hits += [text for text in watch.found if text not in watch.hits]
    watch.skipped |= bool(search.unmet and log.gap and log.gap["end"] > watch.scanned)
    watch.scanned = log.size
    wants_json = any(term.kind == "json" for term in terms)
    body = clean(log.read(floor, floor + limits.PROBE_BODY_BYTES)) if wants_json else ""
    seen = Observation(body, exit=code, cut=log.size - floor > limits.PROBE_BODY_BYTES)
    found = {text: watch.found.get(text, Hit("")) for text in watch.hits}  # an older release kept no lines
    watch.verdict, watch.hit_line, hits = decide(both, seen, found, output.masker)
    if hits:
        last = max(hits.values(), key=lambda hit: hit.end)
        watch.matched = {target: Mark(last.end, terms=tuple(hits))}
        watch.stale = is_stale(last.start, last.end, hits, watch.earlier.get(target))
    elif watch.verdict and watch.hit_line:
        watch.matched = {target: Mark(log.size)}
    elif not watch.verdict:
        refuse_cut_json(seen)


def _count_lines(output: Output, condition: ProcessCondition, check: Check, now: float, *, over: bool) -> None:
    watch, log, target = check.watch, output.log, condition.session_id
    start, since = watch.starts.get(target, Mark()).offset, watch.still_since(str(log.size), now)
    scan = scan_lines(
        log.blocks(start, log.size),
        start,
        stored_matchers(condition, "process"),
        output.masker,
        check.events,
        cols=output.cols,
        take_unfinished=over or now >= min(since + UNFINISHED_SECONDS, watch.deadline),
    )
    watch.skipped |= bool(log.gap and log.gap["end"] > start)
    watch.starts, watch.scanned = {target: Mark(scan.offset)}, log.size
    if check.events.count:
        watch.matched = {target: Mark(scan.offset, terms=condition.success_when)}
        watch.stale |= is_stale(start, start, condition.success_when, watch.earlier.get(target))
    if scan.failure is not None:
        watch.verdict, watch.hit_line = "failed", f"Matched: {scan.failure}"
        watch.matched, watch.stale = {target: Mark(scan.offset, terms=condition.fail_when)}, False
    elif scan.holds_back:
        watch.due_at = min(since + UNFINISHED_SECONDS, watch.deadline)


def _judge_quiet(session: Session, quiet: float, watch: Watch, now: float) -> None:
    """The holder notes the time of the last output, so nothing has to listen meanwhile."""
    idle = max(time.time() - session.record["activeAt"], 0)
    since = watch.still_since(str(session.record["size"]), max(now - idle, watch.still[1] if watch.still else 0))
    if session.unreachable:  # its silence means nothing
        watch.due_at = min(now + quiet, watch.deadline)
    elif now >= since + quiet:
        watch.verdict, watch.hit_line = "matched", f"It has printed nothing for {span(now - since)}."
    else:
        watch.due_at = min(since + quiet, watch.deadline)
