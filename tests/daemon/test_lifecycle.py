import json
import os
import shutil
import signal
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import platformdirs
import pytest

import bide
from bide.system.paths import Paths
from support import processes
from support.home import BIDE
from support.waiting import until

LIST = ("tool", "process", '{"action": "list"}')


def starts(home):
    return home.log().count(" started, pid ")


def race(home):
    racers = [home.spawn("tool", "exec", json.dumps({"command": f"echo {n}"})) for n in range(10)]
    for n, racer in enumerate(racers):
        assert json.loads(racer.communicate()[0])["details"]["aggregated"] == f"{n}\n"


def test_ten_racing_clients_start_one_daemon_also_right_after_it_was_killed(home):
    race(home)
    assert starts(home) == 1
    processes.kill(home.daemon_pid())
    race(home)
    assert starts(home) == 2


def test_status_and_stop_never_start_the_daemon(home):
    assert home.json("daemon", "status")["running"] is False
    assert home.json("daemon", "stop") == {"running": False, "stopped": False}
    assert not home.path.exists()


@pytest.mark.slow
def test_start_is_repeatable_and_stop_leaves_commands_running(home):
    first = home.json("daemon", "start")
    assert (first["running"], first["version"], first["busy"]) == (True, bide.__version__, 0)
    assert home.json("daemon", "start")["pid"] == first["pid"] == home.daemon_pid()
    session = home.start("read word; echo got $word")
    assert home.json("daemon", "stop")["stopped"]
    assert home.daemon_pid() is None
    status = home.json("daemon", "status")
    assert (status["running"], status["pid"], status["busy"]) == (False, None, 1)
    home.process("write", session, data="it\n")
    assert home.ended(session)["tail"] == "got it"


@pytest.mark.slow
def test_a_removed_session_is_busy_until_its_exit_is_confirmed_and_drain_waits_for_that(home):
    session = home.start("trap '' TERM; echo $$; read")
    pid = int(until(lambda: home.listed(session)["tail"]))
    # While its holder is stopped, no exit can be confirmed, however slow this machine is.
    holder = processes.parent(pid)
    os.kill(holder, signal.SIGSTOP)
    assert home.process("remove", session)["removed"]
    assert home.json("daemon", "status")["busy"] == 1
    assert home.run("daemon", "drain", "--timeout", "0.1").returncode == 124
    drain = home.spawn("daemon", "drain", "--json")
    os.kill(holder, signal.SIGCONT)
    assert json.loads(drain.communicate()[0])["busy"] == 0
    assert not processes.alive(pid)


@pytest.mark.parametrize("name", ["with space/ünï'\"$x", "x" * 120, "/".join(["y" * 200] * 8)], ids=len)
def test_the_home_may_have_any_name_and_length(home, name):
    client = home.new_client(home=home.root / name)
    session = client.tool("exec", {"command": "read x; echo got $x", "pty": True, "background": True})["details"]
    processes.kill(client.request("status")["pid"])
    client.tool("process", {"action": "write", "sessionId": session["sessionId"], "data": "it\n"})
    until(lambda: [wake for wake in client.inbox(1) if "got it" in wake["text"]])
    assert (home.root / name / "state" / "bide.db").stat().st_size


def test_a_relative_home_is_the_same_home_for_a_command_that_changes_directory(home):
    done = home.run("exec", "cd / && bide daemon status --json", env={"BIDE_HOME": "../home"})
    assert json.loads(done.stdout)["pid"] == home.daemon_pid()


@pytest.mark.parametrize("inside", ["", "/deeper"])
def test_a_home_that_cannot_be_written_gives_one_line(home, inside):
    (home.root / "file").touch()
    env = {"BIDE_HOME": f"{home.root}/file{inside}"}
    done = home.run(*LIST, env=env)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "not a folder. Set BIDE_HOME" in done.stderr
    assert home.json("daemon", "status", env=env)["running"] is False


def test_with_no_home_set_the_platforms_folders_are_used(home, monkeypatch):
    del home.env["BIDE_HOME"]
    for name in ("BIDE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", home.env["HOME"])
    folders = platformdirs.PlatformDirs("bide")
    folders.user_config_path.mkdir(parents=True)
    (folders.user_config_path / "config.toml").write_text("tools.exec.timeoutSec = 0.1")
    assert home.run("exec", "sleep 1000").returncode == 124
    assert home.run("park", "for_cmd", "false").returncode == 0
    assert (folders.user_state_path / "state" / "bide.db").exists()
    assert (folders.user_data_path / "keys" / "seal.key").exists()
    assert not home.path.exists()


@pytest.mark.parametrize("value", ["/elsewhere", "", "relative"])
def test_xdg_variables_are_read_as_platformdirs_reads_them(monkeypatch, value):
    monkeypatch.delenv("BIDE_HOME", raising=False)
    for kind in ("CONFIG", "DATA", "STATE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", value and f"{value}/{kind}")
    ours = vars(Paths())
    monkeypatch.setattr("bide.system.paths.LINUX", False)
    assert ours == vars(Paths())


def test_folders_and_files_are_private_whatever_the_umask(home):
    done = home.run("exec", "umask", umask=0)
    assert done.stdout == "0000\n"
    session = home.start("echo hello; read", pty=True)
    until(lambda: "hello" in home.process("screen", session)["screen"])
    home.park("for_cmd", cmd="false")
    modes = {path: stat.S_IMODE(path.lstat().st_mode) for path in [home.path, *home.path.rglob("*")]}
    assert {str(path): oct(mode) for path, mode in modes.items() if mode != (0o700 if path.is_dir() else 0o600)} == {}


def test_a_waiting_client_restarts_a_dead_daemon_and_its_command_runs_once(home):
    command = "echo ran >> runs; until test -f go; do sleep 0.05; done; echo finished; exit 3"
    waiting = home.spawn("tool", "exec", json.dumps({"command": command, "yieldMs": 120000}))
    until((home.work / "runs").exists)
    home.kill_daemon()
    until(home.daemon_pid, "the client to restart it")
    (home.work / "go").touch()
    details = json.loads(waiting.communicate()[0])["details"]
    assert (details["exitCode"], details["aggregated"]) == (3, "finished\n")
    assert (home.work / "runs").read_text() == "ran\n"


def test_the_daemon_holds_no_pipe_of_the_client_that_started_it(home):
    read_end, write_end = os.pipe()
    with open(read_end, "rb") as pipe:
        assert home.run("exec", "-b", "sleep 1000", pass_fds=[write_end]).returncode == 0
        os.close(write_end)
        assert pipe.read() == b""


def test_the_daemon_keeps_nothing_of_its_starters_environment(home):
    home.run(*LIST, env={"FIRST_CALLERS": "secret"})
    assert home.daemon_pid() not in processes.marked("FIRST_CALLERS=secret")
    assert home.run("exec", "echo ${FIRST_CALLERS-unset}").stdout == "unset\n"


@pytest.mark.slow
def test_a_daemon_whose_folder_is_deleted_stops(home):
    pid = home.json("daemon", "start")["pid"]
    shutil.rmtree(home.path)
    until(lambda: not processes.alive(pid))


class Installation:
    """Another copy of bide, which can be made a later release."""

    def __init__(self, home):
        self.env = {"PYTHONPATH": str(home.root / "copy")}
        self.package = home.root / "copy" / "bide"
        shutil.copytree(Path(bide.__file__).parent, self.package)

    def upgrade(self, more="", *, migration=False):
        with (self.package / "core" / "version.py").open("a") as file:
            file.write(f'VERSION = "99.0.0"\n{more}\n')
        if migration:
            (self.package / "store" / "migrations" / "9999_later.sql").write_text("CREATE TABLE later (x);")


@pytest.fixture
def copy(home):
    return Installation(home)


def test_a_newer_client_replaces_its_older_daemon_and_work_carries_on(home, copy):
    session = home.json("exec", "-b", "read x; exit $x", env=copy.env)["details"]["sessionId"]
    old = home.daemon_pid()
    copy.upgrade("PROTOCOL += 1", migration=True)
    assert home.run("process", "write", session, "7", env=copy.env).returncode == 0
    assert home.daemon_pid() != old
    assert home.json("daemon", "status", env=copy.env)["version"] == "99.0.0"
    until(lambda: home.json("process", "poll", session, env=copy.env)["details"].get("exitCode") == 7)
    assert len(list(Path(home.paths.state).glob("bide.db.format-*"))) == 1


@pytest.mark.slow
def test_another_installation_replaces_and_migrates_nothing_unless_told_to(home, copy):
    pid = home.json("daemon", "start")["pid"]
    copy.upgrade(migration=True)
    assert home.run(*LIST, env=copy.env).returncode == 0
    copy.upgrade("PROTOCOL += 1")
    assert "--take-over" in home.run(*LIST, env=copy.env).stderr
    assert home.daemon_pid() == pid

    home.run("daemon", "stop")
    assert "--take-over" in home.run(*LIST, env=copy.env).stderr
    assert home.json("daemon", "start")["version"] == bide.__version__
    assert home.json("daemon", "start", "--take-over", env=copy.env)["version"] == "99.0.0"


def test_one_client_serves_many_threads(home):
    def call(n):
        return home.exec(f"echo {n}", yieldMs=120000)["aggregated"]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(call, range(40))) == [f"{n}\n" for n in range(40)]


def test_a_forked_child_does_not_share_its_parents_connection(home):
    program = """
import bide, os
client = bide.Client()
def check(word):
    for n in range(10):
        result = client.tool("exec", {"command": f"echo {word}{n}", "yieldMs": 120000})
        assert result["details"]["aggregated"] == f"{word}{n}\\n"
check("first")
child = os.fork()
check("parent" if child else "child")
if child:
    assert os.wait()[1] == 0
    check("last")
"""
    subprocess.run([BIDE[0], "-c", program], env=home.env, cwd=home.work, check=True)
