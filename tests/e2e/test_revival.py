"""The daemon comes back with no client to start it, and stays down when it should."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import bide
from support import processes
from support.home import BIDE
from support.programs import need
from support.waiting import until


def watcher(home):
    (pid,) = until(lambda: len(found := home.watchers()) == 1 and found, "one watcher")
    return pid


def comes_back(home, old):
    until(lambda: home.daemon_pid() not in (None, old), "a new daemon")
    until(lambda: any(processes.parent(pid) == home.daemon_pid() for pid in home.watchers()), "its watcher")


def all_gone(home):
    until(lambda: not processes.marked(home.mark), "the watcher to leave")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_then_command_runs_after_the_daemon_is_killed_and_nobody_calls(home, number):
    home.json("park", "delay", "2s", "--then", "echo >> deployed")
    os.kill(home.daemon_pid(), number)
    until((home.work / "deployed").exists, "the command")
    assert home.wake()["outcome"] == "elapsed" and (home.work / "deployed").read_text() == "\n"


def test_a_killed_watcher_is_replaced_and_uses_no_cpu(home):
    home.park("delay", duration="1d")
    processes.kill(first := watcher(home))
    until(lambda: home.watchers() not in ([], [first]), "another watcher")
    if processes.LINUX:
        status = Path(f"/proc/{watcher(home)}/status")
        until(lambda: "State:\tS" in status.read_text())
        time.sleep(0.2)
        switches = status.read_text().partition("voluntary_ctxt")[2]
        home.exec("sleep 1")
        assert status.read_text().partition("voluntary_ctxt")[2] == switches
    daemon = home.daemon_pid()
    home.kill_daemon(watched=True)
    comes_back(home, daemon)


def test_it_stays_down_after_daemon_stop_even_if_it_had_just_died(home):
    home.park("delay", duration="1d")
    home.json("daemon", "stop")
    all_gone(home)
    home.json("daemon", "start")
    home.kill_daemon(watched=True)
    home.json("daemon", "stop")
    all_gone(home)


def test_it_stays_down_with_nothing_pending(home):
    home.exec("true")
    home.kill_daemon(watched=True)
    all_gone(home)


def test_a_daemon_that_somebody_else_runs_has_no_watcher(home):
    daemon = home.spawn("daemon", "run")
    until(lambda: os.path.exists(home.paths.socket), "the daemon")
    home.park("delay", duration="1d")
    assert home.daemon_pid() == daemon.pid and not home.watchers()


def test_the_pause_grows_while_it_keeps_dying(home):
    home.park("delay", duration="1d")
    pauses = []
    for _ in range(4):
        daemon = home.daemon_pid()
        home.kill_daemon(watched=True)
        comes_back(home, daemon)
        (marker,) = until(lambda: len(found := list(Path(home.paths.state).glob("watched-*"))) == 1 and found)
        pauses.append(int(marker.read_text().split()[0]))
    assert pauses == [1, 1, 2, 4]


def test_it_comes_back_once_its_installation_does(home):
    package = shutil.copytree(Path(bide.__file__).parent, home.root / "installed" / "bide")
    home.env["PYTHONPATH"] = str(package.parent)
    home.json("park", "for_file", "go", "--then", "touch deployed")
    (package / "cli").rename(package / "away")
    home.kill_daemon(watched=True)
    until(lambda: "No module named" in home.log(), "a failed start")
    (package / "away").rename(package / "cli")
    (home.work / "go").touch()
    until((home.work / "deployed").exists, "the command")
    os.truncate(home.paths.log, 0)


@pytest.mark.parametrize("how", ["KILL", "TERM", "stop"])
@pytest.mark.parametrize("delay", [0.01, 0.04])
def test_ten_commands_that_fall_due_as_the_daemon_goes_each_run_once(home, how, delay):
    for number in range(10):
        home.client.request("park", args={"mode": "for_event", "name": "go"}, then=f"echo {number} >> runs")
    daemon = home.daemon_pid()
    home.client.request("signal", name="go")
    time.sleep(delay)
    if how == "stop":
        from bide.cli.daemon import stop

        stop(home.paths)
        home.json("daemon", "start")
    else:
        os.kill(daemon, getattr(signal, f"SIG{how}"))
    runs = home.work / "runs"
    until(lambda: runs.exists() and len(runs.read_text().split()) >= 10, "ten runs")
    home.client.request("drain")
    assert sorted(runs.read_text().split()) == list("0123456789")


def test_a_deleted_socket_is_made_again(home):
    daemon = home.json("daemon", "start")["pid"]
    os.unlink(home.paths.socket)
    assert home.json("exec", "echo hello")["details"]["aggregated"] == "hello\n"
    assert home.daemon_pid() == daemon


def test_stop_signals_no_stranger_whose_pid_is_in_the_lock(home):
    """As when the daemon is on another machine, and the state folder is on NFS."""
    os.makedirs(home.paths.state)
    hold = "import fcntl, sys; f = open(sys.argv[1], 'a'); fcntl.flock(f, fcntl.LOCK_EX); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen(["cat"], **pipes) as stranger,
        subprocess.Popen([sys.executable, "-c", hold, home.paths.daemon_lock], **pipes) as far,
    ):
        far.stdout.readline()
        Path(home.paths.daemon_lock).write_text(str(stranger.pid))
        done = home.run("daemon", "stop")
        assert done.returncode and "another machine" in done.stderr and stranger.poll() is None
        far.stdin.write(b"\n")


def test_stop_finds_a_daemon_in_another_pid_namespace_from_either_side(home):
    unshare = [need("unshare"), "-rpf", "--mount-proc"]
    options = {"env": home.env, "stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
    with subprocess.Popen(
        [*unshare, "sh", "-c", '"$@"; exit $?', "sh", *BIDE, "daemon", "run"], env=home.env
    ) as inside:
        until(lambda: os.path.exists(home.paths.socket), "the daemon")
        assert home.json("daemon", "stop")["stopped"] and inside.wait(60) == 0
    home.json("daemon", "start")
    assert "Stopped" in subprocess.run([*unshare, *BIDE, "daemon", "stop"], **options).stdout
    all_gone(home)
