import json
import os
import plistlib
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

import bide
from bide.system.services.base import Definition
from bide.system.services.systemd import Systemd
from support import processes
from support.manager import StandIn
from support.programs import need
from support.waiting import until

ODD = """it's 100%h "${HOME}" $$ a\\n; é<&"""


@pytest.fixture(params=["systemd", "launchd"])
def manager(request, home):
    return StandIn(home, request.param)


@pytest.fixture
def systemd(home):
    return StandIn(home, "systemd")


def service_files(home):
    return [path for path in (home.root / "user").rglob("bide*") if not path.is_dir()]


@pytest.mark.slow
def test_install_takes_over_from_a_running_daemon_and_its_work_goes_on(home, manager):
    home.start("until [ -e go ]; do sleep 0.1; done; echo got it")
    home.park("for_event", name="go")
    waiting, before = home.spawn("inbox", "--wait", "--json"), home.daemon_pid()
    service = home.json("daemon", "install", env=manager.env)
    assert service["manager"] == manager.kind
    assert before != home.daemon_pid() == service["pid"] == manager.pid(service["name"])
    home.json("signal", "go")
    assert [wake["outcome"] for wake in json.loads(waiting.communicate()[0])] == ["matched"]
    (home.work / "go").touch()
    assert "got it" in home.wake()["text"]


@pytest.mark.slow
def test_a_crash_restarts_the_daemon_and_a_stop_does_not(home, manager):
    service = home.json("daemon", "install", env=manager.env)
    processes.kill(service["pid"])
    until(lambda: home.daemon_pid() not in (None, service["pid"]), "the manager to restart it")
    until(lambda: home.json("daemon", "status")["running"])
    assert home.json("daemon", "stop")["stopped"]
    until(lambda: not manager.supervising(service["name"]), "the manager to let it be")
    assert not home.daemon_pid()
    assert home.exec("echo back")["exitCode"] == 0
    assert home.daemon_pid() == manager.pid(service["name"])


@pytest.mark.slow
def test_install_and_uninstall_can_both_be_repeated(home, manager):
    first, second = (home.json("daemon", "install", env=manager.env) for _ in range(2))
    assert first["file"] == second["file"]
    assert home.daemon_pid() == manager.pid(second["name"])
    assert Path(first["file"]).stat().st_mode & 0o777 == 0o600
    assert "daemon install" not in home.park("delay", duration="2d")["text"]
    assert home.json("daemon", "uninstall", env=manager.env)["removed"] == first["file"]
    assert not service_files(home)
    assert not manager.supervising(first["name"])
    assert home.daemon_pid(), "the park must still fire"
    assert "daemon install" in home.park("delay", duration="2d")["text"]
    assert "No service is installed" in home.run("daemon", "uninstall", env=manager.env).stdout


@pytest.mark.slow
def test_each_home_has_its_own_service_however_odd_its_path(home, manager):
    odd = manager.env | {"BIDE_HOME": str(home.root / ODD), "SOME_API_KEY": "hush-hush"}
    plain, other = home.json("daemon", "install", env=manager.env), home.json("daemon", "install", env=odd)
    assert plain["name"] != other["name"]
    assert home.json("daemon", "status", env=odd)["pid"] == manager.pid(other["name"])
    assert "started" in (home.root / ODD / "state/daemon.log").read_text()
    assert "hush-hush" not in Path(other["file"]).read_text()
    home.json("daemon", "uninstall", env=odd)
    assert home.daemon_pid() == plain["pid"]


@pytest.mark.slow
def test_without_bide_home_the_unit_has_the_plain_name(home, systemd):
    env = systemd.env | {"BIDE_HOME": ""}
    service = home.json("daemon", "install", env=env)
    assert service["file"] == str(home.root / "user/.config/systemd/user/bide.service")
    assert home.json("daemon", "status", env=env)["pid"] == service["pid"]


def test_the_launchd_agent_leaves_commands_alive(home):
    service = home.json("daemon", "install", env=StandIn(home, "launchd").env)
    agent = plistlib.loads(Path(service["file"]).read_bytes())
    assert Path(service["file"]).parent == home.root / "user/Library/LaunchAgents"
    assert agent["AbandonProcessGroup"]
    assert agent["RunAtLoad"]


@pytest.mark.slow
def test_install_says_how_to_turn_lingering_on_and_leaves_that_to_the_user(home, systemd):
    assert "loginctl enable-linger" in home.run("daemon", "install", env=systemd.env).stdout
    systemd.set("linger")
    assert "linger" not in home.run("daemon", "install", env=systemd.env).stdout.replace(str(home.root), "")
    assert not [call for call in systemd.calls() if "enable-linger" in call]


def test_with_no_manager_install_says_what_to_do_instead(home):
    done = home.run("daemon", "install", env={"PATH": str(home.work)})
    assert done.returncode == 1
    assert "no user service manager" in done.stderr
    assert "bide daemon start" in done.stderr


def test_a_manager_that_does_not_answer_changes_nothing(home, manager):
    pid = home.json("daemon", "start")["pid"]
    manager.set("unreachable")
    done = home.run("daemon", "install", env=manager.env)
    assert done.returncode == 1
    assert "Failed to connect to bus" in done.stderr
    assert (home.daemon_pid(), service_files(home)) == (pid, [])


@pytest.mark.slow
def test_an_install_that_fails_halfway_is_undone(home, manager):
    home.json("daemon", "start")
    manager.set("refuse-enable")
    done = home.run("daemon", "install", env=manager.env)
    assert done.returncode == 1
    assert "Access denied" in done.stderr
    assert not service_files(home)
    assert not os.path.exists(home.paths.service)
    assert home.daemon_pid()


@pytest.mark.slow
def test_a_daemon_that_cannot_start_is_not_left_to_be_restarted_for_ever(home, systemd):
    os.makedirs(home.paths.state)
    with closing(sqlite3.connect(home.paths.database)) as newer:
        newer.executescript("CREATE TABLE meta (name, value); PRAGMA user_version = 99")
    done = home.run("daemon", "install", env=systemd.env)
    assert done.returncode == 1
    assert "did not start" in done.stderr
    assert not service_files(home)


@pytest.mark.slow
def test_a_deleted_home_stays_down_and_its_service_can_be_removed(home, systemd):
    service = home.json("daemon", "install", env=systemd.env)
    shutil.rmtree(home.path)
    processes.kill(service["pid"])
    until(lambda: not systemd.supervising(service["name"]), "the manager to let it be")
    assert home.json("daemon", "uninstall", env=systemd.env)["removed"]
    assert not service_files(home)


@pytest.mark.slow
def test_another_installations_daemon_is_pointed_out_and_replaced_only_on_request(home, systemd):
    shutil.copytree(Path(bide.__file__).parent, home.root / "other/bide")
    theirs = home.json("daemon", "start", env={"PYTHONPATH": str(home.root / "other")})["pid"]
    assert f"from {(home.root / 'other').resolve()}" in home.run("doctor").stdout
    assert "--take-over" in home.run("daemon", "install", env=systemd.env).stderr
    assert home.daemon_pid() == theirs
    service = home.json("daemon", "install", "--take-over", env=systemd.env)
    assert home.daemon_pid() == systemd.pid(service["name"])


def test_a_path_with_a_line_break_is_refused(home, systemd):
    done = home.run("daemon", "install", env=systemd.env | {"BIDE_HOME": str(home.root / "a\nb")})
    assert done.returncode == 2
    assert "BIDE_HOME" in done.stderr


def test_systemd_itself_accepts_the_unit_and_reads_odd_paths_back(tmp_path):
    unit, odd = tmp_path / "bide.service", f"/{ODD}"
    definition = Definition([f"{odd}/python", "-m", "bide"], {"BIDE_HOME": odd}, f"{odd}/daemon.log")
    unit.write_bytes(Systemd("systemctl", "").text(definition))
    argv = [need("systemd-analyze"), "--user", "--man=no", "verify", unit]
    env = {"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path), "LANG": "C.UTF-8"}
    checked = subprocess.run(argv, env=env, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stderr
    assert "bide.service" not in checked.stderr
    dump = subprocess.run(argv, env=env | {"SYSTEMD_LOG_LEVEL": "debug"}, capture_output=True, text=True).stdout
    lines = [line.strip() for line in dump.splitlines()]
    assert {f"Environment: BIDE_HOME={odd}", "KillMode: process", "Restart: on-failure"} <= set(lines)
    (command,) = [line for line in lines if line.startswith("Command Line:")]
    # The dump is escaped as for a shell, and $$ becomes $ only when the command is run.
    assert command.replace("\\", "").count(odd.replace("$", "$$").replace("\\", "")) == 2
