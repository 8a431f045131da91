"""Waiting in a loop, from each front."""

import json
import os
import re

from support.github import github_fixture  # noqa: F401
from support.model import call
from support.programs import need
from support.scenes import conversation
from support.waiting import until

SERVER = "require('http').createServer().listen(0, '127.0.0.1', () => console.log('ready, version {0}')); {1}\n"


def test_an_agent_hears_of_each_rebuild_and_error_of_a_dev_server_once_across_a_crash(home, model):
    def edit(version, extra=""):
        with open(home.work / "server.js", "r+") as file:  # in one write, so that there is one rebuild
            file.write(SERVER.format(version, extra).rjust(200))

    def follow(request):
        session = re.search(r"session (\w+)", request.last)[1]
        return call("park", mode="for_process", sessionId=session, repeat=True, cooldown=0, success_when=matcher)

    def heard():
        return re.findall(r"(?m)^> (.*)", "\n".join(message.text for message in model.requests[-1].messages))

    (home.work / "server.js").touch()
    edit(0)
    matcher = r"body matches:^ready|^\w*Error"
    model.script(call("exec", command=f"{need('node')} --watch server.js", background=True, timeout=0, stdin=False))
    model.script(follow, *["Noted."] * 6)
    assert home.run("agent", "-p", "watch the server", "--yes", "--detach").returncode == 0
    until(lambda: len(heard()) == 1, "the first start")
    edit(1)
    until(lambda: len(heard()) == 2, "the first rebuild")
    conversation(home, "idle")
    armed = home.crash_at("after-repeat")
    edit(2, "missing();")
    until(lambda: not armed.exists(), "the crash")
    until(lambda: len(heard()) == 3, "the error, with no client to bring the daemon back")
    edit(3)
    until(lambda: len(heard()) == 4, "the last rebuild")
    conversation(home, "idle")
    assert heard() == [
        "ready, version 0",
        "ready, version 1",
        "ReferenceError: missing is not defined",
        "ready, version 3",
    ]


def test_every_wakes_the_same_conversation_until_the_agent_cancels_it(home, model):
    def cancel(request):
        assert "look at the queue" in request.last
        return call("park", mode="cancel", token=re.search(r"Park (\w{32})", request.last)[1])

    model.script(call("park", mode="every", interval="5s", note="look at the queue"), "Set up.", cancel, "Done.")
    model.script("Nothing more.")  # for a turn that came while a slow machine was cancelling
    home.run("agent", "-p", "check the queue now and then", "--yes", "--detach")
    until(lambda: len(model.requests) >= 4, "the cancel")
    assert "check the queue" in model.requests[3].messages[0].text and "is cancelled" in model.requests[3].results[-1]


def test_the_command_line_prints_each_event_as_it_comes(home):
    (log := home.work / "log").write_text("error one\n")
    options = ["--success-when", "error", "--fail-when", "FATAL", "--repeat", "--cooldown", "0", "--wait"]
    waiter = home.spawn("--json", "park", "for_file", "log", *options, "--else", "echo $BIDE_OUTCOME > else")
    assert "error one" in json.loads(waiter.stdout.readline())["text"]
    with log.open("a") as file:
        file.write("error two\nFATAL\n")
    rest = waiter.communicate(timeout=120)[0]
    assert waiter.returncode == 1 and "error two" in rest and (home.work / "else").read_text() == "failed\n"


def test_a_waiting_client_is_not_found_by_its_own_probe(home):
    name = f"job-{os.urandom(8).hex()}"
    need("pgrep")
    done = home.run("park", "for_cmd", f"! pgrep -f {name}", "--probe-now", "--deadline", "0", "--wait")
    assert done.returncode == 0, done.stdout


def test_ci_from_the_command_line_and_the_library(home, github):
    github.run(github.head, "lint", "success")
    github.run(github.head, "test", "failure", log="FAILED test_login")
    assert home.run("park", "ci", "main", "--checks", "lint", "--wait").returncode == 0
    home.client.park("for_ci", repo="acme/app")
    assert "> FAILED test_login" in home.wake()["text"]
