from contextlib import suppress
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bide.core.errors import Refusal
from bide.core.recurrence import check_cron, next_cron, next_every

quick = settings(derandomize=True, deadline=None, database=None, max_examples=200)
OSLO_ZONES = ["Europe/Oslo", "CET-1CEST,M3.5.0,M10.5.0/3"]


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        ("* * * * *", "2027-01-02T12:01"),
        ("@hourly", "2027-01-02T13:00"),
        (" @DAILY\n", "2027-01-03T00:00"),
        ("@monthly", "2027-02-01T00:00"),
        ("0 12 * * *", "2027-01-03T12:00"),
        ("30 9 * * mon-fri", "2027-01-04T09:30"),
        ("0 0 L feb *", "2027-02-28T00:00"),
        ("0 0 29 2 *", "2028-02-29T00:00"),
    ],
)
def test_cron_gives_the_next_run_in_its_zone(expr, expected):
    check_cron(expr)
    assert next_cron(expr, "Europe/Oslo", at("2027-01-02T12:00+01:00")) == at(expected + "+01:00")


def test_a_run_a_moment_away_is_not_skipped():
    assert next_cron("* * * * *", "UTC", 1_800_000_000 - 0.0001) == 1_800_000_000


@pytest.mark.parametrize(
    ("expr", "cause"),
    [
        *((expr, "needs 5 fields") for expr in ("", "* * * *", "0 0 12 * * *")),
        *((expr, "bad minute") for expr in ("60 * * * *", "*/0 * * * *", "٣ * * * *")),
        *((expr, "never fires") for expr in ("0 0 30 2 *", "0 0 31 4,6 *", "0 0 */31 * 1#5")),
        ("0 0 32 * *", "bad day-of-month"),
        ("0 0 * 13 *", "bad month"),
        ("0 0 * * 1#2/2", "bad day-of-week"),
        ("@dayly", '"@daily"'),
        ("@every 5m", "interval"),
        pytest.param("9" * 5000 + " * * * *", "characters long", id="long"),
    ],
)
def test_a_bad_expression_is_refused_with_its_cause(expr, cause):
    with pytest.raises(Refusal, match=cause):
        check_cron(expr)


@pytest.mark.parametrize("zone", OSLO_ZONES)
@pytest.mark.parametrize(
    "runs",
    [
        ["2027-03-27T02:30+01:00", "2027-03-28T03:00+02:00", "2027-03-29T02:30+02:00"],
        ["2027-10-30T02:30+02:00", "2027-10-31T02:30+02:00", "2027-11-01T02:30+01:00"],
    ],
)
def test_a_daily_job_runs_once_when_the_clocks_change_whenever_it_is_asked(zone, runs):
    first, second, third = map(at, runs)
    for moment in range(int(first), int(third), 300):
        assert next_cron("30 2 * * *", zone, moment) == (second if moment < second else third)


@pytest.mark.parametrize("zone", OSLO_ZONES)
@pytest.mark.parametrize("midnight", ["2027-03-28T00:00+01:00", "2027-10-31T00:00+02:00"])
def test_a_frequent_job_keeps_its_pace_when_the_clocks_change(zone, midnight):
    for moment in range(int(at(midnight)), int(at(midnight)) + 6 * 3600, 900):
        assert next_cron("*/15 * * * *", zone, moment) == moment + 900


@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("Pacific/Chatham", "2025-04-05"),
        ("Pacific/Chatham", "2025-09-27"),
        ("Australia/Lord_Howe", "2025-04-05"),
        ("Australia/Lord_Howe", "2025-10-04"),
        ("America/Santiago", "2025-04-06"),
        ("Europe/Dublin", "2025-10-26"),
        ("Antarctica/Troll", "2025-10-26"),
    ],
)
@pytest.mark.parametrize(
    ("expr", "minutes", "hours"),
    [("50 */3 * * *", [50], range(0, 24, 3)), ("*/20 1,2,23 * * *", [0, 20, 40], [1, 2, 23])],
)
def test_a_wildcard_job_follows_the_wall_clock_through_unusual_changes(zone, day, expr, minutes, hours):
    start = int(at(day + "T00:00Z"))
    clocks = {t: datetime.fromtimestamp(t, ZoneInfo(zone)) for t in range(start, start + 2 * 86400, 300)}
    runs = [t for t, clock in clocks.items() if clock.minute in minutes and clock.hour in hours]
    for moment in range(start, start + 86400, 300):
        assert next_cron(expr, zone, moment) == next(run for run in runs if run > moment)


def test_a_job_only_in_the_skipped_hour_never_fires():
    with pytest.raises(Refusal, match="never fires"):
        next_cron("*/30 2 25-31 3 */7", OSLO_ZONES[1], at("2027-01-01T00:00Z"))


@pytest.mark.parametrize(("after", "expected"), [(0, 100), (100, 160), (159.9, 160), (160, 220), (701, 760)])
def test_every_keeps_to_its_anchor(after, expected):
    assert next_every(100, 60, after) == expected


@pytest.mark.parametrize("every", [0, -1, 1e-300, float("nan"), float("inf")])
def test_an_interval_that_never_advances_is_refused(every):
    with pytest.raises(Refusal, match="above zero"):
        next_every(1e9, every, 2e9)


@quick
@given(st.floats(1e9, 2e9), st.floats(0.001, 1e7), st.integers(0, 1000))
def test_every_neither_repeats_nor_skips_a_run(anchor, every, count):
    assert next_every(anchor, every, anchor + count * every) == anchor + (count + 1) * every


@quick
@given(st.floats(), st.floats(), st.floats())
def test_any_interval_gives_a_later_time_or_a_refusal(anchor, every, after):
    with suppress(Refusal):
        assert next_every(anchor, every, after) > after


plain = st.sampled_from(["*", "1", "2-5", "*/7"])
odd = st.lists(st.sampled_from([*"*/-,#LW0125\0\ud800²", "31", "MON"]), min_size=1, max_size=5).map("".join)


@quick
@given(
    st.tuples(plain, plain, plain | odd, plain, plain | odd).map(" ".join) | st.text(max_size=12),
    st.sampled_from(["UTC", "America/Santiago", "Australia/Lord_Howe"]),
    st.floats(1e9, 4e9) | st.floats() | st.just(at("9999-12-30T00:00Z")),
)
@pytest.mark.slow
def test_any_expression_gives_a_later_time_or_a_refusal(expr, zone, after):
    with suppress(Refusal):
        check_cron(expr)
    with suppress(Refusal):
        assert next_cron(expr, zone, after) > after
