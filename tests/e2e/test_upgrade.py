"""A released bide is left in the middle of its work, and this one is installed over it."""

import json
import subprocess

import pytest

from support import processes
from support.installing import install, lent_environment, released, run, working_tree
from support.model import call
from support.waiting import until

pytestmark = pytest.mark.slow

RELEASES = {"0.1.0": "36303d7"}

# A program that loaded the released library before the upgrade, and still runs after it.
PROGRAM = """
import bide, bide.client.launch
client = bide.Client("program")
client.park("for_event", name="program")
print("parked", flush=True)
wake = next(client.wakes())
print(wake["outcome"], client.exec("echo again")["aggregated"].strip(), flush=True)
"""


class Installation:
    def __init__(self, home, release):
        self.home, self.env = home, lent_environment(home)
        self.programs = install(home, self.env, released(home, RELEASES[release]))

    def upgrade(self):
        install(self.home, self.env, working_tree(self.home))

    def __call__(self, *words):
        return json.loads(run(self.programs / "bide", "--json", *words, env=self.env, cwd=self.home.work))

    def park_an_agent(self, model):
        park = call("park", mode="for_file", path="green", interval="5s")
        model.script(park, call("exec", command="echo deployed >> deploys"), "Deployed.")
        words = ["agent", "-p", "deploy when it is green", "--yes", "--detach"]
        run(self.programs / "bide", *words, env=self.env, cwd=self.home.work)

    def finish_the_agents_task(self, model):
        (self.home.work / "green").touch()
        until(lambda: len(model.requests) == 3, "the agent to carry on", timeout=120)
        until(lambda: [found["state"] for found in self("agent", "--list")] == ["idle"], "the agent to finish")
        assert "matched" in model.requests[1].last
        assert lines(self.home, "deploys") == ["deployed"]


def lines(home, name):
    path = home.work / name
    return path.read_text().splitlines() if path.exists() else []


@pytest.mark.parametrize("release", RELEASES)
def test_an_upgrade_loses_no_terminal_park_schedule_or_parked_agent(home, model, release):
    bide = Installation(home, release)
    bide.park_an_agent(model)
    asking = "echo before; read -p 'Name? ' name; echo hello $name; exit 7"
    terminal = bide("exec", "--pty", "--background", asking)["details"]
    session = terminal["sessionId"]
    bide("route", "--owner", "routed", "--cmd", "cat >> routed")
    bide("park", "for_event", "routed", "--owner", "routed")
    bide("park", "for_process", session)
    bide("park", "for_cmd", "test -e go", "--interval", "5s", "--then", "echo then >> thens")
    timer = bide("park", "delay", "1h")["details"]["token"]
    bide("park-note", timer, "written before")
    bide("schedule", "tick", "--every", "1s", "--run", "echo tick >> ticks")
    until(lambda: lines(home, "ticks"), "the schedule to run")
    command = [bide.programs / "python", "-c", PROGRAM]
    with subprocess.Popen(command, env=bide.env, cwd=home.work, stdout=subprocess.PIPE, text=True) as program:
        try:
            assert program.stdout.readline() == "parked\n"
            old_daemon, parks = home.daemon_pid(), {park["token"] for park in bide("parked")}
            assert len(parks) == 6

            bide.upgrade()

            assert {park["token"] for park in bide("parked") if park["status"] == "waiting"} == parks
            assert not processes.alive(old_daemon) and processes.alive(terminal["pid"])
            bide("signal", "program")
            assert program.stdout.readline() == "matched again\n"
        finally:
            program.kill()

    ticks = len(lines(home, "ticks"))
    until(lambda: len(lines(home, "ticks")) > ticks, "the schedule to run again")
    bide("jobs", "cancel", "tick")

    assert "before\nName?" in bide("process", "screen", session)["details"]["screen"]
    bide("process", "write", session, "Ada\n")
    (home.work / "go").touch()
    bide("resume", timer)
    bide("signal", "routed")
    bide.finish_the_agents_task(model)
    until(lambda: lines(home, "thens") and lines(home, "routed"), "the --then command and the route")

    def park_wakes():
        wakes = [wake for wake in bide("inbox", "--peek") if wake["kind"] == "park"]
        return len(wakes) == 3 and "\n".join(wake["text"] for wake in wakes)

    said = until(park_wakes, "a wake for each park")
    assert "exited with code 7" in said and "hello Ada" in said and "written before" in said
    assert lines(home, "thens") == ["then"]
    assert [json.loads(line)["outcome"] for line in lines(home, "routed")] == ["matched"]


@pytest.mark.parametrize("release", RELEASES)
def test_a_parked_agent_carries_on_if_nobody_runs_bide_after_the_upgrade(home, model, release):
    bide = Installation(home, release)
    bide.park_an_agent(model)
    bide.upgrade()
    bide.finish_the_agents_task(model)
