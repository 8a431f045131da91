"""Machines that lack something, run short of something, or lose something."""

import json
import os
import resource
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

import bide
from support import processes
from support.home import BIDE
from support.programs import need
from support.sessions import folder
from support.waiting import until

linux_only = pytest.mark.skipif(not processes.LINUX, reason="needs Linux")


def altered(home, file, old, new):
    """A copy of bide with one change, since holders load nothing from outside it."""
    package = shutil.copytree(Path(bide.__file__).parent, home.root / "installed" / "bide")
    text = (package / file).read_text()
    assert old in text
    (package / file).write_text(text.replace(old, new, 1))
    home.env["PYTHONPATH"] = str(package.parent)


@linux_only
def test_the_sandbox_works_on_a_python_with_no_memfd(home):
    need("bwrap")
    altered(home, "holder/zygote.py", "_REHEARSALS =", "del os.memfd_create\n_REHEARSALS =")
    home.configure("[tools.exec]\nhost = 'sandbox'\n")
    assert home.run("exec", "echo inside; touch /usr/x 2>&1").stdout.startswith("inside\ntouch: ")


def test_a_holder_that_breaks_gives_its_real_cause(home):
    altered(home, "holder/zygote.py", "hold.run(listener)", 'spec["cwd"] == "/" or {}["flaw"]; hold.run(listener)')
    assert "KeyError('flaw')" in home.run("exec", "true").stderr
    until(lambda: " broke" in home.log())
    os.truncate(home.paths.log, 0)


@linux_only
def test_it_starts_where_there_is_no_boot_id(home):
    hidden = [need("bwrap"), "--dev-bind", "/", "/", "--tmpfs", "/proc/sys/kernel/random"]
    argv = [*hidden, *BIDE, "park", "delay", "0", "--then", "ls /proc/sys/kernel/random; echo ran", "--wait"]
    done = subprocess.run(argv, env=home.env, cwd=home.work, input="", capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, "ran\n"), done.stderr


@linux_only
def test_a_command_is_started_once_a_shortage_of_files_has_passed(home):
    job = home.client.request("park", args={"mode": "for_event", "name": "go"}, then="echo >> runs")["details"]["job"]
    holders = until(lambda: len(found := _holders(home)) >= 2 and found, "the zygote and a holder")
    usual = resource.prlimit(holders[0], resource.RLIMIT_NOFILE)
    for pid in holders:
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (9, usual[1]))
    home.client.request("signal", name="go")
    session = until(lambda: home.client.request("job.show", job=job)["thenSessionId"])
    status = folder(home, session) / "status"
    until(lambda: status.exists() and "Too many open files" in status.read_text(), "a failed start")
    for pid in _holders(home):
        resource.prlimit(pid, resource.RLIMIT_NOFILE, usual)
    assert home.ended(session)["exitCode"] == 0 and (home.work / "runs").read_text() == "\n"


def _holders(home):
    return [pid for pid in processes.marked(home.mark) if "holder.zygote" in processes.command_line(pid)]


def test_a_command_that_the_machine_stopped_under_is_reported_and_not_run_again(home):
    """`scripts/systemd-vm` cuts real power. Here everything is killed, and the row is given another boot's name."""
    home.client.request("park", args={"mode": "delay", "duration": 0}, then="echo >> runs; echo half; exec sleep 999")
    home.wake()
    until(lambda: [path for path in Path(home.paths.sessions).glob("*/log.0") if path.read_text()], "its output")
    home.kill_daemon()
    until(lambda: not processes.kill(*(left := processes.marked(home.mark))) and not left)
    with closing(sqlite3.connect(home.paths.database, isolation_level=None)) as database:
        database.execute("UPDATE sessions SET doc = json_set(doc, '$.boot', 'earlier')")
    text = home.wake()["text"]
    assert "It was running when the machine stopped: check what it did" in text and text.endswith("half")
    assert "may not have run" not in text and (home.work / "runs").read_text() == "\n"


def test_deleted_sessions_are_mended_and_what_was_lost_is_said(home):
    finished = home.start("echo earlier")
    running = home.start("echo before; read x; echo after; read x; exit 7")
    home.ended(finished)
    until(lambda: "before" in home.process("log", running)["text"])
    shutil.rmtree(home.paths.sessions)
    assert home.exec("echo new")["aggregated"] == "new\n"
    assert "8 bytes were dropped: the session's folder was deleted" in home.process("log", finished)["text"]

    until((folder(home, running) / "sock").exists, "the folder to be made again")
    home.kill_daemon()
    home.process("write", running, data="\n\n")
    assert home.ended(running)["exitCode"] == 7
    text = home.process("log", running)["text"]
    assert "7 bytes were dropped: the session's folder was deleted" in text and "after" in text


def test_a_new_daemons_first_terminal_query_is_not_a_question_for_the_caller(home):
    done = home.exec(r"printf '\033[5n'; read -rsdn; echo answered", pty=True, yieldMs=120_000)
    assert (done["status"], done.get("aggregated")) == ("completed", "answered\n")
    session = home.start(r"printf '\033[6n'; read -rsdR; echo answered", pty=True)
    assert [(wake["sessionId"], wake["outcome"]) for wake in home.client.inbox(60)] == [(session, "completed")]


@pytest.mark.parametrize("name", ["SSHPASS", "DB_PW", "MY_JWT"])
def test_an_export_masks_what_a_listing_does(home, name):
    token = home.park("for_cmd", cmd=f"{name}=correct-horse-77 false")["token"]
    home.json("export", token, "--output", "park.json")
    for text in (json.dumps(home.json("parked")), (home.work / "park.json").read_text()):
        assert f"{name}=" in text and "correct-horse" not in text
