"""`every`: a repeating park on the clock."""

from collections.abc import Collection
from typing import Annotated, final

from bide.core import limits
from bide.core.approvals import Subject
from bide.core.arguments import about
from bide.core.conditions import EveryCondition, ProbeSecrets
from bide.core.errors import Refusal, shown
from bide.core.jobs import Repeats, Watch
from bide.core.recurrence import check_cron, next_cron, next_every, step_warning
from bide.core.times import local_text, parse_duration, span
from bide.schedule.conditions.base import Check, ConditionKind, DeadlineArgs, Draft

_COUNTED_CRON_TURNS = 1000  # each takes a search of the calendar


class EveryArgs(DeadlineArgs, kw_only=True):
    interval: Annotated[str | None, about("", "every", "duration")] = None
    cron: Annotated[str | None, about('every: in place of interval, as "0 9 * * MON-FRI", in local time.')] = None
    repeat: Annotated[bool, about()] = True


@final
class EveryKind(ConditionKind[EveryArgs, EveryCondition]):
    longest = 366 * limits.DAY

    @classmethod
    def plan(cls, args: EveryArgs, draft: Draft, deadline: float | None) -> Watch:
        if bool(args.interval) == bool(args.cron):
            raise Refusal('every needs one of interval, such as "1h", and cron, such as "0 9 * * *".')
        interval = parse_duration(args.interval, "interval") if args.interval else None
        if interval is not None and interval < limits.MIN_INTERVAL_SECONDS:
            raise Refusal(f"interval {shown(args.interval)} is below the 5s minimum. Give a longer one.")
        if args.cron:
            check_cron(args.cron)
            draft.remarks.append(step_warning(args.cron, "interval"))
        condition = EveryCondition(zone=args.tz or draft.zone, start=draft.now, interval=interval, cron=args.cron)
        deadline = draft.now + limits.PARK_SECONDS if deadline is None else deadline
        first = _next_turn(condition, draft.now)
        when = local_text(first, condition.zone)
        if first > deadline:
            raise Refusal(f"its first turn, at {when}, comes after the deadline. Give a deadline, of 366d at most.")
        if draft.caller.actor == "agent":  # another host asks its own user
            # In the call's own words, so that the same call, made again once it is approved, is the same subject.
            text = f"on {cls.describe(condition)}, with the deadline {args.deadline or '14d'}. {args.note}".strip()
            draft.subjects.append(Subject(kind="wakes", text=text, cwd=draft.caller.place.cwd, repeats=True))
        draft.repeats = Repeats(cooldown=0)
        draft.remarks.insert(0, f"The first turn is at {when}.")
        return Watch(condition=condition, deadline=deadline, due_at=first, turn_at=first)

    @classmethod
    def describe(cls, condition: EveryCondition) -> str:
        if condition.interval:
            return f"the clock, every {span(condition.interval)}"
        return f"the clock, cron {shown(condition.cron)} ({condition.zone})"

    @classmethod
    def is_local(cls, condition: EveryCondition, secrets: ProbeSecrets | None, shared: Collection[str]) -> bool:
        return False

    async def check(self, condition: EveryCondition, check: Check) -> None:
        watch = check.watch
        assert watch.turn_at is not None
        until = min(self.jobs.clock.now(), watch.deadline)
        if watch.turn_at <= until:
            count, latest = _turns(condition, watch.turn_at, until)
            check.events.skip(count - 1)
            check.events.add([f"The turn due at {local_text(latest, condition.zone)}."])
            watch.turn_at = _next_turn(condition, until)
        watch.due_at = min(watch.turn_at, watch.deadline)


def _next_turn(condition: EveryCondition, after: float) -> float:
    if condition.interval:
        return next_every(condition.start, condition.interval, after)
    return next_cron(condition.cron or "", condition.zone, after)


def _turns(condition: EveryCondition, first: float, until: float) -> tuple[int, float]:
    """How many fall between the two times, and when the last does."""
    if condition.interval:
        latest = _next_turn(condition, until) - condition.interval
        return round((latest - first) / condition.interval) + 1, latest
    count, latest = 1, first
    while count < _COUNTED_CRON_TURNS and (following := _next_turn(condition, latest)) <= until:
        count, latest = count + 1, following
    return count, latest
