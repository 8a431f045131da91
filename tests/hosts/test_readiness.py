import os

import pytest

from bide.hosts import readiness


@pytest.fixture
def clock(home, monkeypatch):
    """Sleeping moves it on at once, and runs whatever is due."""

    class Clock:
        now, due = 0.0, (0.0, None)

        def monotonic(self):
            return self.now

        def time(self):
            return 0.0

        def sleep(self, seconds):
            self.now += seconds
            if self.due[1] and self.now >= self.due[0]:
                self.due[1]()

    monkeypatch.setattr(readiness, "time", clock := Clock())
    return clock


def test_a_first_turn_waits_for_a_server_that_is_slow_to_list(clock):
    readiness.note_starting()
    clock.due = (12, readiness.note_listed)
    readiness.await_listing()
    assert 12 <= clock.now < 13


def test_a_server_that_never_comes_holds_back_one_turn_only(clock):
    readiness.await_listing()
    assert 5 < (waited := clock.now) < 6
    readiness.await_listing()
    assert clock.now == waited


def test_the_marks_of_hosts_that_have_gone_are_cleared(home):
    readiness.note_starting()
    (folder := home.path / "state" / "host-marks").joinpath("99999999-tools").touch()
    readiness.note_listed()
    assert os.listdir(folder) == [f"{os.getppid()}-tools"]
