"""Durations, times and zones as people and models write them. Instants are epoch seconds."""

import math
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import cache, lru_cache

from bide.core.errors import Refusal, shown, suggestion

_DAY = 86400
_LONGEST = 36525 * _DAY
_MAX_TEXT = 200
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LOCALTIME = "/etc/localtime"

_UNITS = {
    name: seconds
    for seconds, names in {
        1e-9: "ns",
        1e-6: "us \N{MICRO SIGN}s \N{GREEK SMALL LETTER MU}s",
        1e-3: "ms msec msecs millis millisecond milliseconds",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        _DAY: "d day days",
        7 * _DAY: "w wk wks week weeks",
    }.items()
    for name in names.split()
}

# Patterns stay as text, so that importing compiles none. They see what _tidy returns.
_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_BARE = rf"{_NUMBER}(?:e[+-]?[0-9]+)?"
_PART = rf"({_NUMBER}) ?([^\W\d]+)(?![^\W\d])"  # a unit is a whole word, or backtracking is exponential
_ISO_DURATION = rf"p((?:{_NUMBER}[wd])*)(?:t((?:{_NUMBER}[hms])+))?"
_OFFSET = r"([+-])([0-9]{1,2})(?::?([0-5][0-9]))?"
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_WEEKDAY = r"(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?"
_DATE = rf"today|tomorrow|{_WEEKDAY}|[0-9]{{4}}[-/][0-9]{{1,2}}[-/][0-9]{{1,2}}"
_CLOCK = (
    r"(?P<hour>[0-9]{1,2})(?=:| ?[ap]\.?m)"
    r"(?::(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2})(?P<fraction>[.,][0-9]{1,9})?)?)?"
    r"(?: ?(?P<half>[ap])\.?m\.?)?"
    rf"(?: ?(?P<zone>z|(?:utc|gmt)?{_OFFSET}|utc|gmt|(?<= )[a-z]+/[a-z0-9_/+-]+))?"
)
_PADDED_CLOCK = r"0[0-9][0-5][0-9]"
_DIGITS_CLOCK = r"([01]?[0-9]|2[0-3])([0-5][0-9])?"
_ROUND_SECONDS = ("0", "120", "240", "300")  # nobody means a time of day by these
_DEADLINES = ("deadline", "--timeout")
_MOMENT = rf"(?:(?P<date>{_DATE})(?:$|t(?=.)|,? ))?(?:(?:at )?{_CLOCK})?"

_RULE_NAME = r"(?:[A-Za-z]{3,}|<[A-Za-z0-9+-]{3,}>)"
_RULE_OFFSET = r"[+-]?(?:[01]?[0-9]|2[0-2])(?::[0-5][0-9]){0,2}"  # datetime needs under a day, summer too
_RULE_TIME = r"[+-]?[0-9]{1,3}(?::[0-5][0-9]){0,2}"
_RULE_DAY = rf",(?:M[0-9]{{1,2}}\.[1-5]\.[0-6]|J?[0-9]{{1,3}})(?:/{_RULE_TIME})?"
_RULE = (
    rf"{_RULE_NAME}(?P<offset>{_RULE_OFFSET})"
    rf"(?:(?P<summer>{_RULE_NAME})(?P<summer_offset>{_RULE_OFFSET})?(?P<dates>(?:{_RULE_DAY}){{2}})?)?"
)


def parse_duration(value: str | float, field: str) -> float:
    """Read a length of time, in seconds."""
    text = _tidy(value, field)
    if re.fullmatch(_PADDED_CLOCK, text):
        raise Refusal(f'{field} {shown(value)} looks like a time of day. For a duration, write "{int(text)}s".')
    seconds = _seconds(text, value, field)
    if seconds is None:
        raise Refusal(
            f'{field} {shown(value)} is not a duration. Write it like "90s", "1h30m" or "2 days", '
            "or as a number of seconds."
        )
    return seconds


def parse_when(value: str | float, now: float, zone: str, field: str) -> float:
    """Read an instant: a date, a time of day in `zone`, a Unix timestamp or a duration from `now`.

    A bare number is seconds in a deadline. Elsewhere it is refused if it could be a time of day too.
    """
    text = _tidy(value, field)
    if re.fullmatch(f"(?:at )?{_PADDED_CLOCK}|(?:{_DATE}),? (?:at )?[0-2][0-9][0-5][0-9]", text):
        text = f"{text[:-2]}:{text[-2:]}"
    elif (clock := re.fullmatch(_DIGITS_CLOCK, text)) and text not in _ROUND_SECONDS and field not in _DEADLINES:
        raise Refusal(
            f"{field} {shown(value)} could be a time of day or seconds from now. "
            f'Write "{clock[1]}:{clock[2] or "00"}" or "+{text}s".'
        )
    try:
        at = _instant(text, now, zone, value, field)
        # A year of margin keeps every result printable in every zone.
        if not 1 < (_EPOCH + timedelta(seconds=at)).year < 9999:
            raise OverflowError
    except OverflowError:
        raise Refusal(f"{field} {shown(value)} is too far from the present. Check the year.") from None
    except ValueError as error:
        raise Refusal(
            f'{field} {shown(value)} is not a real time: {error}. Write it like "2027-01-31 15:04".'
        ) from None
    return at


def _tidy(value: str | float, field: str) -> str:
    if isinstance(value, int) and value.bit_length() > 64:  # Python refuses to print the very largest
        raise Refusal(f"{field} is a number too large to be a time. Give it in seconds.")
    text = str(value)
    if len(text) > _MAX_TEXT:
        raise Refusal(f"{field} {shown(value)} is over {_MAX_TEXT} characters long. Give only the time.")
    return " ".join(text.lower().split())


def _seconds(text: str, value: str | float, field: str) -> float | None:
    """The duration that `text` spells, or None if it is some other kind of text."""
    size = re.sub(r"^[+-] ?", "", text)
    size = re.sub(r"^an? ", "1 ", size)
    if iso := re.fullmatch(_ISO_DURATION, size):
        size = iso[1] + (iso[2] or "")
    if re.fullmatch(_BARE, size):
        seconds = float(size)
    elif re.fullmatch(rf"{_PART}(?:,? ?(?:and )?{_PART})*", size):
        parts = re.findall(_PART, size)
        if any(unit not in _UNITS for _, unit in parts):
            return None
        seconds = math.fsum(float(number) * _UNITS[unit] for number, unit in parts)
    else:
        return None
    if seconds and text.startswith("-"):
        raise Refusal(f"{field} {shown(value)} is negative. Give a duration of zero or more.")
    if seconds > _LONGEST:
        raise Refusal(f"{field} {shown(value)} is over 100 years. Check the unit: a bare number is seconds.")
    return seconds


def _instant(text: str, now: float, zone: str, value: str | float, field: str) -> float:
    subject = f"{field} {shown(value)}"
    if text == "now":
        return now
    if re.fullmatch(f"@?{_BARE}", text):
        number = float(text.removeprefix("@"))
        if 1e9 <= number < 1e10:
            return number
        if 1e12 <= number < 1e13:  # JavaScript counts milliseconds
            return number / 1000
    if digits := re.fullmatch(r"(20[0-9]{2})(0[1-9]|1[0-2])([0-3][0-9])", text):
        raise Refusal(f'{subject} could be a date or seconds. Write "{"-".join(digits.groups())}" or "{text}s".')
    if re.match(r"[0-9]{1,2}([/.-])[0-9]{1,2}\1[0-9]{2}", text):
        raise Refusal(
            f"{subject} is ambiguous: countries differ on whether the day or the month comes first. "
            "Write it as YYYY-MM-DD."
        )
    seconds = _seconds(re.sub(r"^(?:in |after |now ?\+ ?)| from now$", "", text), value, field)
    if seconds is not None:
        return now + seconds

    text = re.sub(r"\bnoon\b", "12:00", re.sub(r"^(at )?midnight\b", "00:00", text))
    if later := re.search(rf"\bnext ({_WEEKDAY})\b", text):
        raise Refusal(f'{subject} could be the coming one or the one after. Write "{later[1]}", or the date.')
    text = re.sub(rf"\b(?:on|this) (?={_WEEKDAY}\b)", "", text)
    text = re.sub(rf"^(.+) (today|tomorrow|{_WEEKDAY})$", r"\2 \1", text)
    # local_text and Go both name the zone after the offset, which already settles the instant.
    text = re.sub(r"([+-][0-9]{2}:?[0-9]{2})(?: ?\(\S+\)|\[\S+\]| [a-z]{3,5})$", r"\1", text)
    found = re.fullmatch(_MOMENT, text)
    if not text or not found:
        raise Refusal(
            f'{subject} is not a time. Write it like "15:04", "tomorrow 9am", "friday 17:00", "2027-01-31 15:04", '
            '"2027-01-31T15:04:05Z" or "in 5m".'
        )
    return _on_calendar(found, now, found["zone"] or zone, subject)


def _on_calendar(found: re.Match[str], now: float, zone: str, subject: str) -> float:
    hour, minute, second = (int(found[name] or 0) for name in ("hour", "minute", "second"))
    if found["half"]:
        if not 1 <= hour <= 12:
            raise ValueError("with am or pm the hour must be in 1..12")
        hour = hour % 12 + (12 if found["half"] == "p" else 0)
    leap = minute == 59 and second == 60  # RFC 3339 allows a leap second
    clock = time(hour, minute, second - leap)
    tz = load_zone(zone)
    here = local_time(now, zone)
    day, fold = here.date(), 0
    if found["date"] == "tomorrow" or (not found["date"] and clock <= here.time()):
        day += timedelta(days=1)
    elif not found["date"]:
        fold = here.fold  # in the second pass of a repeated hour, the first is no longer to come
    elif found["date"][:3] in _WEEKDAYS:
        ahead = (_WEEKDAYS.index(found["date"][:3]) - day.weekday()) % 7
        day += timedelta(days=ahead if ahead or clock > here.time() else 7)
    elif found["date"] != "today":
        day = date(*map(int, re.split("[-/]", found["date"])))
    wall = datetime.combine(day, clock, tz).replace(fold=fold)
    real = wall.astimezone(UTC).astimezone(tz)
    # A bare date means the start of that day, even where the clocks skip midnight.
    if found["hour"] and real.replace(tzinfo=None) != wall.replace(tzinfo=None):
        raise Refusal(
            f"{subject} does not exist in {zone}: the clocks go forward past {clock:%H:%M} on {day}, "
            f'as for daylight saving. Use another time, such as "{real:%Y-%m-%d %H:%M}".'
        )
    return wall.timestamp() + leap + float((found["fraction"] or "0").replace(",", "."))


def caller_zone(env: Mapping[str, str]) -> str:
    """Name the caller's zone in a form that can be stored: an IANA name, an offset or a POSIX rule.

    As in the C library, an empty or unusable TZ means UTC.
    """
    with suppress(Refusal, OSError, ValueError, KeyError):
        zone = env.get("TZ", ":")
        zone = _machine_zone() if zone == ":" else zone.removeprefix(":") or "UTC"
        if zone.startswith("/"):
            zone = _zone_of_file(zone)
        if (rule := re.fullmatch(_RULE, zone)) and not rule["summer"]:
            # POSIX counts hours west, so TZ=UTC-3 is what everyone else calls +03:00.
            zone = _offset_text(_EPOCH.astimezone(_rule_zone(zone)))
        load_zone(zone)
        return zone
    return "UTC"


def _machine_zone() -> str:
    """Its name, or its file where it has none."""
    import tzlocal

    tzlocal.reload_localzone()  # the daemon outlives a laptop's journey to another zone
    return tzlocal.get_localzone_name() or _LOCALTIME


def _zone_of_file(path: str) -> str:
    if named := re.search(r"/zoneinfo[^/]*/(?:posix/|right/)?(.+)", os.path.realpath(path)):
        with suppress(Refusal):
            load_zone(named[1])
            return named[1]
    if not os.path.isfile(path):
        return "UTC"
    # A copied zone file has lost its name, but its last line is the rule now in force.
    with open(path, "rb") as file:
        data = file.read(1 << 20)
    return data.rstrip(b"\n").rpartition(b"\n")[2].decode() if data.startswith(b"TZif") else "UTC"


@lru_cache(maxsize=64)
def load_zone(zone: str) -> tzinfo:
    """Load an IANA name in any letter case, an offset ("+02:00", "UTC+2") or a POSIX rule."""
    name = zone.strip()
    if name.lower() in ("utc", "z", "gmt", "etc/utc"):
        return UTC
    with suppress(ValueError, OSError, KeyError):
        if offset := re.fullmatch(f"(?:utc|gmt)? ?{_OFFSET}", name.lower()):
            size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
            return timezone(-size if offset[1] == "-" else size)
        if re.fullmatch(r"[A-Za-z][A-Za-z0-9_+-]{0,30}(?:/[A-Za-z0-9_+-]{1,30}){0,3}", name):
            from zoneinfo import ZoneInfo

            with suppress(ValueError, OSError, KeyError):
                if not name.islower():  # where files ignore letter case, the zone would keep this spelling
                    return ZoneInfo(name)
            if name.lower() in _zone_names():
                return ZoneInfo(_zone_names()[name.lower()])
        return _rule_zone(name)
    city = "/" + name.lower().replace(" ", "_").rpartition("/")[2]
    near = [known for folded, known in _zone_names().items() if folded.endswith(city)]
    hint = f'Did you mean "{near[0]}"?' if near else suggestion(name, list(_zone_names().values()))
    raise Refusal(
        f'The time zone {shown(zone)} is unknown. Use a name like "Europe/Oslo" or an offset like "+02:00". '
        f"{hint}".rstrip()
    )


@cache
def _zone_names() -> dict[str, str]:
    from zoneinfo import available_timezones

    return {name.lower(): name for name in sorted(available_timezones())}


def _rule_zone(rule: str) -> tzinfo:
    """zoneinfo reads a POSIX rule only as a zone file's last line, so wrap it in an empty zone file."""
    import io
    import struct
    from zoneinfo import ZoneInfo

    found = re.fullmatch(_RULE, rule)
    if not found:
        raise ValueError(rule)
    hours = [int(offset.partition(":")[0]) for offset in found.group("offset", "summer_offset") if offset]
    if max(hours) - min(hours) > 2:  # no country shifts more, and datetime fails on a shift of a day
        raise ValueError(rule)
    if found["summer"] and not found["dates"]:
        rule += ",M3.2.0,M11.1.0"  # the C library's default dates
    block = struct.pack(">4sc15x6llBB4s", b"TZif", b"3", 0, 0, 0, 0, 1, 4, 0, 0, 0, b"UTC")
    return ZoneInfo.from_file(io.BytesIO(block * 2 + f"\n{rule}\n".encode()), key=rule)


def local_time(at: float, zone: str) -> datetime:
    """An instant on the wall clock of a zone, to the millisecond."""
    try:
        return (_EPOCH + timedelta(milliseconds=round(at * 1000))).astimezone(load_zone(zone))
    except (OverflowError, ValueError):
        raise Refusal(f"The time {shown(at)} is outside the years 1 to 9999. Give Unix seconds.") from None


def rfc3339(at: float) -> str:
    """An instant for programs: 2027-01-02T22:00:00.000Z."""
    return local_time(at, "UTC").isoformat(timespec="milliseconds").replace("+00:00", "Z")


def local_text(at: float, zone: str) -> str:
    """An instant for people: 2027-01-02 23:00:00 +01:00 (Europe/Oslo)."""
    moment = local_time(at, zone)
    offset = _offset_text(moment)
    name = getattr(moment.tzinfo, "key", zone.strip())
    text = f"{moment.date()} {moment.time():%H:%M:%S} {offset}"
    return text if name == offset else f"{text} ({name})"


def _offset_text(moment: datetime) -> str:
    return moment.isoformat(timespec="seconds")[19:25]


def span(seconds: float) -> str:
    """A duration in at most two units: 350ms, 1.5s, 45s, 1h30m, 13d4h."""
    if seconds < 0:
        return "-" + span(-seconds)
    if not seconds < 1e15:  # NaN too
        return "forever"
    if 0 < seconds < 0.9995:
        return f"{round(seconds * 1000)}ms"
    if seconds < 9.95:
        return f"{abs(round(seconds, 1)):g}s"
    for big, small, step, ratio, limit in (("m", "s", 1, 60, 60), ("h", "m", 60, 60, 24)):
        whole, rest = divmod(round(seconds / step), ratio)
        if whole < limit:
            return (f"{whole}{big}" if whole else "") + (f"{rest}{small}" if rest else "")
    days, hours = divmod(round(seconds / 3600), 24)
    return f"{days}d{hours}h" if hours else f"{days}d"
