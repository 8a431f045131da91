"""Probes of commands, ports and files."""

import os
from pathlib import Path

from bide.schedule.conditions import command as probes
from support import processes
from support.virtual import HOUR
from support.web import closed_port


def probe_once(world, cmd, **fields):
    world.park("for_cmd", cmd=cmd, deadline=0, **fields)
    return world.wake()


def lines(path):
    return path.read_text().split() if path.exists() else []


def test_a_command_is_judged_by_its_code_and_its_stdout_alone(world):
    for cmd, fields, outcome in [
        ("true", {}, "matched"),
        ("exit 2", {}, "timeout"),
        ("exit 2", {"success_when": "exit=2"}, "matched"),
        ("exit 3", {"fail_when": "exit=1..5"}, "failed"),
        ("echo OK", {"success_when": "body matches:^OK$"}, "matched"),
        ("echo OK >&2", {"success_when": "OK"}, "timeout"),
        ("echo warn >&2; echo '{\"up\": true}'", {"success_when": "json:up"}, "matched"),
        ("kill -9 $$", {"success_when": "exit=0..255"}, "timeout"),
    ]:
        assert probe_once(world, cmd, **fields)["outcome"] == outcome, cmd
    assert "exit 1\nout\nstderr: why" in probe_once(world, "echo out; echo why >&2; false")["text"]
    assert "cut at the first 1 MiB" in probe_once(world, "seq 1000000")["text"]


def test_a_command_runs_where_and_as_it_was_parked(home, world):
    (home.work / "sub").mkdir()
    home.env["COLOUR"] = "red"
    world.park("for_cmd", cmd='echo "$PWD $COLOUR $SIZE"', workdir="sub", env={"SIZE": "big"})
    home.env["COLOUR"] = "blue"
    world.restart(down_for=30)
    assert f"{home.work}/sub red big" in world.wake()["text"]


def test_a_hung_command_is_killed_with_its_tree_and_polling_goes_on(home, world):
    cmd = "test -s pids && exit; sleep 600 & echo $! >> pids; sleep 600 & echo $! >> pids; wait"
    job = world.park("for_cmd", cmd=cmd, probe_timeout="500ms", interval=5)["job"]
    while not lines(home.work / "pids"):  # a busy machine can spend the whole timeout on starting it
        world.advance(5)
    assert "timed out" in world.job(job)["lastProbe"]
    assert not any(processes.alive(pid) for pid in lines(home.work / "pids"))
    world.advance(HOUR)
    assert world.wake()["outcome"] == "matched"


def test_what_a_probe_leaves_behind_is_killed(home, world):
    assert probe_once(world, "sleep 600 & echo $! > pid")["outcome"] == "matched"
    assert not processes.alive(*lines(home.work / "pid"))


def test_a_probe_is_unlisted_keeps_no_secret_on_disk_and_ends_with_its_park(home, world):
    home.env["MY_VALUE"] = secret = os.urandom(8).hex()
    token = world.park("for_cmd", cmd="echo $$ > pid; sleep 600", probe_now=True)["token"]
    (pid,) = world.until(lambda: lines(home.work / "pid"))
    assert world.tool("process", {"action": "list"})["sessions"] == []
    assert not [path for path in Path(home.path).rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]
    world.park("cancel", token=token)
    world.until(lambda: not processes.alive(pid) and not os.listdir(home.paths.sessions))
    assert world.wakes() == []


def test_a_parks_commands_take_turns_even_across_a_restart(home, world):
    def member(name):
        return {"mode": "for_cmd", "cmd": f"echo {name} >> log; until test -e go; do sleep 0.05; done; echo end >> log"}

    world.park("all", of=[member("a"), member("b") | {"probe_now": True}])
    world.until(lambda: lines(home.work / "log"))
    world.stop()
    world.clock.set(world.now + 60)
    world.start()
    other = world.park("for_cmd", cmd="true", probe_now=True, owner="other")["job"]
    world.until(lambda: world.job(other)["outcome"])
    (home.work / "go").touch()
    assert world.wake()["outcome"] == "matched"
    assert lines(home.work / "log") == ["b", "end", "a", "end"]


def test_hung_commands_do_not_starve_another(home, world, monkeypatch):
    monkeypatch.setattr(probes, "NEW_COMMANDS_AT_ONCE", 2)
    world.restart()
    for cmd in ("sleep 600", "sleep 600", "true"):
        job = world.park("for_cmd", cmd=cmd, probe_now=True)["job"]
    assert world.until(lambda: world.job(job)["outcome"]) == "matched"


def test_a_command_that_is_now_denied_or_homeless_is_an_error(home, world):
    (home.work / "sub").mkdir()
    world.park("for_cmd", cmd="touch ran", owner="denied")
    world.park("for_cmd", cmd="true", workdir="sub", owner="homeless")
    home.configure('[policy]\ndeny = ["touch"]')
    (home.work / "sub").rmdir()
    world.advance(30)
    for owner, cause in [("denied", 'denied by the policy rule "touch"'), ("homeless", "sub is gone")]:
        wake = world.wake(owner)
        assert wake["outcome"] == "error" and cause in wake["text"]
    assert not (home.work / "ran").exists()


def test_a_port_matches_once_it_listens(world):
    with closed_port() as server:
        job = world.park("for_port", port=str(server.getsockname()[1]), host="127.0.0.1")["job"]
        world.settle()
        assert "is not open" in world.job(job)["lastProbe"]
        server.listen()
        world.advance(1)
    assert world.wake()["outcome"] == "matched"


def test_a_file_matches_once_it_exists_or_holds_the_text(home, world):
    world.park("for_file", path="out.log", owner="exists")
    world.park("for_file", path="out.log", success_when="DONE", fail_when="FATAL", owner="holds")
    world.advance(100)
    (home.work / "out.log").write_text("working\n")
    world.advance(30)
    assert world.wake("exists")["outcome"] == "matched" and not world.wakes("holds")
    (home.work / "out.log").write_text("FATAL\n")
    world.advance(30)
    assert world.wake("holds")["outcome"] == "failed"


def test_a_named_pipe_is_not_opened(home, world):
    os.mkfifo(home.work / "pipe")
    world.park("for_file", path="pipe", success_when="x", deadline=0)
    assert world.wake()["outcome"] == "timeout"
