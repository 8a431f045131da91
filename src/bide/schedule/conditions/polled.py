"""What the conditions that are probed at an interval share: their pace, and how a probe is judged."""

from abc import abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, ClassVar, TypedDict, TypeVar

from bide.core import limits
from bide.core.arguments import about
from bide.core.caller import Place
from bide.core.conditions import Condition, PolledCondition, ProbeSecrets
from bide.core.errors import Refusal, shown
from bide.core.jobs import Secrets, Watch
from bide.core.matchers import Observation
from bide.core.times import parse_duration
from bide.schedule.conditions.base import Check, ConditionKind, Draft
from bide.schedule.conditions.matching import MatcherArgs, excerpt, judge
from bide.secrets.masking import Masker

_DEFAULT_INTERVAL, _DEFAULT_POLL_SECONDS = 30.0, 3600.0
_OVERRUN_SECONDS = 10.0
_BRISK_PROBES = 120


class PolledArgs(MatcherArgs, kw_only=True):
    interval: Annotated[str | None, about("Between probes. Default 30s, at least 5s.")] = None
    probe_now: Annotated[bool | None, about("Probe at once, not after one interval.")] = None
    probe_timeout: Annotated[str | None, about()] = None
    brisk: Annotated[bool, about()] = False


class Pace(TypedDict):
    interval: float
    probe_timeout: float
    eager: bool
    brisk: bool


@dataclass(frozen=True)
class ProbeResult:
    """What a probe saw. With no observation there is nothing for the matchers to judge."""

    line: str
    started_at: float
    observation: Observation | None = None
    hung: bool = False
    unchanged: bool = False
    remark: str = ""
    secrets: Collection[str] = ()  # to be masked in whatever is kept of it


Args = TypeVar("Args", bound=PolledArgs)
Stored = TypeVar("Stored", bound=Condition)


class PolledKind(ConditionKind[Args, Stored]):
    default_timeout: ClassVar[float] = 30.0
    cheap: ClassVar[bool] = False  # so it is probed at once, and more often at first

    @classmethod
    @abstractmethod
    def plan_probe(cls, args: Args, draft: Draft, pace: Pace) -> Stored: ...

    @abstractmethod
    async def probe(self, condition: Stored, check: Check) -> ProbeResult: ...

    @classmethod
    def plan(cls, args: Args, draft: Draft, deadline: float | None) -> Watch:
        deadline = draft.now + _DEFAULT_POLL_SECONDS if deadline is None else deadline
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
        pace = Pace(interval=interval, probe_timeout=timeout, eager=cls.cheap and not args.interval, brisk=args.brisk)
        at_once = cls.cheap if args.probe_now is None else args.probe_now
        due = draft.now if at_once else min(draft.now + interval, deadline)
        return Watch(condition=cls.plan_probe(args, draft, pace), deadline=deadline, due_at=due)

    async def check(self, condition: Stored, check: Check) -> None:
        watch, polled = check.watch, check.watch.condition
        assert isinstance(polled, PolledCondition)
        if self.jobs.clock.now() < watch.not_before:
            watch.verdict = "timeout"  # the deadline has come before the time that the server asked for
            return
        watch.not_before = 0
        seen = await self.probe(condition, check)
        now = self.jobs.clock.now()
        watch.probes += 1
        watch.last_at = now
        if not seen.unchanged:
            mask = Masker(seen.secrets).text
            body = excerpt(mask(seen.observation.body)) if seen.observation else ""
            watch.last = mask("\n".join(filter(None, [seen.line, body, seen.remark])))
        if seen.observation:
            watch.verdict = await judge(polled, seen.observation)
        if not seen.hung:
            watch.longest = max(watch.longest, min(now - seen.started_at, polled.probe_timeout))
        interval = min(polled.interval, 2.0 ** min(watch.probes - 1, 20) if polled.eager else 1e9)
        if polled.brisk and watch.probes < _BRISK_PROBES:
            interval = 1.0
        watch.due_at = min(max(seen.started_at + interval, now + 1, watch.not_before), watch.deadline)
        # A probe that began before the deadline may have missed a change, unless it was still hanging then.
        hung_through = seen.hung and now >= watch.deadline and now - seen.started_at < polled.probe_timeout + 15
        if not watch.verdict and (seen.started_at >= watch.deadline or hung_through):
            watch.verdict = "timeout"

    def time_allowed(self, watch: Watch) -> float:
        """A probe may run past the deadline, but one that hangs must not make the wake much later."""
        condition = watch.condition
        assert isinstance(condition, PolledCondition)
        left = watch.deadline - self.jobs.clock.now()
        if left < -condition.interval or (left <= 0 and not watch.probes):
            return condition.probe_timeout  # this one probe decides: it is the only one, or the machine was off
        return min(condition.probe_timeout, max(left, 0) + max(_OVERRUN_SECONDS, 2 * watch.longest))

    def unseal(self, check: Check) -> tuple[Place, ProbeSecrets]:
        """Where the park was made, and what was sealed for this condition."""
        sealed = self.jobs.sealer.unseal(check.job.sealed, Secrets) if check.job.sealed else Secrets(Place("", {}, 0))
        return sealed.place, sealed.requests.get(check.position, ProbeSecrets())
