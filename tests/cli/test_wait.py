import socket

import pytest

from bide.cli import targets
from bide.core.errors import Refusal
from support.board import overview
from support.waiting import until
from support.web import Reply


def waiting(home, count=1):
    return until(lambda: len(found := overview(home)["waiting"]) >= count and found, "the park")


@pytest.mark.parametrize(
    ("word", "condition"),
    [
        (":8080", {"mode": "for_port", "host": "localhost", "port": 8080}),
        ("db.internal:5432", {"mode": "for_port", "host": "db.internal", "port": 5432}),
        ("127.0.0.1:22", {"mode": "for_port", "host": "127.0.0.1", "port": 22}),
        ("tcp:8080", {"mode": "for_port", "host": "localhost", "port": 8080}),
        ("tcp:db:5432", {"mode": "for_port", "host": "db", "port": 5432}),
        ("localhost:8080/health", {"mode": "for_url", "url": "http://localhost:8080/health"}),
        ("HTTPS://example.com", {"mode": "for_url", "url": "HTTPS://example.com"}),
        ("./5m", {"mode": "for_file", "path": "./5m"}),
        ("~/done", {"mode": "for_file", "path": "~/done"}),
        ("5m", {"mode": "delay", "duration": "5m"}),
        ("90", {"mode": "delay", "duration": "90"}),
        ("02:00", {"mode": "until", "when": "02:00"}),
        ("friday 17:00", {"mode": "until", "when": "friday 17:00"}),
        ("2030-01-02T15:04:00Z", {"mode": "until", "when": "2030-01-02T15:04:00Z"}),
        ("build", None),
    ],
)
def test_a_target_is_told_from_its_spelling(word, condition):
    assert (targets.by_spelling(word) or targets.by_time(word)) == condition


@pytest.mark.parametrize(("word", "advice"), [("8080", ":8080 for the port"), ("0900", "09:00 for the time")])
def test_a_number_that_could_be_several_things_is_refused(word, advice):
    with pytest.raises(Refusal, match=advice):
        targets.by_time(word)


def test_several_targets_are_all_waited_for_and_probed_at_once(home, web):
    url = web.serve("/", Reply(200, "ok"))
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        child = home.spawn("wait", url, f"127.0.0.1:{server.getsockname()[1]}", "./flag", "--interval", "5s")
        until(lambda: "matched" in waiting(home)[0]["detail"], "the first probe")
        server.listen()
        assert child.poll() is None
        (home.work / "flag").touch()
        said = child.communicate(timeout=60)[0]
    assert (child.returncode, said.count("\n")) == (0, 1)
    assert home.client.inbox() == []


def test_the_first_probes_come_sooner_than_a_parks_shortest_interval(home, web):
    url = web.serve("/", Reply(503, "starting"))
    home.spawn("wait", url)
    (park,) = waiting(home)
    until(lambda: len(web.seen) >= 2, "a second probe")
    view = home.client.request("job.show", job=park["job"])
    assert view["probes"] >= 1 and view["nextProbeAt"]
    assert "HTTP 503" in view["lastProbe"]


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["0.1s"], 0, "Waited"),
        (["./missing", "--timeout", "0.2s"], 124, "No such file"),
        (["1h", "--timeout", "0.2s"], 124, "timeout"),
        (["--any", "1h", "."], 0, "matched"),
        (["passes"], 0, "code 0"),
        (["fails"], 1, "the cause"),
        (["passes", "fails"], 1, "code 3"),
        (["tea", "--timeout", "0.2s"], 124, "still waiting"),
        (["0.1s", "--then", "echo next; exit 7"], 7, "next"),
    ],
)
def test_it_exits_as_a_park_does(home, arguments, code, words):
    home.start("true", title="passes")
    home.start("echo the cause; exit 3", title="fails")
    home.park("delay", duration="1h", note="tea")
    done = home.run("wait", *arguments)
    assert done.returncode == code and words in done.stdout, done
    assert code or done.stdout.count("\n") <= 3


def test_it_says_each_thing_once(home):
    home.start("true", title="build")
    waited, ended = home.run("wait", "build").stdout.splitlines()
    assert "session" not in waited and ended.endswith('("build") exited with code 0')
    assert home.run("wait", "./missing", "1h", "--timeout", "0.2s").stdout.count("No such file") == 1


def test_waiting_for_anothers_park_leaves_its_wake_alone(home):
    bot = home.new_client("bot")
    token = bot.tool("park", {"mode": "for_event", "name": "go"})["details"]["token"]
    child = home.spawn("wait", token[:8])
    home.run("signal", "go")
    assert child.wait(60) == 0
    assert bot.inbox()[0]["token"] == token


def test_waiting_for_anothers_command_leaves_its_wake_alone(home):
    bot = home.new_client("bot")
    session = bot.tool("exec", {"command": "read; echo done", "background": True})["details"]["sessionId"]
    child = home.spawn("wait", session)
    waiting(home)
    bot.tool("process", {"action": "write", "sessionId": session, "data": "\n"})
    assert child.wait(60) == 0
    until(lambda: any("exited with code 0" in wake["text"] for wake in bot.inbox(1)), "its owner's wake")


@pytest.mark.parametrize(("sequel", "left"), [([], 0), (["--then", "true"], 1)])
def test_ctrl_c_calls_it_off_unless_something_is_to_follow(home, sequel, left):
    with home.terminal("wait", "1h", *sequel) as terminal:
        terminal.wait_for(" left")
        terminal.type("\x03")
        assert terminal.wait() == 130
    assert len(overview(home)["waiting"]) == left
