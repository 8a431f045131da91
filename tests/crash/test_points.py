"""The real daemon or runner is killed at each named point, in the middle of real work."""

import re
import sqlite3
from contextlib import closing
from itertools import cycle
from pathlib import Path

import pytest
from crash.guarantees import check
from crash.work import COMMAND_LINES, KINDS, OWNERS, PATIENCE, Work

import bide
from support.waiting import until

TESTS = Path(__file__).parent.parent

# Each point, and the kinds of work that reach it. It is armed afresh for each.
POINTS = {
    "before-spawn": ("streamed", "waited", "foreground", "terminal", "then", "schedule", "probe"),
    "after-spawn": ("foreground", "terminal", "then", "schedule", "probe"),
    "exit": ("streamed", "foreground", "flood", "tree", "watch", "schedule"),
    "before-outcome": ("then", "event", "resume"),
    "after-outcome": ("waited", "then", "watch", "resume"),
    "delivery": ("delay", "background"),
    "commit": ("background", "then"),
    "answer": ("foreground", "then"),
    "reply": ("agent",),
    "result": ("agent",),
    "journal": ("agent",),
    "resume": ("agent",),
}
# These are reached as a daemon starts, with work under way.
AT_START = ("migration", "salvage", "rebuilt")
# These are reached by the daemon that follows one which died before it could start a command.
IN_RECOVERY = ("start-again", "watcher")
# These need a setting of their own, such as a cluster, and its tests kill there.
ELSEWHERE = ("chatcli/admission.py", "agent/files/", "cluster/", "schedule/repeats.py")


@pytest.fixture
def work(home, model, web):
    with Work(home, model, web) as work:
        work.prepare()
        yield work


def test_every_point_in_the_source_has_a_test_that_kills_there():
    source = Path(bide.__file__).parent
    killing = "".join(text for path in TESTS.rglob("test_*.py") if "crash_at(" in (text := path.read_text()))
    here = set()
    for path in source.rglob("*.py"):
        for name in re.findall(r"(?<!def )crash_point\((.*?)\)", path.read_text()):
            if str(path.relative_to(source)).startswith(ELSEWHERE):
                assert name in killing, f"no test kills at {name}, in {path}"
            else:
                here.add(name)
    assert here == {f'"{name}"' for name in (*POINTS, *AT_START, *IN_RECOVERY)}


@pytest.mark.parametrize("point", POINTS)
def test_the_guarantees_hold_after_a_death_at(work, point):
    for kind, owner in zip(POINTS[point], cycle(reversed(OWNERS))):
        armed = work.home.crash_at(point)
        name = work.begin(kind, owner)
        until(lambda armed=armed: not armed.exists(), f"{kind} to reach {point}", PATIENCE)
        if work.children[name].wait(PATIENCE) < 0:
            work.killed.add(name)
        assert not work.settle()
    assert check(work) == {}


@pytest.mark.parametrize("point", AT_START)
def test_the_guarantees_hold_after_a_death_while_the_store_is_rebuilt_at(work, point):
    for kind, owner in zip(("background", "terminal", "then", "watch", "schedule"), cycle(OWNERS)):
        work.begin(kind, owner)
    until(lambda: not work.busy(), "the clients", PATIENCE)
    with closing(sqlite3.connect(work.home.paths.database, isolation_level=None, timeout=60)) as database:
        database.execute("PRAGMA user_version = 0")
    armed = work.home.crash_at(point)
    work.home.kill_daemon()
    assert "nothing is lost" in work.home.wake()["text"] and not armed.exists()
    assert check(work) == {}


@pytest.mark.parametrize("point", IN_RECOVERY)
def test_a_command_runs_once_with_no_client_after_a_second_death_at(work, point):
    work.stop_reading()
    name = work.begin("alone", "by-webhook")
    work.children[name].wait(PATIENCE)
    armed = [work.home.crash_at("before-spawn"), work.home.crash_at(point)]
    (work.home.work / "flags" / name).touch()
    until(lambda: work.runs(name) and not any(file.exists() for file in armed), "the command", PATIENCE)
    assert check(work) == {}


def test_every_request_can_be_repeated_when_its_answer_is_lost(work):
    work.stop_reading()  # or a reader's request would take a death that is meant for another
    for kind in sorted(set(KINDS) - {"flood", "descriptors", "delay", "url", *COMMAND_LINES}):
        work.children[work.begin(kind, "by-webhook", UNANSWERED="1")].wait(PATIENCE)
    assert check(work) == {}
