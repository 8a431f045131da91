"""Expiry and limits, on a clock that the test moves."""

import threading

import pytest

from bide.core import limits
from bide.sessions import output
from bide.store.database import Database, StoreError
from support.sessions import folder, raw_log
from support.virtual import DAY, HOUR, MINUTE, Virtual


@pytest.fixture
def world(home):
    with Virtual(home) as world:
        yield world


def start(world, command):
    return world.tool("exec", {"command": command, "background": True})


def run(world, command):
    session = start(world, command)["sessionId"]
    world.until(lambda: not world.app.sessions.get(session).row.held)
    return session


def process(world, action, session=None, **fields):
    return world.tool("process", {"action": action, "sessionId": session, **fields})


def listed_after(world, seconds):
    world.jump(seconds)
    world.run(world.app.keep_house())
    return [row["sessionId"] for row in process(world, "list")["sessions"]]


@pytest.mark.parametrize(
    ("setting", "kept"), [("", 30 * MINUTE), ("cleanupMs = 1", MINUTE), ("cleanupMs = 999999999", 3 * HOUR)]
)
def test_a_result_expires_counting_from_when_it_was_read(home, world, setting, kept):
    home.configure(f"[tools.exec]\n{setting}")
    session = run(world, "echo result")
    assert listed_after(world, 5 * DAY) == [session]
    world.request("confirm", receipt={"session": session, "exit_seen": True})
    world.restart()
    assert listed_after(world, kept - 1) == [session]
    assert listed_after(world, 2) == []
    world.until(lambda: not folder(home, session).exists())


def test_an_unread_result_stays_two_weeks_and_its_wake_longer(world):
    unread, running = run(world, "echo result"), start(world, "sleep 600")["sessionId"]
    assert set(listed_after(world, 14 * DAY - 1)) == {unread, running}
    assert listed_after(world, 2) == [running]
    assert world.wake()["sessionId"] == unread


def test_past_the_total_the_oldest_logs_are_trimmed_and_say_so(home, world):
    home.configure("[tools.exec]\nmaxTotalLogBytes = 1000000")
    old = run(world, "seq 100000")
    world.jump(1)
    new = run(world, "seq 100000")
    listed_after(world, 1)
    assert len(raw_log(home, old)) == 128 << 10 and len(raw_log(home, new)) == 588_895
    assert process(world, "log", old, offset=0, limit=1)["output"] == "1\n"
    assert process(world, "log", old, offset=99_999)["output"] == "100000\n"
    assert "maxTotalLogBytes" in process(world, "log", old, offset=50_000, limit=1)["text"]
    assert "maxTotalLogBytes" in process(world, "poll", old)["text"]


def test_one_session_more_than_the_limit_is_refused(world, monkeypatch):
    monkeypatch.setattr(limits, "LIVE_SESSIONS", 2)
    first, _ = (start(world, "sleep 600")["sessionId"] for _ in range(2))
    assert "limit" in start(world, "true")["error"]
    process(world, "kill", first)
    assert start(world, "true")["status"] == "running"


def test_a_folder_with_no_row_is_swept_at_start(home, world):
    folder(home, "abandoned").mkdir()
    world.restart()
    assert not folder(home, "abandoned").exists()


def test_only_small_pieces_are_cleaned_on_the_event_loop(world, monkeypatch):
    on_loop = []

    def watched(cleaner):
        def watch(raw, **options):
            if threading.current_thread() is threading.main_thread():
                on_loop.append(len(raw))
            return cleaner(raw, **options)

        return watch

    for name in ("clean", "settle"):
        monkeypatch.setattr(output, name, watched(getattr(output, name)))
    redraw = r"printf '\033[A\033[2Kframe %s\n' {1..3000}"
    assert world.tool("exec", {"command": redraw, "yieldMs": 120_000})["exitCode"] == 0
    session = run(world, redraw)
    for action, fields in [("poll", {"timeout": 1}), ("log", {}), ("log", {"grep": "9"}), ("list", {})]:
        process(world, action, session, **fields)
    assert 0 < max(on_loop) <= 8192


def test_an_exit_that_the_store_could_not_take_is_not_forgotten_once_a_poll_has_shown_it(world, monkeypatch):
    session = start(world, "read x; exit 4")["sessionId"]
    execute = Database._execute

    def full(self, sql, values=()):
        if sql == "COMMIT":
            raise StoreError("database or disk is full")
        return execute(self, sql, values)

    with monkeypatch.context() as patch:
        patch.setattr(Database, "_execute", full)
        process(world, "write", session, data="\n")
        world.until(lambda: not world.app.sessions.get(session).row.held)
        world.request("confirm", receipt={"session": session, "exit_seen": True})
    world.run(world.app.keep_house())
    assert world.app.store.sessions.get(session).ending.code == 4 and not world.wakes()
