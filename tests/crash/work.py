"""Mixed work on a real bide, with everything kept that the checker needs."""

import itertools
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

from crash import tasks

import bide
from support.home import BIDE
from support.model import call
from support.waiting import until
from support.web import Reply

COMMANDS = ("foreground", "background", "flood", "descriptors", "terminal", "tree")
PARKS = ("delay", "then", "file", "probe", "url", "event", "watch", "resume", "cancel")
COMMAND_LINES = ("streamed", "waited")
KINDS = (*COMMANDS, *PARKS, *COMMAND_LINES, "schedule")
OWNERS = ("inbox-a", "inbox-b", "by-command", "by-webhook")
STANDING = 50  # parks that wait throughout, and must cost nothing
PATIENCE = float(os.environ.get("BIDE_TEST_PATIENCE", 200))  # seconds. A soak under `nice` may need more.
_IMPORTS = f"{Path(__file__).parent.parent}:{Path(bide.__file__).parent.parent}"


def read_lines(path):
    """A writer that was killed may have left half a line, and the next one goes on from there."""
    lines = []
    for line in path.read_text().splitlines() if path.exists() else ():
        with suppress(ValueError):
            lines.append(json.loads(line))
    return lines


def converse(request):
    """The model: run a command, park, run another, and finish. It keeps no state, so a repeat gets the same reply."""
    name = request.messages[0].text
    replies = sum(message.role == "assistant" for message in request.messages)
    if replies == 0:
        return [call("exec", command=f"echo >> runs/{name}.1", yieldMs=120_000), call("park", mode="delay", duration=1)]
    return call("exec", command=f"echo >> runs/{name}.2", yieldMs=120_000) if replies == 1 else "Done."


class Work:
    def __init__(self, home, model, web):
        self.home, self.model, self.web = home, model, web
        self.owners = {}  # of each task, by its name
        self.children = {}
        self.readers = {}
        self.killed = set()  # the tasks whose clients were killed
        self.ticker = None
        self._numbers = itertools.count()
        for folder in ("runs", "ledger", "typed", "trees", "flags", "heard", "printed", "errors"):
            (home.work / folder).mkdir()
        home.configure("[tools.exec]\nmaxLogBytes = 131072\ncleanupMs = 10800000\n[notify]\ndesktop = false\n")
        home.env |= {"PAGE": web.serve("/page", Reply()), "PYTHONPATH": _IMPORTS}
        model.aside = converse
        self.person = home.new_client(actor="person")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for child in (*self.children.values(), *self.readers.values()):
            child.kill()
            child.wait()

    def prepare(self):
        home = self.home
        home.new_client("by-command").request("route.set", cmd="cat >> heard/by-command")
        home.new_client("by-webhook").request("route.set", url=self.web.serve("/hook", Reply()))
        standing = home.new_client("standing")
        for number in range(STANDING):
            standing.park("delay", duration="10d") if number % 2 else standing.park("for_event", name="never")
        self.keep_reading()

    def tick(self):
        """Start a schedule that runs until the work is settled."""
        run = "echo >> runs/ticker"
        self.ticker = self.home.new_client("inbox-a").request("schedule", name="ticker", every="2s", run=run)["job"]

    def begin(self, kind, owner, **env):
        name = f"{kind}-{next(self._numbers)}"
        self.owners[name] = owner
        agent = [*BIDE, "--owner", owner, "agent", "-p", name, "--yes", "--detach"]
        argv = agent if kind == "agent" else _task(kind, name, owner)
        self.children[name] = self._spawn(name, argv, env)
        return name

    def busy(self):
        return {name: child for name, child in self.children.items() if child.poll() is None}

    def keep_reading(self):
        for owner in OWNERS[:2]:
            if owner not in self.readers or self.readers[owner].poll() is not None:
                self.readers[owner] = self._spawn(owner, _task("reader", owner, owner), {})

    def stop_reading(self):
        for reader in self.readers.values():
            reader.kill()
            reader.wait()

    def _spawn(self, name, argv, env):
        with open(self.home.work / "errors" / name, "a") as errors:
            null = subprocess.DEVNULL
            options = {"cwd": self.home.work, "env": self.home.env | env, "stdin": null, "stdout": null}
            return subprocess.Popen(argv, stderr=errors, **options)

    def settle(self):
        """Finish what killed clients left open, and wait until bide has nothing more to do. Returns what is stuck."""
        self.keep_reading()
        try:
            until(lambda: self.person.request("status") and not self.busy(), timeout=PATIENCE)
            for crash in self.home.crashes.iterdir():
                crash.unlink(missing_ok=True)
            if self.ticker:
                self.person.request("job.pause", job=self.ticker, paused=True)
            self._finish_abandoned()
            # Twice, since work moves from one of these lists to another while they are being read.
            until(lambda: not self._unsettled() and not self._unsettled(), timeout=PATIENCE)
        except AssertionError:
            return [*self.busy(), *self._unsettled()]
        return []

    def _finish_abandoned(self):
        for session in self.sessions():
            name = session.get("title") or ""
            with suppress(bide.Refusal):  # it has just ended
                if session["status"] == "running" and name.startswith("terminal"):
                    self.person.process("write", session["sessionId"], data=f"{tasks.TYPED[-1]}\n")
                elif session["status"] == "running" and name.startswith("tree"):
                    self.person.process("kill", session["sessionId"])
        for job in self.jobs():
            name = job.get("note", "")
            if job["status"] == "waiting" and name in self.killed:
                (self.home.work / "flags" / name).touch()
                self.person.request("signal", name=name)
                if name.startswith(("resume", "cancel")):
                    self.person.request(f"park.{name.partition('-')[0]}", token=job["token"])

    def _unsettled(self):
        status = self.person.request("status")
        left = [f"{count} wakes for {owner}" for owner, count in status["waitingWakes"].items()]
        if left or status["busy"]:
            return left or [f"{status['busy']} sessions"]
        left += [f"conversation {view['title']}" for view in self.conversations() if view["state"] in _UNFINISHED]
        for job in self.jobs():
            if job["owner"] != "standing" and (job["status"] == "waiting" or job.get("running")):
                left.append(f"job {job.get('note') or job.get('name') or job['job']}")
        # A finished command whose caller was killed is adopted a few seconds later.
        listed = {session["sessionId"] for session in self.sessions()}
        return left + [f"session {row[0]}" for row in self.stored(_UNCLAIMED) if row[0] not in listed]

    # What bide says

    def sessions(self):
        return self.person.process("list")["sessions"]

    def conversations(self):
        return self.person.request("conversation.list", limit=10_000)

    def jobs(self):
        jobs, page = [], {"after": 0}
        while (page := self.person.request("job.page", after=page["after"]))["jobs"]:
            jobs += page["jobs"]
        return jobs

    def stored(self, sql):
        with closing(sqlite3.connect(f"file:{self.home.paths.database}?mode=ro", uri=True)) as database:
            return database.execute(sql).fetchall()

    # What really happened

    def runs(self, name):
        path = self.home.work / "runs" / name
        return len(path.read_text()) if path.exists() else 0

    def ledger(self, name):
        return read_lines(self.home.work / "ledger" / name)

    def heard(self, owner):
        if owner == "by-webhook":
            return [json.loads(seen.body) for seen in self.web.seen if seen.target == "/hook" and seen.body]
        return read_lines(self.home.work / "heard" / owner)


_UNFINISHED = ("running", "parked", "approval")
_UNCLAIMED = "SELECT id FROM sessions WHERE active"


def _task(kind, name, owner):
    return [sys.executable, "-m", "crash.tasks", kind, name, owner]
