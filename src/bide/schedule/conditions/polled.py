"""What the conditions that are probed at an interval share: their pace, and how a probe is judged."""

import asyncio
from abc import abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, TypedDict, TypeVar

from bide.core import limits
from bide.core.arguments import about
from bide.core.caller import Place
from bide.core.conditions import Condition, PolledCondition, ProbeSecrets
from bide.core.errors import Refusal, shown
from bide.core.jobs import Hit, Secrets, Watch
from bide.core.matchers import Observation
from bide.core.times import parse_duration
from bide.schedule.conditions import changes
from bide.schedule.conditions.base import Check, ConditionKind, Cooldown, Draft, Repeat
from bide.schedule.conditions.matching import MatcherArgs, Verdict, excerpt, judge, stored_matchers
from bide.secrets.masking import Masker

_DEFAULT_INTERVAL, _DEFAULT_POLL_SECONDS = 30.0, 3600.0
_OVERRUN_SECONDS = 10.0
_LATE_SECONDS, _GRACE_SECONDS, _GRACE_INTERVAL = 3.0, 60.0, 2.0
_BRISK_PROBES = 120
_HOPELESS_PROBES = 3


class PolledArgs(MatcherArgs, kw_only=True):
    interval: Annotated[str | None, about("Between probes. Default 30s, at least 5s.")] = None
    probe_now: Annotated[bool | None, about("Probe at once, not after one interval.")] = None
    probe_timeout: Annotated[str | None, about()] = None
    brisk: Annotated[bool, about()] = False
    fail_fast: Annotated[bool | None, about()] = None


class ContentArgs(PolledArgs, kw_only=True):
    """For the probes that have a body."""

    repeat: Repeat = False
    cooldown: Cooldown = None
    changed: Annotated[
        str | None, about('for_url, for_cmd, for_file: wait for a change. "true", or a JMESPath of what to compare.')
    ] = None


class Pace(TypedDict):
    interval: float
    probe_timeout: float
    eager: bool
    brisk: bool
    fail_fast: bool
    changed: str


@dataclass(frozen=True)
class ProbeResult:
    """What a probe saw. With no observation there is nothing for the matchers to judge."""

    line: str
    started_at: float
    observation: Observation | None = None
    hung: bool = False
    unanswered: bool = False  # as when the network is down
    unchanged: bool = False
    remark: str = ""
    secrets: Collection[str] = ()  # to be masked in whatever is kept of it
    found: Mapping[str, Hit] | None = None  # the text matchers that hold, if the body is not all that they saw
    rest_digest: str = ""  # of what `changed` must compare besides the body
    verdict: Verdict | None = None  # from a kind that judges by itself
    hopeless: str = ""  # why trying again cannot help
    again_at: float | None = None  # sooner than the interval


Args = TypeVar("Args", bound=PolledArgs)
Stored = TypeVar("Stored", bound=Condition)


class PolledKind(ConditionKind[Args, Stored]):
    default_timeout: ClassVar[float] = 30.0
    cheap: ClassVar[bool] = False  # so it is probed at once, and more often at first
    probes_at_once: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def plan_probe(cls, args: Args, draft: Draft, pace: Pace) -> Stored: ...

    @abstractmethod
    async def probe(self, condition: Stored, check: Check) -> ProbeResult: ...

    @classmethod
    def plan(cls, args: Args, draft: Draft, deadline: float | None) -> Watch:
        changed = ""
        if isinstance(args, ContentArgs):
            draft.repeat(args.repeat, args.cooldown)
            changed = changes.plan_changed(args.changed)
        if deadline is None:
            deadline = draft.now + (limits.PARK_SECONDS if draft.repeats else _DEFAULT_POLL_SECONDS)
        fitted = max(min(_DEFAULT_INTERVAL, round((deadline - draft.now) / 6)), limits.MIN_INTERVAL_SECONDS)
        interval = parse_duration(args.interval, "interval") if args.interval else fitted
        if interval < limits.MIN_INTERVAL_SECONDS:
            raise Refusal(
                f"interval {shown(args.interval)} is below the 5s minimum. "
                "To follow a local command with no delay, use for_process."
            )
        timeout = parse_duration(args.probe_timeout, "probe_timeout") if args.probe_timeout else cls.default_timeout
        if not timeout:
            raise Refusal(f"probe_timeout {shown(args.probe_timeout)} leaves no time. Give one such as 30s.")
        pace = Pace(
            interval=interval,
            probe_timeout=timeout,
            eager=cls.cheap and not args.interval,
            brisk=args.brisk,
            # A model learns of nothing but by a wake.
            fail_fast=draft.caller.actor in ("agent", "mcp") if args.fail_fast is None else args.fail_fast,
            changed=changed,
        )
        at_once = changed or (cls.cheap or cls.probes_at_once if args.probe_now is None else args.probe_now)
        due = draft.now if at_once else min(draft.now + interval, deadline)
        return Watch(condition=cls.plan_probe(args, draft, pace), deadline=deadline, due_at=due)

    async def check(self, condition: Stored, check: Check) -> None:
        watch, polled = check.watch, check.watch.condition
        assert isinstance(polled, PolledCondition)
        if self.jobs.clock.now() < watch.not_before:
            watch.verdict = "timeout"  # the deadline has come before the time that the server asked for
            return
        watch.not_before = 0
        began = self.jobs.clock.now()
        overdue = began > max(watch.deadline, watch.last_at or 0) + _LATE_SECONDS
        seen = await self.probe(condition, check)
        now = self.jobs.clock.now()
        watch.probes += 1
        watch.last_at = now
        if not seen.unchanged:
            await self._take_in(polled, seen, check)
        if not watch.verdict:
            _count_hopeless(polled, seen, watch)
        if not seen.hung:
            watch.longest = max(watch.longest, min(now - seen.started_at, polled.probe_timeout))
        interval = min(polled.interval, 2.0 ** min(watch.probes - 1, 20) if polled.eager else 1e9)
        if polled.brisk and watch.probes < _BRISK_PROBES:
            interval = 1.0
        watch.due_at = min(max(seen.started_at + interval, now + 1, watch.not_before), watch.deadline)
        if seen.again_at is not None:
            watch.due_at = min(watch.due_at, seen.again_at)
        # A probe that began before the deadline may have missed a change, unless it was still hanging then.
        slept = now - seen.started_at >= polled.probe_timeout + 15
        hung_through = seen.hung and now >= watch.deadline and not slept
        # The machine was off or asleep at the deadline, and its network may not be back yet.
        if not watch.grace_until and (overdue or (slept and now > watch.deadline)):
            watch.grace_until = (now if slept else began) + _GRACE_SECONDS
        if seen.unanswered and now < watch.grace_until:
            watch.due_at = now + _GRACE_INTERVAL
        elif not watch.verdict and (seen.started_at >= watch.deadline or hung_through):
            watch.verdict = "timeout"

    async def _take_in(self, condition: PolledCondition, seen: ProbeResult, check: Check) -> None:
        watch, masker = check.watch, Masker(seen.secrets)
        body = excerpt(masker.text(seen.observation.body)) if seen.observation else ""
        verdict = seen.verdict or Verdict()
        if seen.observation and not seen.verdict:
            verdict = await judge(condition, seen.observation, masker, seen.found)
        line, event = seen.line, ""
        if condition.changed and verdict.outcome != "failed":
            change = await asyncio.to_thread(_change, condition, seen, watch, masker)
            verdict = Verdict("matched", change.lead) if change and verdict.outcome else Verdict()
            if change and verdict.outcome:
                body, event = change.text, change.text or change.lead
            elif not watch.digest:
                line += " (no baseline to compare with yet)"
        elif verdict.outcome == "matched" and not watch.holding:
            event = verdict.lead.removeprefix("Matched: ") or masker.text("\n".join(filter(None, [line, body])))
        if not seen.hung:
            watch.holding = verdict.outcome == "matched" and check.repeating
        watch.last = masker.text("\n".join(filter(None, [line, body, seen.remark])))
        if verdict.outcome == "matched" and check.repeating:
            check.events.add([event] if event else [])
        else:
            watch.verdict, watch.hit_line = verdict.outcome, verdict.lead

    def needs_baseline(self, condition: Stored) -> bool:
        return isinstance(condition, PolledCondition) and bool(condition.changed)

    def time_allowed(self, watch: Watch) -> float:
        """A probe may run past the deadline, but one that hangs must not make the wake much later."""
        condition = watch.condition
        assert isinstance(condition, PolledCondition)
        left = watch.deadline - self.jobs.clock.now()
        if left < -condition.interval or (left <= 0 and not watch.probes):
            return condition.probe_timeout  # this one probe decides: it is the only one, or the machine was off
        return min(condition.probe_timeout, max(left, 0) + max(_OVERRUN_SECONDS, 2 * watch.longest))

    def patience(self, watch: Watch) -> float:
        """How long a probe may wait in a queue for a server that answers nobody."""
        return max(watch.deadline - self.jobs.clock.now(), 0) + _OVERRUN_SECONDS

    def unseal(self, check: Check) -> tuple[Place, ProbeSecrets]:
        """Where the park was made, and what was sealed for this condition."""
        sealed = self.jobs.secrets(check.job) if check.job.sealed else Secrets(Place("", {}, 0))
        return sealed.place, sealed.requests.get(check.position, ProbeSecrets())


def _change(condition: PolledCondition, seen: ProbeResult, watch: Watch, masker: Masker) -> changes.Change | None:
    """A probe that failed is no change. It failed unless its status or exit code is one that success_when accepts."""
    if not (observation := seen.observation) or seen.hung:
        return None
    success = stored_matchers(condition, "cmd" if observation.status is None else "url")[0]
    codes = replace(success, terms=tuple(term for term in success.terms if term.kind in ("status", "exit")))
    value = changes.value_of(condition.changed, observation) if codes.holds(observation) else None
    rest = seen.rest_digest if condition.changed == changes.WHOLE else ""
    return None if value is None else changes.compare(watch, value, rest, masker)


def _count_hopeless(condition: PolledCondition, seen: ProbeResult, watch: Watch) -> None:
    hopeless = seen.hopeless
    if observation := seen.observation:
        both = stored_matchers(condition, "cmd" if observation.status is None else "url")
        codes = [term for matcher in both for term in matcher.terms if term.kind in ("status", "exit")]
        hopeless = "" if any(term.holds(observation) for term in codes) else hopeless
    watch.hopeless = watch.hopeless + 1 if hopeless else 0
    watch.problem = Masker(seen.secrets).text(hopeless) if watch.hopeless >= _HOPELESS_PROBES else ""
    if watch.problem and condition.fail_fast:
        watch.verdict, watch.hit_line = "error", f"{watch.hopeless} probes in a row could not work: {watch.problem}"
