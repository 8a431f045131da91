"""The calls in ChatCLI's manual for @park, with stand-ins for their hosts and for terraform."""

import pytest

from support.virtual import MINUTE, Virtual
from support.web import Reply, web_fixture  # noqa: F401

BEARER = {"Authorization": "Bearer ghp_..."}


@pytest.fixture
def world(home):
    with Virtual(home, "2026-12-01T00:00:00Z") as world:
        yield world


def call(world, mode, **args):
    parked = world.tool("@park", {"cmd": mode, "args": args})
    assert parked["status"] == "parked", parked
    return parked


def matches_on_the_second_probe(world, interval):
    world.advance(2 * interval - 1)
    assert not world.wakes()
    world.advance(1)
    wake = world.wake()
    return wake["outcome"] == "matched" and "2 probes" in wake["text"]


def test_delay(world):
    call(world, "delay", duration="5m", note="esperando CI #1234")
    world.advance(5 * MINUTE)
    assert "esperando CI #1234" in world.wake()["text"]


@pytest.mark.parametrize(
    ("when", "note"), [("2026-05-04T18:00:00Z", "janela de deploy"), ("2026-05-05T02:00:00-03:00", "deploy off-peak")]
)
def test_until_a_date_that_has_passed(world, when, note):
    assert "has passed" in call(world, "until", when=when, note=note)["text"]
    wake = world.wake()
    assert wake["outcome"] == "elapsed" and note in wake["text"]


def test_one_workflow_run(world, web):
    states = (Reply(body=f'{{"status":"{state}"}}') for state in ("queued", "completed"))
    url = web.serve("/repos/x/y/actions/runs/12345", *states)
    matcher = 'body contains:"status":"completed"'
    call(world, "for_url", url=url, interval="30s", deadline="15m", method="GET", headers=BEARER, success_when=matcher)
    assert matches_on_the_second_probe(world, 30)
    assert web.seen[0].headers["authorization"] == "Bearer ghp_..."


def test_the_latest_run_of_a_branch(world, web):
    states = (Reply(body=f'{{"conclusion":{state}}}') for state in ("null", '"success"'))
    url = web.serve("/repos/me/repo/actions/runs", *states) + "?branch=feature&per_page=1"
    matcher = 'body contains:"conclusion":"success"'
    parked = call(world, "for_url", url=url, interval="30s", deadline="20m", headers=BEARER, success_when=matcher)
    assert url in parked["text"] and matches_on_the_second_probe(world, 30)


def test_a_health_check(world, web):
    url = web.serve("/healthz", Reply(503), Reply(204))
    call(world, "for_url", url=url, interval="15s", deadline="5m", success_when="status=200..299")
    assert matches_on_the_second_probe(world, 15)


@pytest.mark.parametrize(("deadline", "first", "then"), [("20m", 2, 0), ("30m", 1, 0), ("30m", 0, 2)])
def test_a_terraform_plan(home, world, deadline, first, then):
    program = home.work / "terraform"
    program.write_text(f"#!/bin/sh\ntest -e planned && exit {then}\ntouch planned\nexit {first}\n")
    program.chmod(0o755)
    home.env["PATH"] = f"{home.work}:{home.env['PATH']}"
    cmd = "terraform plan -detailed-exitcode -no-color"
    call(world, "for_cmd", cmd=cmd, interval="45s", deadline=deadline, success_when=f"exit={then}")
    assert matches_on_the_second_probe(world, 45)


def test_a_command_with_the_shortest_interval(world):
    call(world, "for_cmd", cmd="echo done", interval="5s")
    world.advance(5)
    assert world.wake()["outcome"] == "matched"
