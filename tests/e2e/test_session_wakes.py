"""When a command wakes its owner: at its exit, and when it stops for input."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.sessions import asking, finish, gate, logged, queued, release
from support.waiting import until

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows what a process waits for")


def test_the_wake_and_a_poll_give_the_same_exit(home):
    session = home.exec(f"{gate()}; seq 100; exit 1", yieldMs=100)["sessionId"]
    release(home)
    wake = home.wake()
    assert (wake["kind"], wake["sessionId"], wake["outcome"]) == ("exec", session, "completed")
    assert session in wake["text"] and "code 1" in wake["text"] and wake["text"].endswith("99\n100")
    assert home.process("poll", session)["exitCode"] == 1
    home.kill_daemon()
    assert not queued(home)


@pytest.mark.parametrize(
    ("setting", "wanted"),
    [
        ("", {"echo hi", "false", "sleep 600"}),
        ("notifyOnExitEmptySuccess = true", {"true", "echo hi", "false", "sleep 600"}),
        ("notifyOnExit = false", set()),
    ],
)
def test_which_exits_wake(home, setting, wanted):
    home.configure(f"[tools.exec]\n{setting}")
    commands = {home.start(command): command for command in ("true", "echo hi", "false")}
    commands[home.start("sleep 600", timeout=0.05)] = "sleep 600"
    home.process("kill", home.start("echo killed; sleep 600"))
    for session in commands:
        home.ended(session)
    assert queued(home) == len(wanted)
    assert {commands[wake["sessionId"]] for wake in home.client.inbox()} == wanted


def test_a_poll_that_shows_the_exit_replaces_the_wake(home):
    session = home.start(f"{gate()}; exit 1")
    with ThreadPoolExecutor() as pool:
        poll = pool.submit(until, lambda: home.process("poll", session, timeout=30000)["status"] != "running")
        release(home)
        poll.result()
    assert not queued(home)


@on_linux
@pytest.mark.parametrize("pty", [False, True])
def test_a_foreground_command_that_asks_yields_and_says_so(home, pty):
    result = finish(home, "echo Name?; read x; echo hi $x", stdin=True, pty=pty)
    assert result["waitingForInput"] and not result["needsHuman"] and not queued(home)
    assert "waiting for input" in result["text"] and "Name?" in result["text"]
    assert "hi you" in home.process("write", result["sessionId"], data="you\n", timeout=30000)["output"]


@on_linux
def test_a_background_command_wakes_its_owner_once_for_each_question(home):
    session = home.start(f"{gate()}; echo First?; read x; echo Second?; read x; exit 1")
    release(home)
    first = home.wake()
    assert first["outcome"] == "input" and "First?" in first["text"]
    home.kill_daemon()
    asking(home, session)
    assert not queued(home)
    home.process("write", session, data="a\n")
    assert "Second?" in home.wake()["text"]


@on_linux
def test_a_question_that_was_seen_answered_or_outlived_wakes_nobody(home):
    session = home.start(f"{gate()}; read x; read x; {gate('again')}; read x; exit 1")
    release(home)
    asking(home, session)
    assert queued(home) == 1
    assert home.process("poll", session)["waitingForInput"] and not queued(home)
    home.process("write", session, data="a\n")
    asking(home, session)
    home.process("write", session, data="b\n")
    assert not queued(home)
    release(home, "again")
    asking(home, session)
    home.process("write", session, eof=True)
    home.ended(session)
    assert home.wake()["outcome"] == "completed"


@on_linux
def test_a_password_prompt_needs_a_person_whose_keys_are_not_new_questions(home):
    result = finish(home, "read -sp Password: x; echo; echo ${#x}", pty=True)
    session = result["sessionId"]
    assert result["needsHuman"] and f"bide attach {session}" in result["text"]
    home.client.request("session.input", session=session, data="eA==")  # one key, as `bide attach` sends it
    asking(home, session)
    assert not queued(home)


@on_linux
@pytest.mark.parametrize("pty", [False, True])
def test_work_that_is_merely_quiet_is_not_waiting(home, pty):
    home.configure("[tools.exec]\ninputWaitIdleMs = 1")
    server = f"{sys.executable} -um http.server -b 127.0.0.1 0"
    for command, sign in [("printf 'collecting ... '; sleep 600", "collecting"), (server, "Serving")]:
        session = home.start(command, pty=pty)
        logged(home, session, sign)
        until(lambda session=session: home.listed(session)["idleMs"] > 300)
        assert not home.process("poll", session)["waitingForInput"] and not queued(home)


@on_linux
def test_a_command_that_has_lain_still_and_then_reads_without_a_prompt_wakes_its_owner(home):
    os.mkfifo(fifo := home.work / "go")
    session = home.start("read word <go; read answer")
    for _ in range(4):  # each has the holder look, and the later ones find that nothing has run
        assert not home.listed(session)["waitingForInput"]
    fifo.write_text("now\n")
    assert home.wake()["sessionId"] == session and home.listed(session)["waitingForInput"]
