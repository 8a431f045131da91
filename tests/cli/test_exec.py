import json
import os
import signal
import subprocess

import pytest

from bide.cli.commands import parser_for
from support import processes
from support.waiting import until

GATE = "until test -f go; do sleep 0.05; done"
TREE = "sleep 1000 & a=$!; (trap '' INT QUIT; exec sleep 1001) & echo $$ $a $! > pids.new; mv pids.new pids; wait"


@pytest.fixture(autouse=True)
def signals_not_ignored():
    """A test run under nohup or `&` would hand its ignored signals down, and bide leaves those alone."""
    ignored = [n for n in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_IGN]
    for number in ignored:
        signal.signal(number, lambda *_: None)
    yield
    for number in ignored:
        signal.signal(number, signal.SIG_IGN)


def tree(home):
    until((home.work / "pids").exists)
    return [int(pid) for pid in (home.work / "pids").read_text().split()]


def test_output_streams_before_the_exit_and_across_a_killed_daemon(home):
    child = home.spawn("exec", f"echo first; {GATE}; echo second >&2; exit 7")
    assert child.stdout.readline() == "first\n"
    home.kill_daemon()
    (home.work / "go").touch()
    assert (child.stdout.read(), child.stderr.read(), child.wait()) == ("second\n", "", 7)
    assert home.process("list")["sessions"] == []
    assert home.client.inbox() == []


def test_bytes_pass_unchanged_in_both_directions(home):
    data = os.urandom(3 << 20)
    child = home.spawn("exec", "--stdin", "cat", stdin=subprocess.PIPE, text=False)
    assert child.communicate(data) == (data, b"")


def test_input_is_left_alone_unless_asked_for(home):
    assert home.run("exec", "cat", input="not for it").stdout == ""


def test_the_exit_code_is_the_one_a_shell_would_give(home):
    for arguments, code, said in [
        (["exit 137"], 137, ""),
        (["no-such-program"], 127, ""),
        (["kill -SEGV $$"], 139, "died of signal SIGSEGV"),
        (["--timeout", "0.1", "sleep", "1000"], 124, "timed out"),
        (["--timeout", "0.1", "--yield-ms", "60000", "sleep", "1000"], 124, "timed out"),
        (["-C", "missing", "true"], 2, "not a directory"),
    ]:
        done = home.run("exec", *arguments)
        assert (done.returncode, said in done.stderr, bool(done.stderr)) == (code, True, bool(said)), arguments


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"])
def test_a_signal_reaches_the_command_and_leaves_no_orphan(home, name):
    child = home.spawn("exec", f"trap 'echo got; exit 9' {name}; {TREE}")
    pids = tree(home)
    child.send_signal(signal.Signals[name])
    assert (child.communicate()[0], child.returncode) == ("got\n", 9)
    assert not any(map(processes.alive, pids))
    assert home.client.inbox() == []


@pytest.mark.parametrize("options", [["--json"], ["--yield-ms", "120000"], ["--pty"]])
def test_signals_are_passed_on_in_every_foreground_form(home, options):
    child = home.spawn("exec", *options, TREE)
    pids = tree(home)
    child.terminate()
    assert child.wait() == 143
    assert not any(map(processes.alive, pids))


def test_a_signal_reaches_the_command_while_the_daemon_is_dead(home):
    child = home.spawn("exec", TREE)
    pids = tree(home)
    home.kill_daemon()
    child.terminate()
    assert child.wait() == 143
    assert not any(map(processes.alive, pids))


@pytest.mark.slow
def test_a_command_may_handle_two_interrupts_and_the_third_ends_it(home):
    child = home.spawn("exec", "trap 'echo caught' INT; echo ready; while :; do sleep 0.05; done")
    assert child.stdout.readline() == "ready\n"
    for _ in range(2):
        child.send_signal(signal.SIGINT)
        assert child.stdout.readline() == "caught\n"
    child.send_signal(signal.SIGINT)
    assert child.wait() == 137


def test_a_closed_pipe_ends_the_command_quietly(home):
    child = home.spawn("exec", "echo $$; exec yes")
    pid = int(child.stdout.readline())
    child.stdout.close()
    assert (child.stderr.read(), child.wait()) == ("", 141)
    until(lambda: not processes.alive(pid))


def test_json_prints_the_tools_result_and_keeps_the_exit_code(home):
    done = home.run("exec", "--json", "-e", "A=b=c", "-C", "..", "echo $A $PWD; exit 5")
    details = json.loads(done.stdout)["details"]
    assert (done.returncode, details["exitCode"], details["aggregated"]) == (5, 5, f"b=c {home.root}\n")


@pytest.mark.parametrize("options", [["--background"], ["--yield-ms", "10"]])
def test_going_to_the_background_prints_only_the_session_id(home, options):
    done = home.run("exec", *options, "--title", "mine", f"{GATE}; exit 3")
    assert (done.returncode, home.listed(done.stdout.strip())["title"]) == (0, "mine")
    (home.work / "go").touch()
    assert home.wake()["sessionId"] == done.stdout.strip()


def test_a_command_that_beats_its_yield_is_shown_like_any_other(home):
    done = home.run("exec", "--yield-ms", "120000", "echo ran | tee -a runs; exit 3")
    assert (done.returncode, done.stdout, (home.work / "runs").read_text()) == (3, "ran\n", "ran\n")


def test_processes_left_behind_are_reported_and_not_waited_for(home):
    done = home.run("exec", "sleep 1000 & echo $!")
    (row,) = home.process("list")["sessions"]
    assert f"bide process kill {row['sessionId']}" in done.stderr
    assert processes.alive(int(done.stdout))


def test_pty_gives_a_terminal_even_from_a_pipe(home):
    assert home.run("exec", "--pty", "--cols", "50", "stty", "size").stdout == "30 50\n"
    assert "got x" in home.run("exec", "--pty", "-i", "read a; echo got $a", input="x\n").stdout


@pytest.mark.parametrize(
    ("words", "command", "as_json"),
    [
        (["ls", "-l"], "ls -l", False),
        (["--json", "ls", "-l"], "ls -l", True),
        (["make", "--json"], "make", True),
        (["make", "--help"], "make --help", False),
        (["git", "--version"], "git --version", False),
        (["gh", "pr", "list", "--json"], "gh pr list --json", False),
        (["--", "rg", "--json"], "rg --json", False),
        (["a | b", "--json"], "a | b", True),
        (["a|b", "-b", "--json"], "a|b", True),
        (["echo", "two words", "$HOME"], "echo 'two words' '$HOME'", False),
        (["git", "log", "--", "file"], "git log -- file", False),
        (["--", "git", "log", "--", "file"], "git log -- file", False),
    ],
)
def test_which_options_are_bides(words, command, as_json):
    parser = parser_for("exec")
    args = parser.get_default("parse")(parser, words)
    assert (args.command, args.json) == (command, as_json)
