"""`run`, `logs` and `kill`, and the ids and titles that they take."""

import json
import re

import pytest

from support import processes
from support.board import ask_approval, item, reaches
from support.waiting import until


def test_run_prints_only_the_id_on_stdout_and_sets_no_timeout(home):
    home.configure("[tools.exec]\ntimeoutSec = 0.01")
    done = home.run("run", "--title", "build", "sh", "-c", "sleep 0.2; echo built")
    session = done.stdout.strip()
    assert re.fullmatch("[0-9a-f]{12}", session) and done.stderr.count("\n") == 1
    assert home.run("wait", "build").returncode == 0
    assert home.run("logs", session[:4]).stdout == "built\n"
    quiet = home.run("run", "-q", "--timeout", "2h", "sleep 1000")
    assert quiet.stderr == "" and item(home, quiet.stdout.strip())["timeout"] == 7200


def test_run_prints_an_id_even_for_a_command_that_ends_at_once(home):
    session = home.run("run", "-q", "true").stdout.strip()
    assert home.run("wait", session).returncode == 0


def test_logs_shows_all_of_the_output_and_marks_nothing_as_read(home):
    session = home.start("seq 3000", title="count")
    home.ended(session)
    assert home.run("logs", "count").stdout.split() == [str(number) for number in range(1, 3001)]
    assert home.run("logs", "-n", "2").stdout == "2999\n3000\n"
    assert home.json("logs", "count", "-n", "1")["output"] == "3000\n"
    assert home.wake()["sessionId"] == session


def test_logs_follows_a_command_through_a_restart_of_the_daemon_to_its_end(home):
    session = home.start("echo first; read; echo last", title="talk")
    following = home.spawn("logs", "talk", "-f")
    assert following.stdout.readline() == "first\n"
    home.kill_daemon()
    home.process("write", session, data="\n")
    assert following.communicate(timeout=60)[0] == "last\n"


def test_logs_follows_a_parks_trail_and_then_its_command(home):
    home.run("park", "for_event", "go", "--title", "deploy", "--then", "echo deployed")
    following = home.spawn("logs", "deploy", "-f")
    assert 'signal "go"' in following.stdout.readline()
    home.run("signal", "go")
    rest = following.stdout.read()
    assert (rest.count("outcome matched"), rest.endswith("\ndeployed\n")) == (1, True), rest


def test_kill_ends_a_command_a_park_and_a_schedule_and_runs_no_then(home):
    pid = home.exec("sleep 1000", background=True, title="server")["pid"]
    token = home.run("park", "1h", "--then", "touch deployed", "-q").stdout.strip()
    home.json("schedule", "nightly", "--every", "1d", "--run", "true")
    done = home.run("kill", "server", token[:6], "nightly")
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["Killed", "Cancelled", "Cancelled"]
    assert not processes.alive(pid) and not (home.work / "deployed").exists()
    assert home.run("status", "--line").stdout == "idle\n"
    again = home.run("stop", "server")
    assert again.returncode == 0 and "had ended already" in again.stdout


def test_a_slip_in_one_id_kills_nothing_and_a_signal_is_written_as_for_kill(home):
    session = home.start("sleep 1000", stdin=False)
    assert home.run("kill", session, "nope").returncode == 2
    assert item(home, session)["state"] == "running"
    assert json.loads(home.run("kill", "-9", session, "--json").stdout)["state"] == "killed"
    assert home.listed(session)["exitSignal"] == "SIGKILL"


@pytest.mark.parametrize("command", ["kill", "logs", "wait", "attach", "status", "process kill"])
def test_an_ambiguous_title_lists_the_candidates_and_does_nothing(home, command):
    sessions = [home.start("sleep 1000", title="build", stdin=False) for _ in range(2)]
    done = home.run(*command.split(), "build")
    assert done.returncode == 2 and all(session[:8] in done.stderr for session in sessions)
    assert all(item(home, session)["state"] == "running" for session in sessions)


def test_a_title_that_is_used_again_means_the_one_under_way_or_else_the_latest(home):
    first = home.start("echo one", title="build")
    home.ended(first)
    second = home.start("echo two; read", title="build")
    assert home.json("status", "build")["id"] == second
    home.process("write", second, data="\n")
    home.ended(second)
    done = home.run("logs", "build")
    assert done.stdout == "two\n" and f"Earlier: {first[:8]}" in done.stderr


def test_every_id_that_bide_prints_finds_its_item(home):
    park = home.park("delay", duration=0)
    for name in (park["token"], park["token"][:8].upper(), park["job"], park["job"][:8], home.wake()["id"]):
        assert item(home, name)["id"] == park["token"]


@pytest.mark.parametrize("title", ["100% _done_!", "naïve 長", 'say "hi" \\ o\'clock', "-", "db"])
def test_a_title_is_matched_as_text(home, title):
    home.start("sleep 1000", title="100x xdonex!", stdin=False)
    session = home.start("sleep 1000", title=title, stdin=False)
    assert item(home, title)["id"] == session


def test_the_released_commands_take_a_title_too(home):
    home.park("delay", duration="1h", note="tea")
    session = home.start("read line; echo $line", title="echo")
    assert home.run("process", "write", "echo", "hello").returncode == 0
    home.ended(session)
    assert home.run("park-note", "tea", "green").returncode == 0
    assert "green" in home.run("jobs", "show", "tea").stdout
    assert "is resumed" in home.run("resume", "tea").stdout


def test_an_id_of_the_wrong_kind_is_answered_with_the_command_for_it(home):
    token = home.park("delay", duration="1h")["token"]
    approval = ask_approval(home)
    assert "is a park, not a command" in home.run("attach", token).stderr
    assert f"bide deny {approval}" in home.run("kill", approval).stderr
    assert "git push origin main" in home.run("logs", approval).stdout


def test_attach_with_no_id_takes_the_only_command_that_needs_the_person(home):
    home.start("sleep 1000", stdin=False)
    session = home.start('read -sp "Password: " word; echo "got ${#word}"', pty=True)
    reaches(home, session, "password")
    with home.terminal("attach") as terminal:
        terminal.wait_for("Password:")
        terminal.enter("abc")
        terminal.wait_for("got 3")


@pytest.mark.parametrize(
    ("command", "typed", "state"), [("approve", "y", "approved"), ("approve", "", "approval"), ("deny", "y", "denied")]
)
def test_with_no_id_the_only_approval_is_shown_whole_and_offered(home, command, typed, state):
    approval = ask_approval(home)
    with home.terminal(command) as terminal:
        terminal.wait_for(re.compile(r"git push origin main.*it\? \[y/N\]", re.DOTALL))
        terminal.enter(typed)
        assert terminal.wait() == (0 if typed else 1)
    assert item(home, approval)["state"] == state


def test_with_no_id_nothing_is_approved_unseen(home):
    first = ask_approval(home)
    alone = home.run("approve", input="y\n")
    assert alone.returncode == 2 and f"bide approve {first}" in alone.stderr
    second = ask_approval(home, "rm -r build")
    assert re.search(f"{first}.*{second}", home.run("approve").stderr, re.DOTALL)
    assert len(home.json("approvals")) == 2


def test_a_schedule_is_run_now_and_changed_in_place(home):
    job = home.json("schedule", "report", "--every", "1d", "--run", "echo one >>runs")
    assert home.json("jobs", "run", "report")["nextAt"] == job["nextAt"], "it keeps its rhythm"
    until(lambda: home.client.request("job.show", job="report")["lastResult"], "the run")
    edited = home.json("jobs", "edit", "report", "--cron", "0 9 * * *", "--run", "echo two >>runs")
    assert (edited["job"], edited["nextAt"][10:]) == (job["job"], "T09:00:00.000Z")
    assert home.run("jobs", "edit", "report", "--cron", "61 * * * *", "--run", "false").returncode == 2
    home.kill_daemon()
    home.json("jobs", "run", "report")
    until(lambda: (home.work / "runs").read_text() == "one\ntwo\n", "the changed command")


def test_an_edit_is_judged_by_policy(home):
    home.configure('[policy]\ndeny = ["rm"]')
    home.json("schedule", "tidy", "--every", "1d", "--run", "true")
    done = home.run("jobs", "edit", "tidy", "--run", "rm -r x")
    assert done.returncode == 2 and "denied" in done.stderr
    assert home.json("jobs", "show", "tidy")["run"] == "true"
