"""What waiting costs in bide: many parks, a restart, a cold call, and the model's requests."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from subprocess import PIPE

from peers import INSTALLED, Bare, Bide, cpu_seconds, timed

from support.model import ScriptedModel, call
from support.model_wire import tokens

BIDE = str(Path(sys.executable).with_name("bide"))


def add_parks(tool, count):
    for number in range(count):
        tool.client.park("delay", duration=86400 + number % 86400, note="check the deploy")


def idle_parks(root):
    with Bide(root) as tool:
        add_parks(tool, 10_000)
        time.sleep(2)
        before = cpu_seconds(tool.pid)
        time.sleep(30)
        return {"MB": tool.megabytes(), "% of a core": (cpu_seconds(tool.pid) - before) / 30 * 100}


def restart_to_wake(tool):
    token = tool.client.park("delay", duration=1)["token"]
    os.kill(tool.pid, signal.SIGKILL)
    time.sleep(1.1)
    began = time.perf_counter()
    assert tool.client.inbox(60)[0]["token"] == token
    return time.perf_counter() - began


def restart(root):
    with Bide(root) as few, Bide(root) as many:
        add_parks(few, 100)
        add_parks(many, 100_000)
        small, large = zip(*((restart_to_wake(few), restart_to_wake(many)) for _ in range(7)), strict=True)
    return {"bide": median(large) / median(small)}


def file_to_wake(root):
    """wait-on has its defaults, and then the quickest settings that it takes."""

    def with_bide(path):
        tool.client.park("for_file", path=str(path))
        return lambda: next(tool.wakes)

    def with_wait_on(*options):
        program = INSTALLED / "node_modules" / "wait-on" / "bin" / "wait-on"
        return lambda path: subprocess.Popen(["node", program, *options, f"file:{path}"], env=tool.env).wait

    def measure(begin):
        wait = begin(path := tool.home / os.urandom(4).hex())
        time.sleep(1.5 + chance.random())
        return timed(lambda: (path.touch(), wait()))

    with Bide(root) as tool, Bare(root) as bare:
        tools = {"bide": with_bide, "wait-on": with_wait_on(), "wait-on -i 1 -w 1": with_wait_on("-i", "1", "-w", "1")}
        chance = random.Random(0)
        rounds = [[measure(begin) for begin in tools.values()] for _ in range(7)]
        unit = median(timed(bare.run, "true") for _ in range(200))
    return {name: median(seconds) / unit for name, *seconds in zip(tools, *rounds, strict=True)}


def cold_call(root):
    with Bide(root) as tool:
        bare, ours = [sys.executable, "-c", "import socket, json"], [BIDE, "tool", "exec", '{"command": "true"}']
        python, bide = zip(*((timed(tool.call, *bare), timed(tool.call, *ours)) for _ in range(100)), strict=True)
    return {"bide": median(bide) / median(python)}


def mcp_start(root):
    """Until the tools are listed, and the hook's whole run on two commands that are not turned back."""
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "host", "version": "1"}}
    opening = [{"id": 1, "method": "initialize", "params": hello}, {"method": "notifications/initialized"}]
    lines = [json.dumps({"jsonrpc": "2.0", **line}) + "\n" for line in [*opening, {"id": 2, "method": "tools/list"}]]

    def until_printed(argv, text, count):
        began = time.perf_counter()
        with subprocess.Popen(argv, env=tool.env, cwd=tool.home, stdin=PIPE, stdout=PIPE, text=True) as child:
            child.stdin.write(text)
            child.stdin.close()
            for _ in range(count):
                child.stdout.readline()
            seconds = time.perf_counter() - began
            child.kill()
        return seconds

    mcp = [sys.executable, "-P", "-m", "bide", "mcp"]  # as `bide setup` writes it
    runs = {
        "python": ([sys.executable, "-c", "pass"], "", 1),
        "tools listed": ([*mcp, "--host", "codex"], "".join(lines), 2),
        "steering hook": ([*mcp, "--steer", "codex"], '{"tool_input": {"command": "git status"}}', 1),
        "with a short sleep": ([*mcp, "--steer", "codex"], '{"tool_input": {"command": "sleep 1; make"}}', 1),
    }
    with Bide(root) as tool:
        rounds = [[until_printed(*run) for run in runs.values()] for _ in range(100)]
    python, *ours = map(median, zip(*rounds, strict=True))
    ratios = {name: seconds / python for name, seconds in zip(list(runs)[1:], ours, strict=True)}
    return ratios | {"ms for the bare Python": python * 1000}


def model_requests(root, seconds):
    """The scripted model waits for one command by parking, and then by polling 60 times, as if every 30 s."""

    def session(request):
        return request.text.partition("as session ")[2].split()[0]

    def park(request):
        return call("park", mode="for_process", sessionId=session(request))

    def poll(request):
        return call("process", action="poll", sessionId=session(request))

    def during(seconds, *waiting):
        with Bide(root) as tool, ScriptedModel() as model:
            model.script(call("exec", command=f"sleep {seconds}", background=True, timeout=0), *waiting, "Done.")
            argv = [BIDE, "agent", "--yes", "-p", "Run the build, and tell me when it has finished."]
            subprocess.run(argv, env=tool.env | model.env(), cwd=tool.home, capture_output=True, check=True)
        assert not model.problems, model.problems
        # The first starts the command, the second begins the wait, and the last hears that it is over.
        return model.requests[2:-1]

    parked, polled = during(seconds, park), during(1800, *[poll] * 61)
    return {
        "requests, parked": len(parked),
        "requests, polling": len(polled),
        "input tokens, parked": sum(tokens(json.dumps(request.body)) for request in parked),
        "input tokens, polling": sum(tokens(json.dumps(request.body)) for request in polled),
    }


def due_together(root):
    """The seconds are those of the clock, since a timer's lateness has nothing to be a ratio to."""
    with Bide(root) as tool:
        pace = timed(add_parks, tool, 100) / 100
        due = time.time() + 3 + pace * 5000 * 2
        for _ in range(5000):
            tool.client.park("until", when=datetime.fromtimestamp(due, UTC).isoformat())
        time.sleep(due - time.time())
        before, calls = cpu_seconds(tool.pid), []
        while time.time() < due + 600:
            began = time.perf_counter()
            pending = tool.client.request("status")["pendingJobs"]
            calls.append(time.perf_counter() - began)
            if pending == 100:
                break
            time.sleep(0.05)
        late, cpu = time.time() - due, cpu_seconds(tool.pid) - before
    return {"seconds late, the last": late, "seconds of CPU": cpu, "slowest other call, in ms": max(calls) * 1000}


def million_parks(root):
    with Bide(root) as tool:
        add_parks(tool, 999_999)
        time.sleep(70)  # past a turn of each chore
        before = cpu_seconds(tool.pid)
        time.sleep(60)
        idle = {"MB": tool.megabytes(), "% of a core": (cpu_seconds(tool.pid) - before) / 60 * 100}
        due = time.time() + 2
        tool.client.park("until", when=datetime.fromtimestamp(due, UTC).isoformat())
        next(tool.wakes)
        return idle | {"ms late, a due one": (time.time() - due) * 1000}
