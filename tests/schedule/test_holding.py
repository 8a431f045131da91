"""Trouble that passes holds a job, and does not end it."""

import sys

import pytest

from bide.core.wakes import ADDRESS_PREFIX, Route
from support.virtual import DAY, HOUR, MINUTE
from support.web import Reply, Web, closed_port

BROKEN = {"home/config.toml": "[tools\n", "work/.bide.toml": "<<<<<<< HEAD\n"}


def break_and_restart(world, name):
    (file := world.home.root / name).write_text(BROKEN[name])
    world.restart()
    return file


@pytest.mark.parametrize("name", BROKEN)
def test_broken_settings_hold_each_kind_of_work_until_they_are_mended(world, web, name):
    world.app.store.wakes.set_route(person := f"{ADDRESS_PREFIX}phone", Route("url", "a phone", ""))
    jobs = [
        world.park("for_cmd", cmd="echo >> probed", interval="10s", deadline="20s")["job"],
        world.park("for_url", url=web.serve("/up", Reply()), interval="10s")["job"],
        world.request("park", args={"mode": "delay", "duration": "10s"}, then="echo >> then")["details"]["job"],
        world.request("schedule", name="once", at="+10s", run="echo >> run")["job"],
    ]
    file = break_and_restart(world, name)
    world.advance(MINUTE)
    assert all(f"{file}, line 1" in world.job(job)["needsYou"] for job in jobs)
    assert sorted(world.app.store.jobs.waiting_for("needs-you")) == sorted(jobs)
    assert not world.wakes() and not web.seen and {path.name for path in world.home.work.iterdir()} <= {file.name}
    (told,) = {wake.text for wake in world.app.store.wakes.waiting(person)}
    assert str(file) in told

    file.write_text("")
    world.advance(5)
    world.until(lambda: all(world.job(job)["outcome"] for job in jobs) and not world.app.sessions.busy())
    assert [world.job(job)["outcome"] for job in jobs] == ["matched", "matched", "elapsed", "elapsed"]
    assert [(world.home.work / mark).read_text() for mark in ("probed", "then", "run")] == ["\n"] * 3
    assert not world.app.store.jobs.waiting_for("needs-you")


def test_a_park_that_is_still_held_a_day_past_its_deadline_ends_and_says_why(world):
    world.park("for_cmd", cmd="true", interval="10s")
    world.request("park", args={"mode": "delay", "duration": "10s"}, then="touch ran")
    break_and_restart(world, "home/config.toml")
    world.advance(10)
    world.jump(DAY + 2 * HOUR)
    wakes = world.wakes()
    assert [(wake["outcome"], "config.toml, line 1" in wake["text"]) for wake in wakes] == [("error", True)] * 2


def test_a_library_that_is_being_installed_again_holds_a_park(world, web, monkeypatch):
    job = world.park("for_url", url=web.serve("/up", Reply()), interval="10s")["job"]
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "httpx2", None)
        world.advance(18)
        assert "cannot be loaded" in world.job(job)["needsYou"]
    world.advance(5)
    assert world.wake()["outcome"] == "matched"


def test_an_overdue_last_probe_is_repeated_until_the_network_is_back(world):
    with closed_port() as reserved:
        port = reserved.getsockname()[1]
        world.park("for_url", url=f"http://127.0.0.1:{port}/ci", deadline="10m")
        world.jump(HOUR)
        world.advance(20)
        assert not world.wakes()
    with Web(port=port) as web:
        web.serve("/ci", Reply())
        world.advance(2)
    assert world.wake()["outcome"] == "matched"


def test_it_is_repeated_for_a_minute_and_not_if_it_was_answered_or_on_time(world, web):
    with closed_port() as reserved:
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}/"
        world.park("for_url", url=url, deadline="10s")
        world.advance(10)
        assert world.wake()["outcome"] == "timeout"
        refused = world.park("for_url", url=url, deadline="10m")["job"]
        answered = world.park("for_url", url=web.serve("/red", Reply(503)), deadline="10m")["job"]
        world.jump(HOUR)
        assert world.wake()["job"] == answered
        world.advance(58)
        assert not world.wakes()
        world.advance(2)
        assert [(wake["job"], wake["outcome"]) for wake in world.wakes()] == [(refused, "timeout")]


def test_a_chore_that_breaks_is_logged_and_the_rest_are_done(world, monkeypatch, caplog):
    done = []
    monkeypatch.setattr(world.app.approvals, "expire", lambda: 1 / 0)
    monkeypatch.setattr(world.app.scheduler, "expire", lambda: done.append(True))
    world.run(world.app.keep_house())
    assert done and "ZeroDivisionError" in caplog.text
    caplog.clear()
