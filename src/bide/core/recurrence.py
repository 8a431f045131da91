"""When a recurring job is next due."""

import math
import re
from collections.abc import Iterator
from datetime import datetime, timedelta

from bide.core.errors import Refusal, shown, suggestion
from bide.core.times import local_time

_MAX_TEXT = 1000
_HORIZON_YEARS = 50
_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FORM = 'Give minute (0-59), hour (0-23), day (1-31), month (1-12) and weekday (0-7), like "30 2 * * MON-FRI".'


def check_cron(expr: str) -> None:
    """Refuse an expression that is malformed or names a day that never comes."""
    if next(_runs(expr, datetime(2000, 1, 1)), None) is None:
        raise _never(expr)


def step_warning(expr: str, interval_name: str) -> str:
    """A step starts afresh each hour or day, so one that does not divide it is not the interval that it looks like."""
    minute, hour, day, month, _ = _fields(expr)
    for field, unit, first, size, whole in (
        (minute, "minute", 0, 60, "hour"),
        (hour, "hour", 0, 24, "day"),
        (day, "day", 1, 31, "month"),
        (month, "month", 1, 12, "year"),
    ):
        found = re.fullmatch(r"(?:\*|0|0-59|0-23)/([0-9]{1,6})", field)
        if found and (step := int(found[1])) and size % step:
            values = [str(value) for value in range(first, first + size, step)]
            listed = ", ".join(values) if len(values) < 6 else f"{values[0]}, {values[1]} … {values[-1]}"
            advice = f" For that, use {interval_name} {step}{unit[0]}." if unit != "month" else ""
            return (
                f"Warning: cron {shown(expr)} fires at {unit} {listed} of every {whole}, "
                f"which is not every {step} {unit}s.{advice}"
            )
    return ""


def next_cron(expr: str, zone: str, after: float) -> float:
    """The first run strictly after `after`.

    As in Debian's cron, a job at a fixed time runs once on a day when the clocks change: at the end of a
    skipped hour, and in the first pass of a repeated one. One whose minute or hour starts with * follows
    real time.
    """
    start = local_time(after - 1, zone)  # a second early, since local_time rounds
    fixed = not any(field.startswith("*") for field in _fields(expr)[:2])
    # cronsim sees only wall clocks: given a zone that changes off the hour (Chatham), it can loop for ever.
    repeated = timedelta(seconds=start.replace(fold=1).timestamp() - start.replace(fold=0).timestamp())
    best = math.inf
    try:
        for wall in _runs(expr, start.replace(tzinfo=None) - repeated):
            if wall.year > start.year + _HORIZON_YEARS:
                break
            first, second = _passes(wall.replace(tzinfo=start.tzinfo), fixed)
            best = min([best, *(at for at in (first, second) if at > after)])
            if first > after:
                return best
    except OverflowError:
        raise Refusal(f"cron {shown(expr)} has no run left before the year 10000. Check the date.") from None
    raise _never(expr)


def _passes(run: datetime, fixed: bool) -> tuple[float, float]:
    """When a wall time fires in the first and second pass of the clock: mostly the same, -inf for never."""
    first, second = run.timestamp(), run.replace(fold=1).timestamp()
    if first <= second:
        return first, first if fixed else second
    if not fixed:  # the clocks skip this time
        return -math.inf, -math.inf
    while run.timestamp() > run.replace(fold=1).timestamp():
        run += timedelta(minutes=1)
    return run.timestamp(), run.timestamp()


def next_every(anchor: float, every: float, after: float) -> float:
    """The first of anchor, anchor + every, anchor + 2 * every… that is strictly after `after`."""
    try:
        if every > 0:
            passed = max(0, math.floor((after - anchor) / every))
            for count in range(passed, passed + 3):  # the division may have rounded either way
                if after < (due := anchor + count * every) < math.inf:
                    return due
    except (OverflowError, ValueError):
        pass
    raise Refusal(f'every {shown(every)} gives no next run. Use an interval above zero, like "5m".')


def _fields(expr: str) -> list[str]:
    given = f"cron {shown(expr)}"
    text = " ".join(expr.lower().split())
    if len(text) > _MAX_TEXT:
        raise Refusal(f"{given} is over {_MAX_TEXT} characters long. Use ranges and steps, like 1-5 or */10.")
    if text.startswith("@") and text not in _SHORTHANDS:
        hint = 'For an interval use "every".' if "@every" in text else suggestion(text, list(_SHORTHANDS))
        raise Refusal(f"{given} is not a known shorthand. {hint}")
    fields = _SHORTHANDS.get(text, text).split()
    # A sixth field is seconds to some programs and the year to others.
    if len(fields) != 5:
        raise Refusal(f"{given} needs 5 fields and has {len(fields)}. {_FORM}")
    return fields


def _runs(expr: str, start: datetime) -> Iterator[datetime]:
    from cronsim import CronSim, CronSimError

    given, fields = f"cron {shown(expr)}", _fields(expr)
    try:
        # cronsim calls 30 February a bad day. With any month allowed, only true mistakes remain.
        CronSim(" ".join([*fields[:3], f"{fields[3]},*", fields[4]]), start)
    except CronSimError as error:
        raise Refusal(f"{given} has a {str(error).lower()}. {_FORM}") from None
    except (AssertionError, TypeError):  # cronsim's answer to a step on an nth weekday
        raise Refusal(f"{given} has a bad day-of-week. {_FORM}") from None
    try:
        return CronSim(" ".join(fields), start)
    except CronSimError:
        raise _never(expr) from None


def _never(expr: str) -> Refusal:
    return Refusal(f"cron {shown(expr)} never fires: no date fits it. For a month's last day, use L.")
