import json
import sys

import pytest

from support.waiting import until


def test_the_list_shows_each_session_on_one_line_with_what_it_needs(home):
    assert home.run("process").stdout == "No sessions.\n"
    failed = home.start("echo one\nexit 3")
    asking = home.start("read x", title="ask\x1b[31m")
    other = home.new_client("ci").tool("exec", {"command": "sleep 1000", "background": True})["details"]["sessionId"]
    home.ended(failed)
    until(lambda: home.listed(asking)["waitingForInput"])
    text = home.run("process", "list").stdout
    heading, *rows = text.splitlines()
    assert heading.split() == ["ID", "STATUS", "TIME", "OWNER", "NAME", "COMMAND"]
    assert [row.split()[:2] for row in rows] == [[other, "running"], [asking, "input"], [failed, "exit"]]
    assert rows[2].index("echo one exit 3") == heading.index("COMMAND")
    assert "\x1b" not in text
    assert other not in home.run("process", "--owner", "cli").stdout


@pytest.mark.parametrize(("env", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)])
def test_on_a_terminal_the_list_fits_and_is_coloured_unless_that_is_unwanted(home, env, coloured):
    home.start("sleep 1000 # " + "漢字" * 100, title="題名" * 30)
    with home.terminal("process", env=env, cols=60) as terminal:
        assert terminal.wait() == 0
        assert len(terminal.screen().strip().splitlines()) == 2
        assert (b"\x1b[" in terminal.raw) == coloured


def test_log_and_poll_put_only_the_output_on_stdout(home):
    session = home.start("seq 300")
    home.ended(session)
    done = home.run("process", "log", session[:4])
    assert done.stdout.split() == [str(n) for n in range(101, 301)]
    assert "of 300 lines" in done.stderr
    assert home.run("process", "log", session, "--offset", "0", "-n", "2").stdout == "1\n2\n"
    assert home.run("process", "log", session, "--grep", "^29[89]").stdout == "298\n299\n"
    assert len(home.run("process", "poll", session).stdout.split()) == 300
    assert home.run("process", "poll", session).stdout == ""


@pytest.mark.slow
def test_each_input_action_takes_its_text_as_words(home):
    session = home.start("cat > typed; stty size", pty=True)
    for words in (
        ["write", session, "two", "words"],
        ["write", session, "--data", "exact"],
        ["submit", session],
        ["paste", session, "--", "--pasted"],
        ["send-keys", session, "Space", "key", "Enter"],
        ["resize", session, "70", "20"],
    ):
        assert home.run("process", *words).returncode == 0, words
    home.run("process", "write", session, "-", "--eof", input="piped\n")
    home.ended(session)
    assert (home.work / "typed").read_text() == "two words\nexact\n--pasted key\npiped\n"
    assert "20 70" in home.run("process", "screen", session).stdout


def test_kill_and_clear_say_what_they_did_and_refusals_exit_2(home):
    session = home.start("sleep 1000")
    for words, advice in [(["clear", session], "remove"), (["kil", session], '"kill"'), (["log", "zzz"], "zzz")]:
        done = home.run("process", *words)
        assert (done.returncode, done.stdout, advice in done.stderr) == (2, "", True)
    assert "killed" in home.run("process", "kill", session).stdout
    assert home.json("process", "clear", session)["details"]["removed"]


def test_follow_goes_on_to_the_exit_across_a_killed_daemon_and_takes_nothing_from_the_owner(home):
    session = home.start(r"seq 5; printf '10%%'; read; printf '\r\033[1m100%%\033[m\nlast'; exit 3")
    until(lambda: "10%" in home.listed(session)["tail"])
    follower = home.spawn("process", "log", session, "--follow", "-n", "2")
    assert follower.stdout.readline() == "5\n"
    home.kill_daemon()
    home.process("write", session, data="\n")
    assert (follower.stdout.read(), follower.wait()) == ("100%\nlast", 0)
    assert "exited with code 3" in follower.stderr.read()
    assert home.process("poll", session)["output"].startswith("1\n")


def test_follow_leaves_out_nothing_of_a_burst(home):
    session = home.start("echo ready; read; seq -f '€%.0f' 400000")
    follower = home.spawn("process", "log", session, "-f")
    assert follower.stdout.readline() == "ready\n"
    home.process("write", session, data="\n")
    home.ended(session)
    whole = follower.stdout.read() == "".join(f"€{n}\n" for n in range(1, 400001))
    assert whole


def test_follow_redraws_a_progress_line_on_a_terminal(home):
    session = home.start(r"printf 'working 10%%'; read; printf '\r\033[Kdone'")
    with home.terminal("process", "log", session, "-f") as terminal:
        terminal.wait_for("working 10%")
        home.process("write", session, data="\n")
        assert terminal.wait() == 0
        assert terminal.screen().splitlines()[:2] == ["done", f"[{session} exited with code 0]"]


def test_follow_with_json_prints_a_line_for_each_piece(home):
    session = home.start("echo hi")
    pieces = [json.loads(line) for line in home.run("process", "log", session, "-f", "--json").stdout.splitlines()]
    assert ("".join(piece["output"] for piece in pieces), pieces[-1]["ended"]) == ("hi\n", "exited with code 0")


def test_follow_ends_quietly_when_its_reader_leaves_and_the_command_goes_on(home):
    # Only Linux tells a writer that the reader has gone before its next write.
    session = home.start("echo ready; sleep 1000" if sys.platform == "linux" else "yes ready")
    follower = home.spawn("process", "log", session, "-f")
    assert follower.stdout.readline() == "ready\n"
    follower.stdout.close()
    assert (follower.stderr.read(), follower.wait()) == ("", 141)
    assert home.listed(session)["status"] == "running"
