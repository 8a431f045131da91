import json
import re
import signal

import pytest

from support.waiting import until
from support.web import Reply, web_fixture  # noqa: F401


def only_park(home):
    (view,) = until(lambda: home.park("list")["parks"], "the park")
    return view


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["delay", "0.1"], 0, "elapsed"),
        (["for_cmd", "true", "--probe-now"], 0, "matched"),
        (["for_cmd", "exit 3", "--probe-now", "--fail-when", "exit=3", "--then", "touch ran"], 1, "failed"),
        (["for_file", "missing", "--deadline", "0.1", "--then", "touch ran"], 124, "timeout"),
        (["until", "in", "0.1s", "--then", "echo from then; exit 9"], 9, "from then"),
    ],
)
def test_wait_exits_as_the_park_ended_and_takes_the_wake(home, arguments, code, words):
    done = home.run("park", *arguments, "--wait")
    assert done.returncode == code and words in done.stdout
    assert not (home.work / "ran").exists()
    assert home.client.inbox() == []


@pytest.mark.parametrize(("command", "code"), [("resume", 0), ("cancel-park", 1), ("gc", 1)])
def test_wait_outlives_the_daemon_and_ends_with_the_park(home, command, code):
    waiting = home.spawn("park", "delay", "1h", "--wait")
    token = only_park(home)["token"]
    home.kill_daemon()
    assert home.run(*(["parked", "gc", "0"] if command == "gc" else [command, token[:8]])).returncode == 0
    assert waiting.wait(60) == code


def test_wait_exits_1_on_an_error(home):
    waiting = home.spawn("park", "for_event", "go", "--then", "touch ran", "--wait")
    only_park(home)
    home.configure('[policy]\ndeny = ["touch"]')
    home.run("signal", "go")
    assert "denied" in waiting.communicate(timeout=60)[0] and waiting.returncode == 1


def test_wait_with_json_prints_one_object(home):
    done = home.run("park", "delay", "0", "--then", "echo hi; exit 3", "--wait", "--json")
    view = json.loads(done.stdout)
    assert (done.returncode, view["outcome"], view["thenResult"]["aggregated"].strip()) == (3, "elapsed", "hi")


def test_the_wake_reaches_then_as_text(home):
    hostile = "$(touch pwned) `touch pwned` '; touch pwned; \" é"
    (home.work / "body").write_text(hostile)
    then = 'cat > stdin; echo "$BIDE_OUTCOME $BIDE_TOKEN"; printf %s "$BIDE_WAKE" > variable'
    done = home.run("park", "for_cmd", "cat body", "--probe-now", "--note", "\udcff", "--then", then, "--wait")
    assert re.fullmatch("matched [0-9a-f]{32}\n", done.stdout)
    assert hostile in (home.work / "stdin").read_text() and hostile in (home.work / "variable").read_text()
    assert not (home.work / "pwned").exists()


def test_then_runs_with_nobody_waiting(home):
    done = home.run("park", "delay", "0.1", "--then", "echo $COLOUR > seen", env={"COLOUR": "red"})
    assert 'On success it runs "echo $COLOUR > seen"' in done.stdout
    until(lambda: (home.work / "seen").exists() and (home.work / "seen").read_text() == "red\n")


def test_wait_shows_progress_on_a_terminal_and_clears_it(home, web):
    url = web.serve("/", Reply(503, "warming\x1b[2J up " * 20))
    with home.terminal("park", "for_url", url, "--probe-now", "--interval", "10m", "--wait") as terminal:
        terminal.wait_for(re.compile(r"waiting, \w+ left; probe 1: HTTP 503 warming up"))
        home.run("resume", only_park(home)["token"])
        assert terminal.wait() == 0
        assert "ended: manual" in terminal.contents() and " left; probe" not in terminal.contents()


def test_an_interrupt_leaves_the_park_and_says_how_to_end_it(home):
    with home.terminal("park", "delay", "1h", "--wait") as terminal:
        terminal.wait_for(" left")
        terminal.type("\x03")
        terminal.wait_for("bide cancel-park")
        assert terminal.wait() in (130, -signal.SIGINT)
    assert only_park(home)["status"] == "waiting"


def test_flags_reach_the_probe(home, web):
    url = web.serve("/", Reply(202, "queued"))
    flags = ["--method", "POST", "-H", "X-Key: ${KEY}", "--body", "hi", "--success-when", "status=202"]
    assert home.run("park", "http", url, *flags, "--probe-now", "--wait", env={"KEY": "k"}).returncode == 0
    assert (web.seen[0].method, web.seen[0].headers["x-key"], web.seen[0].body) == ("POST", "k", b"hi")


def test_groups_are_written_as_words_or_json(home):
    nested = json.dumps({"mode": "any", "of": [{"mode": "delay", "duration": 0}, {"mode": "for_event", "name": "x"}]})
    done = home.run("park", "all", "for_cmd 'echo $A' -e A=1 --success-when 1", nested, "--probe-now", "--wait")
    assert done.returncode == 0 and "all of 3 conditions" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["dleay", "5m"], 'Did you mean "delay"'),
        (["delay"], "duration is required"),
        (["any", "{broken"], "cannot be read"),
        (["any", "delay 5m --wait"], "belong to the whole park"),
        (["list", "--then", "true"], "--then goes with"),
        (["delay", "5m", "--then", ""], "--then is empty"),
    ],
)
def test_mistakes_exit_2_with_the_cause(home, arguments, words):
    done = home.run("park", *arguments)
    assert done.returncode == 2 and words in done.stderr
