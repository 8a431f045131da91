import os
import subprocess
import sys
from contextlib import suppress
from datetime import datetime
from importlib.resources import files

import pytest
import tzlocal
from hypothesis import given, settings
from hypothesis import strategies as st

from bide.core import times
from bide.core.errors import Refusal
from bide.core.times import caller_zone, load_zone, local_text, parse_duration, parse_when, rfc3339, span

quick = settings(derandomize=True, deadline=None, database=None, max_examples=300)
OSLO = "Europe/Oslo"
OSLO_RULE = "CET-1CEST,M3.5.0,M10.5.0/3"
OSLO_FILE = files("tzdata").joinpath("zoneinfo/Europe/Oslo")


def at(text):
    return datetime.fromisoformat(text).timestamp()


def mixtures(pieces):
    odd = ["\0", "\ud800", "٣", "²", "\n", " ", "9" * 30]
    return st.lists(st.sampled_from([*pieces.split(), *odd]), max_size=7).map("".join) | st.text(max_size=20)


NOW = at("2027-01-02T12:00+01:00")


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("1h30m", 5400),
        ("1.5h", 5400),
        ("2d", 172800),
        ("2 hours", 7200),
        ("1 hour 30 minutes", 5400),
        (" 1 Hour, and 30 MIN ", 5400),
        ("an hour", 3600),
        ("90 sec", 90),
        ("90\N{NO-BREAK SPACE}s", 90),
        ("1w", 604800),
        ("500ms", 0.5),
        ("250000µs", 0.25),
        ("+.5m", 30),
        ("PT1H30M", 5400),
        ("P1DT1S", 86401),
        ("1e3", 1000),
        (2.5, 2.5),
        (0, 0),
        ("-0s", 0),
    ],
)
def test_durations_are_read_in_every_form(value, seconds):
    assert parse_duration(value, "duration") == seconds


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        *((value, "negative") for value in ("-5m", -1, -1e-9)),
        *((value, "100 years") for value in ("1e999", 1e300, "9999999w")),
        *((value, "not a duration") for value in ("", "1h30", "1,5h", "1 month", "P1M", "P", "٣s", "5\0")),
        *((value, "not a duration") for value in (float("nan"), float("inf"), True, None, "1:30", "1_000")),
        pytest.param("1aand " * 33 + "!", "not a duration", id="no backtracking"),
        pytest.param(10**5000, "too large", id="huge"),
        pytest.param("1s" * 10**5, "characters long", id="long"),
    ],
)
def test_a_bad_duration_is_refused_with_its_field_and_cause(value, cause):
    with pytest.raises(Refusal, match=f"^interval .*{cause}"):
        parse_duration(value, "interval")


@pytest.mark.parametrize(
    ("values", "instant"),
    [
        (["2027-01-02T15:04:05Z", "2027-01-02t17:04:05+02:00", "2027-01-02 15:04:05 UTC"], "02T15:04:05Z"),
        (["2027-01-02T15:04:05.500000000Z", "2027-01-02 10:04:05.5 -0500 EST"], "02T15:04:05.5Z"),
        (["2027-01-02 15:04", "2027-01-02T15:04:00", "2027/1/2 3:04 p.m.", "15:04"], "02T15:04+01:00"),
        (["3pm", "at 3 PM", "today 15:00", "14:00Z", "23:00 Asia/Tokyo", "16:00 UTC+2"], "02T15:00+01:00"),
        (["9:00", "tomorrow 09:00", "Tomorrow at 9am", "9am tomorrow"], "03T09:00+01:00"),
        (["2027-01-03", "tomorrow", "12am", "midnight", "2027-01-02 23:59:60"], "03T00:00+01:00"),
        (["12:00", "12pm", "noon"], "03T12:00+01:00"),
        (["+5m", "in 5m", "after 300s", "5m", 300, "300", "now + 5m", "5 min from now"], "02T12:05+01:00"),
        (["now", 0, NOW, int(NOW), f"@{NOW}", NOW * 1000], "02T12:00+01:00"),
        (["2027-01-01"], "01T00:00+01:00"),
    ],
)
def test_times_are_read_in_every_form(values, instant):
    expected = dict.fromkeys(values, at("2027-01-" + instant))
    assert {value: parse_when(value, NOW, OSLO, "when") for value in values} == expected


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        *((value, "ambiguous") for value in ("01/02/2027", "1.2.27 10:00", "01-02-2027")),
        *((value, "not a real time") for value in ("2027-02-30", "25:00", "13pm", "0000-01-01", "10:61")),
        *((value, "too far") for value in ("9999-12-31T23:59:59-12:00", "0001-01-01")),
        *((value, "not a time") for value in ("", "soon", "2027-01-02T", "15:04 PST", float("nan"))),
        ("20270102", "date or seconds"),
        ("-5m", "negative"),
        ("2027-03-28 02:30", 'does not exist in Europe/Oslo: the clocks go forward.*"2027-03-28 03:30"'),
    ],
)
def test_a_bad_time_is_refused_with_its_field_and_cause(value, cause):
    with pytest.raises(Refusal, match=f"^when .*{cause}"):
        parse_when(value, NOW, OSLO, "when")


def test_a_time_that_occurs_twice_is_the_first():
    assert parse_when("2027-10-31 02:30", NOW, OSLO, "when") == at("2027-10-31T02:30+02:00")
    assert parse_when("02:30", at("2027-10-31T01:00+02:00"), OSLO, "when") == at("2027-10-31T02:30+02:00")


def test_a_time_of_day_is_never_past_during_the_repeated_hour():
    assert parse_when("02:30", at("2027-10-31T02:15+01:00"), OSLO, "when") == at("2027-10-31T02:30+01:00")


def test_tomorrow_follows_the_wall_clock_across_a_change():
    assert parse_when("09:00", at("2027-03-27T10:00+01:00"), OSLO, "when") == at("2027-03-28T09:00+02:00")
    assert parse_when("02:30", at("2027-03-28T03:10+02:00"), OSLO, "when") == at("2027-03-29T02:30+02:00")


def test_a_date_with_no_midnight_starts_when_its_clocks_do():
    assert parse_when("2024-09-08", NOW, "America/Santiago", "when") == at("2024-09-08T01:00-03:00")


@pytest.mark.parametrize(
    ("tz", "zone"),
    [
        (OSLO, OSLO),
        (":" + OSLO, OSLO),
        pytest.param(f":{OSLO_FILE}", OSLO, marks=pytest.mark.posix),
        (OSLO_RULE, OSLO_RULE),
        ("UTC-3", "+03:00"),
        ("EST5", "-05:00"),
        ("<+0545>-5:45", "+05:45"),
        *((tz, "UTC") for tz in ("", "Nowhere/Land", "/no/such/file", "/", "/\0", "ABC99", __file__)),
    ],
)
def test_the_callers_zone_comes_from_tz(tz, zone):
    assert caller_zone({"TZ": tz}) == zone


@pytest.mark.posix
def test_without_tz_the_zone_is_the_machines(tmp_path, monkeypatch):
    path = tmp_path / "etc/localtime"
    path.parent.mkdir()
    monkeypatch.setattr(times, "_LOCALTIME", str(path))
    monkeypatch.delenv("TZ", raising=False)
    name_under = tzlocal.unix._get_localzone_name
    monkeypatch.setattr(tzlocal.unix, "_get_localzone_name", lambda _="": name_under(str(tmp_path)))
    monkeypatch.setattr(tzlocal.utils, "assert_tz_offset", lambda *_, **__: None)  # this process's clock is elsewhere
    monkeypatch.setattr(tzlocal.unix, "_cache_tz_name", None)
    assert caller_zone({}) == "UTC"
    path.symlink_to(str(OSLO_FILE))
    assert caller_zone({}) == OSLO
    path.unlink()
    path.write_bytes(OSLO_FILE.read_bytes())
    assert caller_zone({}) == OSLO_RULE


@pytest.mark.posix
def test_a_fifo_as_tz_does_not_block(tmp_path):
    os.mkfifo(tmp_path / "zone")
    assert caller_zone({"TZ": str(tmp_path / "zone")}) == "UTC"


@pytest.mark.parametrize(
    ("zone", "winter", "summer"),
    [
        ("eUROPE/oslo", 1, 2),
        (OSLO_RULE, 1, 2),
        ("AAA5BBB", -5, -4),
        ("AEST-10AEDT,M10.1.0,M4.1.0/3", 11, 10),
        ("+02:00", 2, 2),
        ("-0330", -3.5, -3.5),
        ("UTC+2", 2, 2),
        ("utc", 0, 0),
    ],
)
def test_zones_load_with_their_offsets(zone, winter, summer):
    offsets = [datetime(2027, month, 15, tzinfo=load_zone(zone)).utcoffset() for month in (1, 7)]
    assert [offset.total_seconds() / 3600 for offset in offsets] == [winter, summer]


@pytest.mark.parametrize(
    "zone", ["", "Europe", "../zoneinfo/UTC", str(OSLO_FILE), "zone.tab", "leapseconds", "+25:00", "\ud800"]
)
def test_an_unknown_or_path_like_zone_is_refused(zone):
    with pytest.raises(Refusal, match="is unknown"):
        load_zone(zone)


@pytest.mark.parametrize("tz", ["AAA24BBB0,J1,J1/-167", "AAA23:59:59BBB-1", "AAA14BBB-14"])
def test_an_extreme_rule_still_gives_a_usable_zone(tz):
    for month in range(12):
        assert local_text(NOW + month * 30 * 86400, caller_zone({"TZ": tz})).startswith("2027")


def test_a_rule_that_shifts_the_clocks_by_a_day_is_refused():
    with pytest.raises(Refusal, match="is unknown"):
        load_zone("AAA2:30BBB-22")


@pytest.mark.parametrize("zone", ["Oslo", "Europe/Olso"])
def test_a_mistaken_zone_names_the_nearest(zone):
    with pytest.raises(Refusal, match='Did you mean "Europe/Oslo"'):
        load_zone(zone)


def test_instants_are_printed_for_programs_and_people():
    assert rfc3339(NOW + 0.123) == "2027-01-02T11:00:00.123Z"
    assert rfc3339(NOW + 0.9999) == "2027-01-02T11:00:01.000Z"
    assert local_text(NOW, "europe/oslo") == "2027-01-02 12:00:00 +01:00 (Europe/Oslo)"
    assert local_text(NOW, "-03:30") == "2027-01-02 07:30:00 -03:30"


def test_spans_are_short_and_carry_when_rounded():
    texts = {0: "0s", 0.35: "350ms", 0.9999: "1s", 1.5: "1.5s", 45: "45s", 59.7: "1m", 90: "1m30s"}
    texts |= {3599.9: "1h", 5400: "1h30m", 86399: "1d", 13 * 86400 + 4 * 3600: "13d4h", -45: "-45s"}
    assert {seconds: span(seconds) for seconds in texts} == texts


def test_importing_loads_no_zone_data():
    code = "import sys, bide.core.times; assert 'zoneinfo' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@quick
@given(st.integers(10**8, 4 * 10**9), st.sampled_from([OSLO, OSLO_RULE, "UTC", "-03:30", "Asia/Kathmandu"]))
def test_printed_times_parse_back(instant, zone):
    for text in (rfc3339(instant), local_text(instant, zone)):
        assert parse_when(text, NOW, "Asia/Tokyo", "when") == instant


@quick
@given(st.floats(1, 10**9))
def test_a_span_parses_back_to_nearly_itself(seconds):
    assert parse_duration(span(seconds), "duration") == pytest.approx(seconds, rel=0.051)


@quick
@given(
    mixtures("0000-01-01 9999-12-31 2027-03-28 T 02:30 23:59:60 .5 Z +99 - 3 pm in h e p @ tomorrow a/b")
    | st.floats()
    | st.integers()
)
def test_any_time_gives_a_printable_value_or_a_refusal(value):
    with suppress(Refusal):
        assert 0 <= parse_duration(value, "duration") < 1e10
    try:
        instant = parse_when(value, NOW, OSLO, "when")
    except Refusal as refusal:
        assert str(refusal).isprintable()
    else:
        local_text(instant, "Pacific/Kiritimati")


@quick
@given(mixtures("CET <+03> -1 99 24 :30 ,M3.5.0 ,M13.1.0 ,J0 ,366 /167 / .. Europe Oslo + :"), st.floats())
def test_any_zone_gives_a_value_or_a_refusal(zone, instant):
    local_text(NOW, caller_zone({"TZ": zone}))
    span(instant)
    with suppress(Refusal):
        local_text(instant, zone)
