"""`for_process`: a session's exit, or its output."""

import asyncio
from collections.abc import Collection
from typing import Annotated, final

from msgspec.structs import replace

from bide.core import limits, wake_ids
from bide.core.arguments import about
from bide.core.cleaning import clean
from bide.core.conditions import (
    ProbeSecrets,
    ProcessCondition,
)
from bide.core.errors import shown
from bide.core.jobs import Watch
from bide.core.matchers import Matcher, Observation
from bide.core.states import Outcome
from bide.core.times import span
from bide.schedule.conditions.base import Check, ConditionKind, Draft
from bide.schedule.conditions.matching import MatcherArgs, plan_matchers, stored_matchers
from bide.schedule.jobs import Jobs
from bide.sessions import report
from bide.sessions.output import Output
from bide.sessions.session import Session

_OVERLAP_BYTES = 4096  # output is scanned again from this far back, for matches that straddle two scans
_SCAN_PAUSE = 0.1


class ForProcessArgs(MatcherArgs, kw_only=True, rename={"session_id": "sessionId"}):
    session_id: Annotated[str, about("for_process: ends at its exit, or when its output matches.")]


@final
class ProcessKind(ConditionKind[ForProcessArgs, ProcessCondition]):
    checked_when_poked = True

    def __init__(self, jobs: Jobs) -> None:
        super().__init__(jobs)
        self._listening: dict[str, tuple[int, asyncio.Task[None]]] = {}  # by session, however many parks follow it

    @classmethod
    def plan(cls, args: ForProcessArgs, draft: Draft, deadline: float | None) -> Watch:
        condition = ProcessCondition(session_id=args.session_id, own=False, **plan_matchers(args, draft, "process"))
        return draft.watch(condition, deadline)

    @classmethod
    def describe(cls, condition: ProcessCondition) -> str:
        return f"session {condition.session_id}"

    @classmethod
    def is_local(cls, condition: ProcessCondition, secrets: ProbeSecrets | None, shared: Collection[str]) -> bool:
        return True

    def bind(self, condition: ProcessCondition, watch: Watch, draft: Draft) -> None:
        """Tie it to the session that its prefix names."""
        row = self.jobs.sessions.find(condition.session_id, draft.caller.scope).row
        watch.condition = replace(condition, session_id=row.id, own=row.owner == draft.caller.owner)
        if not row.ending and row.timeout and (killed_at := row.started_at + row.timeout) < watch.deadline:
            draft.remarks.append(
                f"Warning: the command's own timeout kills it in {span(max(killed_at - draft.now, 0))}, "
                "before this deadline. For longer work, start it with a larger timeout, or 0."
            )

    def armed(self, condition: ProcessCondition) -> None:
        """The park takes the place of the session's exit wake."""
        wake = self.jobs.store.wakes.get(wake_ids.session_exit(condition.session_id))
        if condition.own and wake and wake.state != "delivered":
            self.jobs.store.wakes.delete(wake.id)

    def release(self, condition: ProcessCondition, *, told: bool) -> None:
        session = self.jobs.sessions.get(condition.session_id)
        if condition.own and not told and session and session.row.ending:
            self.jobs.sessions.save(session, announce=True)

    def restate(self, condition: ProcessCondition, watch: Watch) -> None:
        """An exit since the last look has had no wake of its own, so the park's must tell of it."""
        if not (session := self.jobs.sessions.get(condition.session_id)):
            return
        label = shown(session.row.title or session.row.command, 120)
        what = f"session {session.id} ({label}) {report.verdict(session)}"
        if watch.verdict == "failed" and _code(session) == 0 and not watch.hit_line and condition.success_when:
            what += ", and success_when never held"
        matched = watch.hit_line and f"Matched: {watch.hit_line}"
        skipped = "Some output was dropped from the log before the matchers saw it." if watch.skipped else ""
        parts = [what, matched, skipped, report.leftover_advice(session), report.last_lines(session)]
        watch.last, watch.last_at = "\n".join(filter(None, parts)), self.jobs.clock.now()

    async def check(self, condition: ProcessCondition, check: Check) -> None:
        watch, session = check.watch, self.jobs.sessions.get(condition.session_id)
        if not session:
            watch.verdict, watch.last = "failed", f"session {condition.session_id} was removed"
            return
        ending, code = session.row.ending, _code(session)  # taken first, so that an ending means a whole scan
        watch.verdict = await session.read(lambda output: _judge_process(output, watch, condition, code))
        if ending and not watch.verdict:
            watch.verdict = "matched" if code == 0 and not condition.success_when else "failed"
        self.restate(condition, watch)
        reads_output = any(not text.startswith("exit") for text in condition.success_when + condition.fail_when)
        if reads_output and not watch.verdict:
            self._listen(session, watch.scanned)

    def _listen(self, session: Session, offset: int) -> None:
        """Poke the parks on a session once it has output past `offset`."""

        async def listen() -> None:
            await asyncio.sleep(_SCAN_PAUSE)
            await session.output_after(offset, None)
            del self._listening[session.id]
            self.jobs.poke_waiting(f"exit:{session.id}")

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


def _judge_process(output: Output, watch: Watch, condition: ProcessCondition, code: int | None) -> Outcome | None:
    """Scan the output that is new, and return the verdict if there is one yet."""
    success, failure = stored_matchers(condition, "process")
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
