"""`delay` and `until`."""

from collections.abc import Collection
from typing import Annotated, final

from bide.core.arguments import about
from bide.core.conditions import ProbeSecrets, TimerCondition
from bide.core.jobs import Watch
from bide.core.times import parse_duration, rfc3339
from bide.schedule.conditions.base import Args, Check, ConditionArgs, ConditionKind, Draft, check_length


class DelayArgs(ConditionArgs, kw_only=True):
    duration: Annotated[str, about("delay: such as 90s, 1h30m or 2d.")]


class UntilArgs(ConditionArgs, kw_only=True):
    when: Annotated[str, about("until: RFC 3339, or local 15:04 or 2027-01-02 15:04.")]


class _TimerKind(ConditionKind[Args, TimerCondition]):
    @classmethod
    def describe(cls, condition: TimerCondition) -> str:
        return f"the time {rfc3339(condition.at)}"

    @classmethod
    def is_local(cls, condition: TimerCondition, secrets: ProbeSecrets | None, shared: Collection[str]) -> bool:
        return False

    async def check(self, condition: TimerCondition, check: Check) -> None:
        check.watch.verdict = "elapsed" if condition.at <= check.watch.deadline else "timeout"


@final
class DelayKind(_TimerKind[DelayArgs]):
    @classmethod
    def plan(cls, args: DelayArgs, draft: Draft, deadline: float | None) -> Watch:
        seconds = parse_duration(args.duration, "duration")
        check_length(seconds, args.duration, "duration")
        return draft.watch(TimerCondition(at=draft.now + seconds), deadline, draft.now + seconds)


@final
class UntilKind(_TimerKind[UntilArgs]):
    @classmethod
    def plan(cls, args: UntilArgs, draft: Draft, deadline: float | None) -> Watch:
        at = draft.instant(args.when, args.tz, "when")
        return draft.watch(TimerCondition(at=at), deadline, at)
