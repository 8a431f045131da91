"""Commands on a node, through the real ssh and sshd."""

import signal
import subprocess
from pathlib import Path

import pytest

from support import processes
from support.sessions import asking, finish, folder, gate, gone, logged, on_screen, queued, raw_log
from support.sshd import far_fixture, sshd_fixture, unreachable  # noqa: F401
from support.waiting import until


def said(home, command, **fields):
    return finish(home, command, node="far", **fields)["aggregated"].strip()


@pytest.mark.slow
def test_nodes_are_added_listed_and_removed(home, sshd):
    options = ("-F", sshd.config, "--python", sshd.python)
    (sshd.home / ".bashrc").write_text("printf 'a login script that chatters'\n")
    (sshd.home / "my project").mkdir()
    assert "No nodes" in home.run("node", "list").stdout
    assert "bide node add" in home.exec("true", host="node")["error"]
    assert "Added node box (" in home.run("node", "add", "box", "far", "-C", "my project", *options).stdout
    assert home.run("exec", "--host", "node", "pwd").stdout == f"{sshd.home}/my project\n"
    assert home.run("exec", "--node", "box", "exit 3").returncode == 3
    assert 'Did you mean "box"' in home.exec("true", node="bx")["error"]
    assert "exists" in home.run("node", "add", "box", "far", *options).stderr
    home.kill_daemon()
    (view,) = home.json("node", "list", "--check")
    assert (view["name"], view["destination"], view["state"]) == ("box", "far", "connected")

    home.configure("[tools.exec]\nhost = 'node'\n")
    session = home.start("sleep 600")
    pid = home.listed(session)["pid"]
    assert session in home.run("node", "remove", "box").stderr
    assert home.json("node", "remove", "box", "--force")["cleaned"]
    assert (home.listed(session)["status"], processes.alive(pid)) == ("killed", False)
    assert (home.json("node", "list"), sshd.folders()) == ([], [])


@pytest.mark.slow
def test_a_node_that_cannot_be_used_is_refused_with_the_cause_and_no_prompt(home, sshd):
    def refusal(*words):
        done = home.run("node", "add", *words, "-F", sshd.config)
        assert done.returncode == 2
        return done.stderr

    assert "Host key verification failed" in refusal("far", "-o", "UserKnownHostsFile=/dev/null")
    assert "Permission denied" in refusal("far", "-o", "PubkeyAuthentication=no", "-o", "BatchMode=no")
    assert "not found" in refusal("far", "--python", "python0; touch made")
    assert "is not a directory on the node" in refusal("far", "--python", sshd.python, "-C", "nowhere")
    assert not (sshd.home / "made").exists()
    connections = sshd.connections
    for name, destination in (("x", "-oProxyCommand=touch made"), ("x", "far; touch made"), ("a b", "far")):
        done = home.run("node", "add", "-F", sshd.config, "--", name, destination)
        assert (done.returncode, "is not a host" in done.stderr or "one plain word" in done.stderr) == (2, True)
    assert (sshd.connections, home.json("node", "list")) == (connections, [])


def test_a_command_gets_the_nodes_environment_and_directory_and_stays_text(home, far):
    (far.home / "sub").mkdir()
    assert said(home, "echo $WHERE ${BIDE_HOME:-unsent} $GIVEN $BIDE_SHELL; pwd", env={"GIVEN": "$(x) 'é"}).split() == [
        *("node", "unsent", "$(x)", "'é", "exec"),
        str(far.home),
    ]
    for workdir in ("sub", "~/sub", f"{far.home}/sub/"):
        result = finish(home, "pwd", node="far", workdir=workdir)
        assert (result["aggregated"].strip(), result["cwd"], result["node"]) == (*[f"{far.home}/sub"] * 2, "far")
    assert "is not a directory on node far" in home.exec("true", node="far", workdir="none")["error"]
    assert said(home, f"wc -c <<'E'\n{'`$(' * 200_000}\nE") == "600001"
    assert said(home, "printenv NODE_TOKEN") == "***"
    assert said(home, "yes | head -1; cat; ls /dev/fd/").split() == ["y", *"0123"]
    assert finish(home, "exit 137", node="far")["exitCode"] == 137
    assert finish(home, "sh -c 'kill -SEGV $$'", node="far")["exitSignal"] == "SIGSEGV"
    assert finish(home, "no-such-program", node="far")["failureKind"] == "not-found"
    assert finish(home, "sleep 600", node="far", timeout=0.2)["timedOut"]
    approval = home.exec("make", node="far", ask="always")["approvals"][0]
    assert (approval["host"], approval["cwd"]) == ("node:far", "~")
    until(lambda: not far.folders(), "the node to be cleaned")
    assert far.connections == 1

    home.configure("[tools.exec]\nhost = 'sandbox'\n[tools.elevated]\nenabled = true\n")
    assert said(home, "echo $WHERE", elevated=True) == "node"


@pytest.mark.slow
def test_every_process_action_works_on_a_node(home, far):
    session = home.start("seq 300; read name; echo hello $name; cat", node="far")
    asking(home, session)
    assert home.process("log", session, offset=9, limit=2)["output"] == "10\n11\n"
    assert home.process("poll", session)["output"].endswith("300\n")
    assert home.process("write", session, data="Ada\n", timeout=30_000)["output"] == "hello Ada\n"
    home.process("write", session, eof=True)
    assert home.ended(session)["exitCode"] == 0
    assert home.process("clear", session)["removed"]

    query = r"printf '\033[5;9H\033[6n'; read -rsdR at; echo at ${at#*[}; bash --norc"
    session = home.start(query, node="far", pty=True)
    on_screen(home, session, "at 5;9")
    asking(home, session)
    home.process("resize", session, cols=100, rows=40)
    home.process("paste", session, text="stty size; sh -c 'echo $((6 * 7)); exec sleep 600'")
    home.process("submit", session)
    assert "40 100" in on_screen(home, session, "42")
    home.process("send-keys", session, keys=["C-c"])
    asking(home, session)
    with home.terminal("attach", session) as terminal:
        terminal.wait_for("42")
        terminal.enter("echo $((7 * 8)) on $WHERE")
        terminal.wait_for("56 on node")
    pid = home.listed(session)["pid"]
    home.process("remove", session, signal="KILL")
    gone(pid)

    session = home.start("setsid sleep 99 & echo $!; (setsid sleep 98 & echo $!); echo ready; wait", node="far")
    pids = map(int, logged(home, session, "ready").split()[:2])
    assert home.process("kill", session)["status"] == "killed"
    assert not any(map(processes.alive, pids))
    result = finish(home, "sleep 600 & echo $!", node="far")
    assert result["leftovers"] == 1
    home.process("kill", result["sessionId"])
    assert not processes.alive(int(result["aggregated"]))
    until(lambda: not far.folders(), "the node to be cleaned")


@pytest.mark.slow
def test_a_session_survives_a_cut_in_mid_output_and_a_dead_daemon_and_wakes_once(home, far):
    chatter = "n=0; until [ -e go ]; do echo $((n += 1)); sleep 0.005; done; seq $((n + 1)) 200000; touch over; exit 7"
    session = home.start(chatter, node="far", stdin=False)
    pid = home.listed(session)["pid"]
    logged(home, session, "20\n")
    far.cut()
    assert unreachable(home, session)["status"] == "running"
    assert "node far, which is unreachable" in home.process("poll", session)["text"]
    assert "unreachable" in home.run("process", "list").stdout
    assert "nothing was sent" in home.process("kill", session)["error"]
    assert "nothing was started" in home.exec("touch never", node="far")["error"]
    (far.home / "go").touch()
    gone(pid)
    home.kill_daemon()
    unreachable(home, session)
    assert not queued(home)

    far.mend()
    assert home.ended(session)["exitCode"] == 7
    assert raw_log(home, session) == b"".join(b"%d\n" % n for n in range(1, 200_001))
    wake = home.wake()
    assert (wake["sessionId"], "on node far exited with code 7" in wake["text"]) == (session, True)
    assert wake["text"].endswith("200000")
    until(lambda: not far.folders(), "the node to be cleaned")
    home.kill_daemon()
    assert home.process("log", session, offset=0, limit=1)["output"] == "1\n"
    assert (queued(home), (far.home / "never").exists()) == (0, False)


def test_output_past_the_cap_while_away_keeps_its_head_tail_and_line_numbers(home, far):
    home.configure("[tools.exec]\nmaxLogBytes = 160000\n")
    session = home.start(f"seq 10000; {gate()}; seq 10001 500000", node="far")
    pid = home.listed(session)["pid"]
    logged(home, session, "10000\n")
    far.cut()
    (far.home / "go").touch()
    gone(pid)
    far.mend()
    home.ended(session)
    assert home.process("log", session, offset=0, limit=1)["output"] == "1\n"
    page = home.process("log", session, offset=499_000, limit=1)
    assert (page["output"], page["totalLines"]) == ("499001\n", 500_000)
    assert "were dropped" in home.process("poll", session)["aggregated"]

    flood = home.start("yes flood", node="far")
    logged(home, flood, "flood")
    assert said(home, "echo quick") == "quick"
    assert home.process("kill", flood)["status"] == "killed"
    assert sum(path.stat().st_size for path in folder(home, flood).glob("log.*")) <= 160_000


@pytest.mark.slow
def test_a_start_in_doubt_is_never_repeated(home, far):
    runs = far.home / "runs"
    call = {"command": "echo ran >> runs", "node": "far", "yieldMs": 120_000}
    for point in ("before-spawn", "after-spawn"):
        home.crash_at(point)
        assert (home.tool("exec", call)["status"], runs.read_text()) == ("completed", "ran\n")
        runs.write_text("")

    # The order arrives, but no word of it comes back.
    assert said(home, "rm -f runs; echo connected") == "connected"
    far.deaf = True
    home.park("for_cmd", cmd="echo ran >> runs", node="far", probe_now=True, interval="5s")
    until(runs.exists, "the probe")
    far.cut()
    far.mend()
    assert (home.wake()["outcome"], runs.read_text()) == ("matched", "ran\n")


@pytest.mark.slow
def test_parks_follow_a_node_through_a_cut_and_keep_their_deadlines(home, far):
    session = home.start(f"{gate()}; echo listening; sleep 600", node="far")
    home.park("for_process", sessionId=session, success_when="listening", note="process")
    home.park("for_cmd", cmd="cat go; echo $WHERE", node="far", interval="5s", success_when="there\nnode", note="cmd")
    home.park("for_cmd", cmd="echo $$ > hung; sleep 600", node="far", probe_now=True, deadline="5s", note="hung")
    hung = int(until(lambda: (far.home / "hung").exists() and (far.home / "hung").read_text(), "the probe"))
    far.cut()
    wake = home.wake()
    assert (wake["outcome"], "hung" in wake["text"], "unreachable" in wake["text"]) == ("timeout", True, True)
    (far.home / "go").write_text("there\n")
    far.mend()
    wakes = until(lambda: len(found := home.client.inbox(1, peek=True)) == 2 and found, "both wakes")
    assert [wake["outcome"] for wake in wakes] == ["matched", "matched"]
    gone(hung)


@pytest.mark.slow
def test_what_is_ended_while_the_node_is_away_dies_when_it_is_back(home, far):
    session = home.start("sleep 600", node="far")
    pid = home.listed(session)["pid"]
    foreground = home.spawn("exec", "--node", "far", "echo $$; sleep 600")
    other = int(foreground.stdout.readline())
    far.cut()
    assert "node far is unreachable" in foreground.stderr.readline()
    foreground.send_signal(signal.SIGINT)
    assert foreground.wait() == 130
    assert "once its node is back" in home.process("remove", session)["text"]
    home.kill_daemon()
    assert (home.process("list")["sessions"], processes.alive(pid), processes.alive(other)) == ([], True, True)
    far.mend()
    gone(pid, other)
    until(lambda: not far.folders(), "the node to be cleaned")


def test_piped_input_arrives_whole_across_a_cut(home, far):
    child = home.spawn("exec", "-i", "--node", "far", "cat", stdin=subprocess.PIPE)
    print("one", file=child.stdin, flush=True)
    assert child.stdout.readline() == "one\n"
    far.cut()
    assert "unreachable" in child.stderr.readline()
    print("two", file=child.stdin, flush=True)
    child.stdin.close()
    far.mend()
    assert (child.stdout.read(), child.wait()) == ("two\n", 0)


@pytest.mark.slow
def test_a_session_is_lost_when_its_holder_dies_or_its_node_is_given_up(home, far):
    session = home.start("echo so far; exec sleep 600", node="far")
    logged(home, session, "so far")
    pid = home.listed(session)["pid"]
    processes.kill(processes.parent(pid))
    wake = home.wake()
    assert (wake["outcome"], "so far" in wake["text"]) == ("lost", True)
    home.process("kill", session)
    gone(pid)

    session = home.start("sleep 600", node="far")
    listing = Path(home.paths.state, "nodes.json")
    whole = listing.read_text()
    listing.write_text(whole[:20])
    home.kill_daemon()
    assert "nodes.json cannot be read" in home.process("poll", session)["text"]
    far.cut()
    listing.write_text(whole)
    assert home.json("node", "remove", "far", "--force")["abandoned"] == [session]
    assert "may still be running" in home.wake()["text"]
