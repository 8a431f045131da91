import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from bide.cli.main import main
from bide.core.models import choose_model
from support.manager import StandIn
from support.model import call
from support.waiting import until


def examine(home, env=None):
    """The findings that are not plainly fine, by check."""
    done = home.run("doctor", "--json", env=env)
    report = json.loads(done.stdout)
    problems = [row for row in report["findings"] if row["status"] == "problem"]
    assert (done.returncode, report["ok"]) == (int(bool(problems)), not problems)
    assert all(row["fix"] for row in report["findings"] if row["status"] in ("problem", "warning"))
    rows = [row for row in report["findings"] if row["status"] != "ok"]
    return {row["check"]: f"{row['status']}: {row['detail']} {row['fix']}" for row in rows}


def test_a_new_installation_lacks_only_a_service_and_a_model(home):
    found = examine(home)
    assert found.keys() == {"service", "model"}
    assert "bide daemon install" in found["service"]
    assert choose_model(None, {"ANTHROPIC_API_KEY": "set"}, None) in found["model"]
    done = home.run("doctor")
    assert done.returncode == 0
    assert "A test command ran" in done.stdout
    assert done.stdout.endswith("\n2 warnings found.\n")
    assert home.json("process", "list")["details"]["sessions"] == []


@pytest.mark.slow
def test_the_model_is_checked_for_its_key_and_never_called(home, model):
    assert "model" not in examine(home)
    assert model.key not in home.run("doctor").stdout
    assert not model.requests
    assert "problem: anthropic:x needs ANTHROPIC_API_KEY" in examine(home, {"BIDE_MODEL": "anthropic:x"})["model"]


@pytest.mark.slow
def test_a_damaged_database_is_named_and_left_for_repair(home):
    home.json("daemon", "start")
    home.json("daemon", "stop")
    Path(home.paths.database).write_text("not a database" * 100)
    found = examine(home)
    assert "is damaged" in found["database"]
    assert found["daemon"].startswith("skipped") and not home.daemon_pid()
    assert home.json("daemon", "repair")["rebuilt"]
    assert "warning: bide's database was damaged" in examine(home)["database"]
    shutil.rmtree(*Path(home.paths.state).glob("damaged-*"))
    assert examine(home).keys() == {"service", "model"}


def test_a_home_that_is_a_file_is_named(home):
    (home.work / "file").touch()
    assert "Set BIDE_HOME" in examine(home, {"BIDE_HOME": str(home.work / "file")})["folders"]


def test_open_modes_and_bad_settings_are_both_found(home):
    home.json("daemon", "start")
    os.chmod(home.paths.state, 0o755)
    home.configure("[tools.exec]\nbackgroundMz = 5\n")
    found = examine(home)
    assert f"chmod 700 {home.paths.state}" in found["folders"]
    assert "backgroundMs" in found["settings"]


def test_a_shell_that_does_not_work_fails_the_test_command(home):
    home.configure(f'[tools.exec]\nshell = "{shutil.which("false")}"\n')
    assert "tools.exec.shell" in examine(home)["command"]


@pytest.mark.parametrize(
    ("content", "said"), [(None, "is missing"), ("00" * 32, "is not the key"), ("?", "cannot be read as a key")]
)
def test_a_key_that_cannot_open_what_is_sealed_is_a_problem(home, content, said):
    home.json("schedule", "nightly", "--every", "1d", "--run", "true")
    key = Path(home.paths.key)
    key.write_text(content) if content else key.unlink()
    assert said in examine(home)["key"]
    assert key.exists() == bool(content)


def test_a_library_that_does_not_load_is_named(home):
    home.json("daemon", "start")
    (home.work / "msgspec.py").write_text("raise ImportError('msgspec was built for another Python')")
    assert "built for another Python" in examine(home, {"PYTHONPATH": str(home.work)})["libraries"]


def test_a_full_disk_is_a_problem(home, monkeypatch, capsys):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=3 << 20))
    assert main(["doctor"]) == 1
    assert "Only 3 MiB is free" in capsys.readouterr().out


@pytest.mark.slow
def test_failing_wakes_and_schedules_of_any_owner_are_found(home):
    home.json("route", "--owner", "ci", "--cmd", "echo no such pager; exit 3")
    home.json("schedule", "backup", "--owner", "ci", "--cron", "0 0 1 1 *", "--run", "true")
    home.json("schedule", "sync", "--owner", "ci", "--every", "1s", "--run", "[ -e ran ] && sleep 600; : >ran; exit 4")
    until(lambda: home.new_client("ci").request("wake.failing"), "a failed delivery")
    found = examine(home)
    assert found["wakes"].startswith("problem")
    assert "no such pager" in found["wakes"]
    assert "bide inbox --owner ci" in found["wakes"]
    assert '"sync" exited with code 4' in found["jobs"]


@pytest.mark.slow
def test_a_waiting_approval_and_a_stopped_conversation_are_pointed_out(home, model):
    model.script(call("exec", command="touch x"))
    home.json("schedule", "tidy", "--at", "0s", "--agent", "Tidy up")
    until(lambda: home.json("approvals"), "the approval")
    assert "bide approve" in examine(home)["approvals"]
    home.json("jobs", "cancel", "tidy")
    assert "bide agent --continue" in examine(home)["conversations"]


@pytest.mark.slow
def test_the_service_is_checked_with_its_manager(home):
    systemd = StandIn(home, "systemd")
    service = home.json("daemon", "install", env=systemd.env)
    assert "enable-linger" in examine(home)["service"]
    systemd.set("linger")
    assert "service" not in examine(home)
    home.json("daemon", "stop")
    systemd.set("refuse-start")
    assert "running outside" in examine(home)["service"]
    os.unlink(service["file"])
    assert "problem" in examine(home)["service"]


def test_an_enabled_sandbox_that_cannot_work_and_a_node_that_is_away_are_named(home):
    home.configure("[tools.exec]\nhost = 'sandbox'\n")
    no_programs = {"PATH": str(home.work)}
    home.json("node", "add", "far", "--no-check", env=no_programs)
    found = examine(home, no_programs)
    assert found["sandbox"].startswith("problem") and "bubblewrap" in found["sandbox"]
    assert "far is unreachable: there is no ssh on PATH" in found["nodes"]
