"""Moves one condition of a park forward: looks if it is time to, and judges what was seen."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from bide.core import limits, matchers
from bide.core.cleaning import clean
from bide.core.clock import Clock
from bide.core.jobs import Command, Event, File, Job, Polled, Process, Timer, Url, Watch
from bide.core.matchers import Matcher, Observation
from bide.core.states import Outcome
from bide.core.tasks import Tasks
from bide.schedule.probes import Prober
from bide.sessions import report
from bide.sessions.manager import Sessions
from bide.sessions.output import Output
from bide.sessions.session import Session

_EXCERPT_CHARS = 2000
_OVERLAP_BYTES = 4096  # output is scanned again from this far back, for matches that straddle two scans
_SCAN_PAUSE = 0.1


class Checks:
    def __init__(self, prober: Prober, sessions: Sessions, clock: Clock, poke: Callable[[str], None]) -> None:
        self._prober = prober
        self._sessions = sessions
        self._clock = clock
        self._poke = poke
        self._listening: dict[tuple[str, int], asyncio.Task[None]] = {}
        self.tasks = Tasks()

    def wanted(self, watch: Watch) -> bool:
        """Whether a check could move it now."""
        stirred = bool(watch.signals) or isinstance(watch.condition, Process)
        return not watch.verdict and (stirred or watch.due_at <= self._clock.now())

    async def check(self, job: Job, index: int, watch: Watch, alone: AbstractAsyncContextManager[None]) -> None:
        """Update `watch` in place."""
        expired = self._clock.now() >= watch.deadline
        match condition := watch.condition:
            case Timer():
                watch.verdict = "elapsed" if condition.at <= watch.deadline else "timeout"
            case Event():
                await self._judge_signals(watch, condition)
            case Process():
                await self._look_at_process(job, index, watch, condition)
            case Polled():
                expired = await self._poll(job, index, watch, condition, alone)
        if expired and not watch.verdict:
            watch.verdict = "timeout"

    def stop(self, job: Job) -> None:
        self._prober.stop(job)
        for index in range(len(job.park.watches)):
            if task := self._listening.pop((job.id, index), None):
                task.cancel()

    async def _poll(
        self, job: Job, index: int, watch: Watch, condition: Polled, alone: AbstractAsyncContextManager[None]
    ) -> bool:
        """Returns whether that was the last probe."""
        if self._clock.now() < watch.not_before:
            return True  # the deadline has come before the time that the server asked for
        seen = await self._prober.probe(job, index, watch, alone)
        now = self._clock.now()
        watch.probes += 1
        watch.last_at = now
        if not seen.unchanged:
            body = _excerpt(seen.observation.body) if seen.observation else ""
            watch.last = "\n".join(filter(None, [seen.line, body, seen.remark]))
        if seen.observation and isinstance(condition, Url | Command | File):
            watch.verdict = await asyncio.to_thread(_judge, condition, seen.observation)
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
            watch.verdict = await asyncio.to_thread(_judge, condition, Observation(text, exit=0))

    async def _look_at_process(self, job: Job, index: int, watch: Watch, condition: Process) -> None:
        session = self._sessions.get(condition.session_id)
        if not session:
            watch.verdict, watch.last = "failed", f"session {condition.session_id} was removed"
            return
        ending = session.row.ending  # taken first, so that an ending means that the scan saw everything
        what = f"session {session.id} {report.verdict(session)}"
        code = ending.code if ending and ending.status != "killed" and ending.failure != "timeout" else None
        watch.verdict, line = await session.read(lambda output: _judge_process(output, watch, condition, code))
        if ending and not watch.verdict:
            watch.verdict = "matched" if code == 0 and not condition.success_when else "failed"
            what += ", and success_when never held" if code == 0 and condition.success_when else ""
        parts = [what, line and f"Matched: {line}", report.leftover_advice(session), report.last_lines(session)]
        watch.last, watch.last_at = "\n".join(filter(None, parts)), self._clock.now()
        reads_output = any(not text.startswith("exit") for text in condition.success_when + condition.fail_when)
        if reads_output and not watch.verdict and (job.id, index) not in self._listening:
            listen = self._listen(job.id, index, session, watch.scanned)
            self._listening[job.id, index] = self.tasks.spawn(listen)

    async def _listen(self, job_id: str, index: int, session: Session, offset: int) -> None:
        await asyncio.sleep(_SCAN_PAUSE)
        await session.output_after(offset, None)
        del self._listening[job_id, index]
        self._poke(job_id)


def _matchers(condition: Url | Command | File | Event | Process) -> tuple[Matcher, Matcher]:
    subject: matchers.Subject = "url" if isinstance(condition, Url) else "cmd"
    success = matchers.parse(list(condition.success_when), subject, "success_when")
    return success, matchers.parse(list(condition.fail_when), subject, "fail_when")


def _judge(condition: Url | Command | File | Event, seen: Observation) -> Outcome | None:
    success, failure = _matchers(condition)
    if failure.terms and failure.holds(seen):
        return "failed"
    return "matched" if success.holds(seen) else None


def _judge_process(output: Output, watch: Watch, condition: Process, code: int | None) -> tuple[Outcome | None, str]:
    """Scan the output that is new. Returns the verdict, if there is one yet, and the line that gave it."""
    success, failure = _matchers(condition)
    log, line = output.log, ""
    terms = {term.text: term for term in (*success.terms, *failure.terms) if term.text not in watch.hits}
    unmet = [term for term in terms.values() if term.kind in ("contains", "matches")]
    start = log.line_start(max(watch.scanned - _OVERLAP_BYTES, 0), _OVERLAP_BYTES)
    carry = b""
    for _, raw in log.blocks(start, log.size) if unmet else ():
        text = clean(carry + raw, final=False, cols=output.cols)
        for term in [term for term in unmet if term.holds(Observation(text))]:
            unmet.remove(term)
            watch.hits.append(term.text)
            line = next((one for one in text.split("\n") if term.holds(Observation(one))), "")[:300]
        carry = raw[-_OVERLAP_BYTES:]
        carry = carry[carry.find(b"\n") + 1 :]
    watch.scanned = log.size
    wants_json = any(term.kind == "json" for term in terms.values())
    whole = Observation(clean(log.read(0, limits.PROBE_BODY_BYTES)) if wants_json else "", exit=code)

    def holds(matcher: Matcher) -> bool:
        met = (t.text in watch.hits or (t.kind in ("exit", "json") and t.holds(whole)) for t in matcher.terms)
        return bool(matcher.terms) and all(met)

    return "failed" if holds(failure) else "matched" if holds(success) else None, line


def _excerpt(body: str) -> str:
    half = _EXCERPT_CHARS // 2
    if len(body) > _EXCERPT_CHARS:
        body = f"{body[:half]}\n[… {len(body) - 2 * half:,} characters left out …]\n{body[-half:]}"
    return clean(body.encode(errors="replace")).strip()
