"""Moves one condition of a park forward: looks if it is time to, and judges what was seen."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager

from bide.core import limits, matchers
from bide.core.cleaning import clean
from bide.core.clock import Clock
from bide.core.errors import shown
from bide.core.jobs import Command, Event, File, Job, Polled, Process, Timer, Url, Watch
from bide.core.matchers import Matcher, Observation
from bide.core.states import Outcome
from bide.core.tasks import Tasks
from bide.schedule.probes import Prober
from bide.secrets.probes import mask
from bide.sessions import report
from bide.sessions.manager import Sessions
from bide.sessions.output import Output
from bide.sessions.session import Session

_EXCERPT_CHARS = 2000
_OVERLAP_BYTES = 4096  # output is scanned again from this far back, for matches that straddle two scans
_SCAN_PAUSE = 0.1


class Checks:
    def __init__(self, prober: Prober, sessions: Sessions, clock: Clock, poke: Callable[[str], None]) -> None:
        """`poke` ticks the jobs that wait for a topic."""
        self._prober = prober
        self._sessions = sessions
        self._clock = clock
        self._poke = poke
        self._listening: dict[str, tuple[int, asyncio.Task[None]]] = {}  # by session, however many parks follow it
        self.tasks = Tasks()

    def wanted(self, watch: Watch, *, poked: bool) -> bool:
        """Whether a check could move it now. `poked` says that its job was poked since the last one."""
        news = bool(watch.signals) or (poked and isinstance(watch.condition, Process))
        return news or watch.due_at <= self._clock.now()

    async def check(self, job: Job, index: int, watch: Watch, alone: AbstractAsyncContextManager[None]) -> None:
        """Update `watch` in place."""
        expired = self._clock.now() >= watch.deadline
        match condition := watch.condition:
            case Timer():
                watch.verdict = "elapsed" if condition.at <= watch.deadline else "timeout"
            case Event():
                await self._judge_signals(watch, condition)
            case Process():
                await self._look_at_process(watch, condition)
            case Polled():
                expired = await self._poll(job, index, watch, condition, alone)
        if expired and not watch.verdict:
            watch.verdict = "timeout"

    def stop(self, job: Job, indexes: Iterable[int] | None = None) -> None:
        """End the probes in flight: all of them, unless some conditions are named."""
        self._prober.stop(job, range(len(job.park.watches)) if indexes is None else indexes)

    def restate(self, watch: Watch) -> None:
        """Bring what a watch says of its process up to date."""
        if not isinstance(watch.condition, Process) or not (session := self._sessions.get(watch.condition.session_id)):
            return
        label = shown(session.row.title or session.row.command, 120)
        what = f"session {session.id} ({label}) {report.verdict(session)}"
        if watch.verdict == "failed" and _code(session) == 0 and not watch.hit_line and watch.condition.success_when:
            what += ", and success_when never held"
        matched = watch.hit_line and f"Matched: {watch.hit_line}"
        skipped = "Some output was dropped from the log before the matchers saw it." if watch.skipped else ""
        parts = [what, matched, skipped, report.leftover_advice(session), report.last_lines(session)]
        watch.last, watch.last_at = "\n".join(filter(None, parts)), self._clock.now()

    async def _poll(
        self, job: Job, index: int, watch: Watch, condition: Polled, alone: AbstractAsyncContextManager[None]
    ) -> bool:
        """Returns whether that was the last probe."""
        if self._clock.now() < watch.not_before:
            return True  # the deadline has come before the time that the server asked for
        watch.not_before = 0
        seen = await self._prober.probe(job, index, watch, alone)
        now = self._clock.now()
        watch.probes += 1
        watch.last_at = now
        if not seen.unchanged:
            body = _excerpt(mask(seen.observation.body, seen.secrets)) if seen.observation else ""
            watch.last = mask("\n".join(filter(None, [seen.line, body, seen.remark])), seen.secrets)
        if seen.observation and isinstance(condition, Url | Command | File):
            watch.verdict = await _judge(condition, seen.observation)
        elif seen.observation:
            watch.verdict = "matched"
        if not seen.hung:
            watch.longest = max(watch.longest, min(now - seen.started_at, condition.probe_timeout))
        interval = min(condition.interval, 2.0 ** min(watch.probes - 1, 20) if condition.eager else 1e9)
        watch.due_at = min(max(seen.started_at + interval, now + 1, watch.not_before), watch.deadline)
        # A probe that began before the deadline may have missed a change, unless it was still hanging then.
        hung_through = seen.hung and now >= watch.deadline and now - seen.started_at < condition.probe_timeout + 15
        return seen.started_at >= watch.deadline or hung_through

    async def _judge_signals(self, watch: Watch, condition: Event) -> None:
        while watch.signals and not watch.verdict:
            text = watch.signals.pop(0)
            watch.last = f"signal {condition.name}\n{_excerpt(text)}".strip()
            watch.last_at = self._clock.now()
            watch.verdict = await _judge(condition, Observation(text, exit=0))

    async def _look_at_process(self, watch: Watch, condition: Process) -> None:
        session = self._sessions.get(condition.session_id)
        if not session:
            watch.verdict, watch.last = "failed", f"session {condition.session_id} was removed"
            return
        ending, code = session.row.ending, _code(session)  # taken first, so that an ending means a whole scan
        watch.verdict = await session.read(lambda output: _judge_process(output, watch, condition, code))
        if ending and not watch.verdict:
            watch.verdict = "matched" if code == 0 and not condition.success_when else "failed"
        self.restate(watch)
        reads_output = any(not text.startswith("exit") for text in condition.success_when + condition.fail_when)
        if reads_output and not watch.verdict:
            self._listen(session, watch.scanned)

    def _listen(self, session: Session, offset: int) -> None:
        """Poke the parks on a session once it has output past `offset`."""

        async def listen() -> None:
            await asyncio.sleep(_SCAN_PAUSE)
            await session.output_after(offset, None)
            del self._listening[session.id]
            self._poke(f"exit:{session.id}")

        if session.id in self._listening:
            earlier, task = self._listening[session.id]
            if earlier <= offset:
                return
            task.cancel()
        self._listening[session.id] = offset, self.tasks.spawn(listen())


def _code(session: Session) -> int | None:
    """Its exit code, if it exited by itself."""
    ending = session.row.ending
    return ending.code if ending and ending.status != "killed" and ending.failure != "timeout" else None


def _matchers(condition: Url | Command | File | Event | Process) -> tuple[Matcher, Matcher]:
    subject: matchers.Subject = "url" if isinstance(condition, Url) else "cmd"
    success = matchers.parse(list(condition.success_when), subject, "success_when")
    return success, matchers.parse(list(condition.fail_when), subject, "fail_when")


async def _judge(condition: Url | Command | File | Event, seen: Observation) -> Outcome | None:
    def judge() -> Outcome | None:
        success, failure = _matchers(condition)
        if failure.terms and failure.holds(seen):
            return "failed"
        return "matched" if success.holds(seen) else None

    slow = any(text.startswith(("body matches", "json")) for text in condition.success_when + condition.fail_when)
    return await asyncio.to_thread(judge) if slow else judge()


def _judge_process(output: Output, watch: Watch, condition: Process, code: int | None) -> Outcome | None:
    """Scan the output that is new, and return the verdict if there is one yet."""
    success, failure = _matchers(condition)
    log = output.log
    terms = {term.text: term for term in (*success.terms, *failure.terms) if term.text not in watch.hits}
    unmet = [term for term in terms.values() if term.kind in ("contains", "matches")]
    start = log.line_start(max(watch.scanned - _OVERLAP_BYTES, 0), _OVERLAP_BYTES)
    carry = b""
    for _, raw in log.blocks(start, log.size) if unmet else ():
        text = clean(carry + raw, final=False, cols=output.cols)
        for term in [term for term in unmet if term.holds(Observation(text))]:
            unmet.remove(term)
            watch.hits.append(term.text)
            line = next((one for one in text.split("\n") if term.holds(Observation(one))), "")
            watch.hit_line = output.masker.screen(output.masker.text(line[:2000]))[:300]  # it may end mid-value
        carry = raw[-_OVERLAP_BYTES:]
        carry = carry[carry.find(b"\n") + 1 :]
    watch.skipped |= bool(unmet and log.gap and log.gap["end"] > watch.scanned)
    watch.scanned = log.size
    wants_json = any(term.kind == "json" for term in terms.values())
    whole = Observation(clean(log.read(0, limits.PROBE_BODY_BYTES)) if wants_json else "", exit=code)

    def holds(matcher: Matcher) -> bool:
        met = (t.text in watch.hits or (t.kind in ("exit", "json") and t.holds(whole)) for t in matcher.terms)
        return bool(matcher.terms) and all(met)

    return "failed" if holds(failure) else "matched" if holds(success) else None


def _excerpt(body: str) -> str:
    half = _EXCERPT_CHARS // 2
    if len(body) > _EXCERPT_CHARS:
        body = f"{body[:half]}\n[… {len(body) - 2 * half:,} characters left out …]\n{body[-half:]}"
    return clean(body.encode(errors="replace")).strip()
