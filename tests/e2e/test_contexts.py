"""Each command gets its own caller's limits, priority, groups and namespaces, whoever started the daemon."""

import json
import os
import subprocess
import sys

import pytest

from support import processes
from support.home import BIDE
from support.model import call
from support.programs import need
from support.waiting import until
from support.web import Reply

pytestmark = pytest.mark.skipif(not processes.LINUX, reason="needs namespaces")

NICE = os.nice(0)
LIMITS = "echo $(ulimit -Sn) $(ulimit -Hn) $(nice) $(nproc)"
NETWORK = "readlink /proc/self/ns/net"


def run(home, wrapper, *arguments):
    argv = [*wrapper, *BIDE, *map(str, arguments)]
    done = subprocess.run(argv, env=home.env, cwd=home.work, input="", capture_output=True, text=True, timeout=120)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def said(home, wrapper, command, *options):
    done = run(home, wrapper, "exec", *options, command)
    assert done.returncode == 0, done.stderr + done.stdout
    return done.stdout.strip()


def directly(wrapper, command):
    return subprocess.check_output([*wrapper, "sh", "-c", command], text=True).strip()


def limited():
    first = str(min(os.sched_getaffinity(0)))
    return ["sh", "-c", 'ulimit -n 256; exec nice -n 15 "$@"', "sh", need("taskset"), "-c", first]


def offline():
    return [need("unshare"), "-rn"]


def read_only(*more):
    return [need("bwrap"), "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", *map(str, more)]


def spawners(home):
    return [pid for pid in processes.marked(home.mark) if "holder.spawner" in processes.command_line(pid)]


@pytest.mark.parametrize("options", [(), ("--pty",)])
def test_limits_are_each_callers_own_in_either_order(home, options):
    for wrapper in (limited(), [], limited()):
        assert said(home, wrapper, LIMITS, *options) == directly(wrapper, LIMITS)


def test_a_later_command_has_the_limits_of_the_caller_that_parked(home):
    home.json("daemon", "start")
    run(home, limited(), "park", "for_event", "go", "--then", f"{LIMITS} > draft; mv draft seen")
    home.kill_daemon()
    home.json("signal", "go")
    until((home.work / "seen").exists)
    assert (home.work / "seen").read_text().strip() == directly(limited(), LIMITS)


def test_a_first_caller_with_no_network_does_not_take_it_from_later_ones(home, web):
    run(home, offline(), "park", "for_event", "go", "--then", f"{NETWORK} > draft; mv draft seen")
    inside = os.readlink(f"/proc/{home.daemon_pid()}/ns/net")
    assert said(home, [], NETWORK) == directly([], NETWORK) != inside
    assert home.run("park", "for_url", web.serve("/up", Reply()), "--probe-now", "--wait").returncode == 0
    home.json("signal", "go")
    until((home.work / "seen").exists)
    assert (home.work / "seen").read_text().strip() == inside


def test_a_read_only_first_caller_does_not_stop_later_ones_from_writing(home):
    home.path.mkdir()
    first = read_only("--bind", home.path, home.path)
    assert "Read-only" in run(home, first, "exec", "touch x 2>&1").stdout
    assert said(home, [], "touch x && echo written") == "written"


def test_a_command_outlives_the_sandbox_in_which_the_daemon_was_first_started(home):
    box = [need("bwrap"), "--dev-bind", "/", "/", "--proc", "/proc", "--unshare-pid", "--die-with-parent"]
    argv = [*box, "sh", "-c", '"$@" >/dev/null; echo up; read x', "sh", *BIDE, "exec", "true"]
    with subprocess.Popen(argv, env=home.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        session = home.start("read x; exit $x")
    home.process("write", session, data="7\n")
    assert home.ended(session)["exitCode"] == 7


@pytest.mark.parametrize("options", [(), ("--pty",)])
def test_a_confined_caller_cannot_write_or_connect_through_an_ordinary_daemon(home, web, options):
    daemon, box = home.json("daemon", "start")["pid"], read_only("--unshare-all")
    fetch = f"{sys.executable} -c 'import urllib.request as r; r.urlopen(\"{web.serve('/out', Reply())}\")'"
    done = run(home, box, "exec", *options, f"touch x; {fetch}; exit 5")
    assert done.returncode == 5 and "Read-only" in done.stdout + done.stderr
    assert not (home.work / "x").exists() and not web.seen and home.daemon_pid() == daemon


def test_a_confined_command_takes_input_and_its_whole_tree_is_killed(home):
    home.json("daemon", "start")
    command = "read x; (setsid sleep 987 &); echo got $x; sleep 987"
    session = json.loads(run(home, offline(), "--json", "exec", "-b", command).stdout)["details"]["sessionId"]
    until(lambda: home.process("poll", session)["waitingForInput"], "its question")
    home.kill_daemon()
    home.process("write", session, data="it\n")
    until(lambda: "got it" in home.process("log", session)["text"])
    assert home.process("kill", session)["status"] == "killed"
    assert not [pid for pid in processes.marked(home.mark) if "987" in processes.command_line(pid).split()]


def test_a_caller_with_other_groups_has_them(home):
    if os.geteuid():
        pytest.skip("needs root")
    home.json("daemon", "start")
    grouped = [need("setpriv"), "--groups", "4321"]
    assert said(home, grouped, "id -G") == directly(grouped, "id -G") != said(home, [], "id -G")
    assert "confined" not in run(home, grouped, "park", "for_event", "go", "--then", "touch ran").stdout
    processes.kill(*spawners(home))  # as a reboot would
    home.json("signal", "go")
    until((home.work / "ran").exists, "an ordinary caller's command")


def test_a_confined_caller_cannot_have_the_daemon_or_anothers_command_act_for_it(home, web):
    (home.root / "private").mkdir()
    (home.root / "private" / "key").write_text("hidden")
    shell = home.start("sh")
    job = home.json("schedule", "nightly", "--every", "1d", "--run", "true")["job"]
    url, box = web.serve("/out", Reply()), read_only("--unshare-net", "--tmpfs", home.root / "private")
    for words in (
        ["park", "for_url", url, "--probe-now"],
        ["park", "for_port", web.port],
        ["route", "--url", url],
        ["park", "for_file", home.root / "private" / "key", "--success-when", "hidden"],
        ["process", "write", shell, "touch x\n"],
        ["jobs", "edit", job, "--run", "touch x"],
        ["config", "set", "tools.exec.shell", "/bin/sh"],
    ):
        done = run(home, box, *words)
        assert done.returncode and "confine" in done.stderr, (words, done.stdout, done.stderr)
    assert not web.seen and not (home.work / "x").exists()
    assert run(home, box, "park", "for_file", home.work, "--wait").returncode == 0


def test_work_from_a_confinement_that_is_gone_is_not_run_outside_it(home):
    home.json("daemon", "start")
    parked = run(home, offline(), "--json", "park", "for_event", "go", "--then", "touch ran")
    assert "this caller is confined" in parked.stdout
    processes.kill(*spawners(home))  # as a reboot would
    until(lambda: not spawners(home))
    home.json("signal", "go")
    wake = home.wake()
    assert wake["outcome"] == "error" and "confinement no longer exists" in wake["text"]
    assert not (home.work / "ran").exists()


def test_a_confined_caller_cannot_widen_what_runs_outside(home):
    home.client.request("conversation.create", id="0ut", title="t", model="m", yes=False, max_turns=1)
    (approval,) = home.client.tool("exec", {"command": "touch x", "ask": "always"})["details"]["approvals"]
    for words in (["agent", "--continue", "0ut", "--allow", "touch"], ["approve", approval["id"], "--always"]):
        done = run(home, read_only(), *words)
        assert done.returncode and "confine" in done.stderr, (words, done.stdout, done.stderr)
    assert home.json("approvals", "--always") == []


def test_a_confined_agent_that_has_replied_is_still_woken_by_its_repeating_park(home, model):
    home.json("daemon", "start")
    model.script(call("park", mode="for_event", name="tick", repeat=True), "Following.", "Ticked.")
    box = read_only("--bind", home.root, home.root)
    assert run(home, box, "agent", "-p", "follow it").stdout == "Following.\n"
    # This one's spawner is needed by nothing, so once it is gone the other has been looked at too.
    (kept,) = spawners(home)
    run(home, offline(), "exec", "true")
    until(lambda: spawners(home) in ([kept], []), "the idle spawner to be dismissed")
    home.json("signal", "tick")
    assert "Ticked." in home.wake()["text"]
