"""Mixed work under random `kill -9`. `scripts/soak --help` says how to run it."""

import argparse
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

from crash.guarantees import FAULTS, check
from crash.work import KINDS, OWNERS, PATIENCE, Work

from support import processes
from support.home import Home
from support.model import ScriptedModel
from support.processes import command_line
from support.waiting import until
from support.web import Web

# A kill at a random time seldom falls between two durable steps, so some are put there: after a random commit,
# or before a random answer.
_WEIGHTS = {"daemon": 16, "commit": 16, "answer": 7, "zygote": 13, "client": 26, "runner": 5}
# The daemon gets SIGTERM or `bide daemon stop`; its watcher is killed; the daemon dies with no client there at all.
_WEIGHTS |= {"term": 4, "stop": 4, "watcher": 6, "alone": 3}
_AT_ONCE = 8
_KILLS_FOR_AN_AGENT = 30


class Soak:
    def __init__(self, work, seed):
        self.work, self.home = work, work.home
        self.random = random.Random(seed)
        self.kills = Counter()
        self.cut_short = False
        self._deck = []
        self._runner_kills = Counter()

    def run(self, kills, progress=lambda: None):
        work = self.work
        work.prepare()
        work.tick()
        victims = [victim for victim, weight in _WEIGHTS.items() for _ in range(weight)]
        victims = self.random.sample(victims * (kills // len(victims) + 1), kills - len(_WEIGHTS)) + list(_WEIGHTS)
        self.random.shuffle(victims)
        for number, victim in enumerate(victims):
            if self.cut_short:
                break
            if number % _KILLS_FOR_AN_AGENT == 0:
                work.begin("agent", self.random.choice(OWNERS))
            self._feed()
            time.sleep(self.random.random() * 0.25)
            until(getattr(self, f"_{victim}"), f"a {victim} to kill", PATIENCE)
            self.kills[victim] += 1
            progress()
        # One daemon now does some of everything, so that whatever it leaks adds up.
        for kind in KINDS * 2:
            until(lambda: len(work.busy()) < _AT_ONCE, "a task to end", PATIENCE)
            work.begin(kind, self.random.choice(OWNERS))
        return check(work)

    def _feed(self):
        until(lambda: self.work.keep_reading() or len(self.work.busy()) < _AT_ONCE, "a task to end", PATIENCE)
        self._deck = self._deck or self.random.sample(KINDS, len(KINDS))
        self.work.begin(self._deck.pop(), self.random.choice(OWNERS))

    # Each of these returns whether it has killed.

    def _daemon(self):
        if self.random.random() < 0.8:  # otherwise it may be one that is still starting
            self.work.person.request("status")
        pid = self.home.daemon_pid()
        return pid in processes.marked(self.home.mark) and self._kill(pid)

    def _term(self):
        pid = self.work.person.request("status")["pid"]
        return self._kill(pid, signal.SIGTERM)

    def _stop(self):
        self.work.person.request("status")
        return self.home.json("daemon", "stop")["stopped"]

    def _watcher(self):
        return (pid := self._standing_watcher(self.work.person.request("status")["pid"])) and self._kill(pid)

    def _standing_watcher(self, daemon):
        return next((pid for pid in self.home.watchers() if processes._state_and_parent(pid)[1:] == [str(daemon)]), 0)

    def _alone(self):
        """Only the watcher can bring the daemon back, and the command of a park shows that it has."""
        work = self.work
        until(lambda: not work.busy(), "the clients to leave", PATIENCE)
        until(lambda: all(view["state"] != "running" for view in work.conversations()), "the runners", PATIENCE)
        work.stop_reading()
        name = work.begin("alone", self.random.choice(OWNERS))
        work.children[name].wait(PATIENCE)
        daemon = work.person.request("status")["pid"]
        if self.random.random() < 0.5:
            self._kill(until(lambda: self._standing_watcher(daemon), "a watcher", PATIENCE))
        until(lambda: self._standing_watcher(daemon), "a watcher", PATIENCE)
        self._kill(daemon, self.random.choice([signal.SIGKILL, signal.SIGTERM]))
        (self.home.work / "flags" / name).touch()
        until(lambda: work.runs(name), "the daemon to come back by itself", PATIENCE)
        return True

    def _commit(self):
        return self._at_point("commit", self.random.randrange(12))

    def _answer(self):
        return self._at_point("answer", self.random.randrange(4))

    def _at_point(self, point, spared):
        self.work.person.request("status")
        self._feed()
        (armed := self.home.root / "armed").write_bytes(b"." * spared)
        armed = armed.rename(self.home.crashes / point)
        fed = time.monotonic()
        while armed.exists():
            time.sleep(0.02)
            if time.monotonic() > fed + 0.5:
                self._feed()
                fed = time.monotonic()
        return True

    def _zygote(self):
        self.work.person.request("status")
        daemon = self.home.daemon_pid()
        for pid in processes.marked(self.home.mark):
            if "holder.zygote" in command_line(pid) and processes._state_and_parent(pid)[1:] == [str(daemon)]:
                return self._kill(pid)
        for _ in range(4):  # a new one is started only when the spare holders run out
            self.work.person.exec("sleep 2", background=True)
        return False

    def _client(self):
        work = self.work
        clients = {name: child for name, child in work.busy().items() if not name.startswith("agent")}
        if not clients or self.random.random() < 0.2:
            clients = work.readers
        name = self.random.choice(sorted(clients))
        return self._kill_child(name, clients[name])

    def _runner(self):
        """A headless runner, or `bide agent` before its first park. One that dies ten times in a row is given up."""
        for pid in processes.marked(self.home.mark):
            if "--headless" in (line := command_line(pid)) and self._runner_kills[line] < 4:
                self._runner_kills[line] += 1
                time.sleep(self.random.random() * 2)
                return line == command_line(pid) and self._kill(pid)
        agents = {name: child for name, child in self.work.busy().items() if name.startswith("agent")}
        for name, child in agents.items():
            time.sleep(self.random.random() * 2)
            return self._kill_child(name, child)
        if all(view["state"] not in ("running", "parked") for view in self.work.conversations()):
            self.work.begin("agent", self.random.choice(OWNERS))
        return False

    def _kill(self, pid, number=signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.kill(pid, number)
        until(lambda: not processes.alive(pid), "it to die", PATIENCE)
        return True

    def _kill_child(self, name, child):
        if child.poll() is not None:
            return False
        self.work.killed.add(name)
        child.kill()
        return child.wait() < 0


def main():
    about = "Run mixed work under random kill -9. SIGTERM ends it early, and it still checks what was done."
    parser = argparse.ArgumentParser(prog="scripts/soak", description=about)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1, help="fixes the order of victims; the timing is the machine's")
    args = parser.parse_args()
    if args.kills < len(_WEIGHTS):
        parser.error(f"--kills must be at least {len(_WEIGHTS)}, one for each kind of victim")
    root, began = Path(tempfile.mkdtemp(prefix="bide-soak-")), time.monotonic()
    with closing(Home(root)) as home, ScriptedModel() as model, Web() as web, Work(home, model, web) as work:
        home.env |= model.env()
        os.environ |= {name: home.env[name] for name in ("BIDE_HOME", "BIDE_TEST_MARK", "BIDE_TEST_CRASH_AT")}
        soak = Soak(work, args.seed)

        signal.signal(signal.SIGTERM, lambda *_: setattr(soak, "cut_short", True))

        def progress():
            if soak.kills.total() % 50 == 0:
                print(f"{soak.kills.total()} kills, {time.monotonic() - began:.0f} s, in {root}", file=sys.stderr)

        faults = soak.run(args.kills, progress)
        wakes = {wake["id"] for owner in OWNERS for wake in work.heard(owner)}
        print(f"seed {args.seed}, {time.monotonic() - began:.0f} s, {soak.kills.total()} kills: {dict(soak.kills)}")
        print(f"{len(work.owners)} tasks, {len(work.conversations())} conversations, {len(wakes)} wakes")
    for fault in FAULTS:
        print(f"{fault}: {len(faults.get(fault, ()))}", *faults.get(fault, ())[:20], sep="\n    ")
    if faults:
        sys.exit(f"The state, the ledgers and the daemon's log are in {root}.")
    shutil.rmtree(root)


if __name__ == "__main__":
    main()
