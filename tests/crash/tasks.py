"""One piece of mixed work, as a client process of its own: `python -m crash.tasks KIND NAME OWNER`.

It may be killed at any moment, so it writes down each thing that it is told before bide counts it as read.
Its commands leave their own marks under runs/, which are the truth that bide's word is checked against.
"""

import json
import os
import sys
import time
import zlib
from pathlib import Path

import bide

FLOOD_LINES = 150_000  # several times the log cap that the checker sets
TYPED = ("one", "two", "end")


def code_of(name):
    return 1 + zlib.crc32(name.encode()) % 100


def lines_of(name):
    return FLOOD_LINES if name.startswith("flood") else 1 + zlib.crc32(name.encode()) % 2000


def counting(name):
    """Marks that it ran, prints on both sides of a pause, and exits with a code of its own."""
    count, pause = lines_of(name), zlib.crc32(name.encode()) % 7 / 10
    return f"echo >> runs/{name}; seq {count // 2}; sleep {pause}; seq {count // 2 + 1} {count}; exit {code_of(name)}"


class Task:
    def __init__(self, client, name):
        self.client, self.name = client, name

    def note(self, step, **facts):
        with open(f"ledger/{self.name}", "a") as ledger:
            ledger.write(json.dumps({"step": step, **facts}) + "\n")

    def call(self, step, op, args):
        def show(result):
            self.note(step, **result["details"] | {"text": result["content"][0]["text"]})

        return self.client.result(op, args, show)["details"]

    def exec(self, command, **fields):
        return self.call("exec", "tool", {"name": "exec", "args": {"command": command, "title": self.name, **fields}})

    def process(self, action, session, **fields):
        args = {"action": action, "sessionId": session, **fields}
        return self.call(action, "tool", {"name": "process", "args": args})

    def park(self, mode, then=None, **fields):
        return self.call("park", "park", {"args": {"mode": mode, "note": self.name, **fields}, "then": then})

    # The kinds of work

    def foreground(self):
        self.exec(counting(self.name), yieldMs=120_000, stdin=False)

    def background(self):
        return self.exec(counting(self.name), background=True, stdin=False)

    flood = background

    def descriptors(self):
        self.exec(f"echo >> runs/{self.name}; ls /dev/fd/; exit {code_of(self.name)}", yieldMs=120_000, stdin=False)

    def terminal(self):
        answer = f'echo $l >> typed/{self.name}; echo "got $l"; [ $l = end ] && exit {code_of(self.name)}'
        state = self.exec(f"echo >> runs/{self.name}; while read l; do {answer}; done", background=True, pty=True)
        session = state["sessionId"]
        for word in TYPED if state["status"] == "running" else ():
            self.process("write", session, data=f"{word}\n")
            while (state := self.process("poll", session, timeout=30_000))["status"] == "running":
                if f"got {word}" in state["aggregated"] and word != "end":
                    break

    def tree(self):
        pids = Path("trees", self.name)
        nap = f"sh -c 'echo $$ >> {pids}; exec sleep 9999'"
        detached = f"{sys.executable} -ISc 'import os, sys; os.setsid(); os.execvp(\"sh\", sys.argv[1:])' {nap}"
        escaping = f"({detached} &)" if sys.platform == "linux" else f"({nap} &)"
        state = self.exec(f"echo >> runs/{self.name}; {escaping}; {nap} & wait", background=True, stdin=False)
        if state["status"] == "running":
            while not pids.exists() or len(pids.read_text().split()) < 2:
                time.sleep(0.02)
            self.process("kill", state["sessionId"])
            self.note("survivors", pids=[pid for pid in map(int, pids.read_text().split()) if _exists(pid)])
            self.process("remove", state["sessionId"])

    def delay(self):
        self.park("delay", duration=0.5)

    def then(self):
        self.park("delay", duration=0.2, then=counting(self.name))

    def alone(self):
        self.park("for_file", path=f"flags/{self.name}", then=counting(self.name))

    def file(self):
        self.park("for_file", path=f"flags/{self.name}")
        Path("flags", self.name).touch()

    def probe(self):
        self.park("for_cmd", cmd="sleep 0.2; echo ready", success_when="ready", probe_now=True, interval=5)

    def url(self):
        self.park("for_url", url=os.environ["PAGE"], probe_now=True, interval=5)

    def event(self):
        self.park("any", of=[{"mode": "for_event", "name": self.name}, {"mode": "delay", "duration": "1d"}])
        self.note("signal", ended=len(self.client.request("signal", name=self.name)))

    def watch(self):
        self.park("for_process", sessionId=self.background()["sessionId"])

    def resume(self):
        token = self.park("delay", duration="1d")["token"]
        self.client.request("park.note", token=token, text="noted")
        self.note("resume", **self.client.request("park.resume", token=token))

    def cancel(self):
        self.note("cancel", **self.client.request("park.cancel", token=self.park("delay", duration="1d")["token"]))

    def schedule(self):
        self.note("schedule", **self.client.request("schedule", name=self.name, at="+1s", run=counting(self.name)))

    def streamed(self):
        self.become("exec", counting(self.name))

    def waited(self):
        self.become("park", "delay", "0.3", "--note", self.name, "--then", counting(self.name), "--wait")

    def become(self, *arguments):
        """The command line, in this same process, so that a kill reaches it."""
        os.dup2(os.open(f"printed/{self.name}", os.O_WRONLY | os.O_CREAT), 1)
        os.execv(sys.executable, [sys.executable, "-m", "bide", "--owner", self.client.owner, *arguments])

    def reader(self):
        for wake in self.client.wakes():
            with open(f"heard/{self.client.owner}", "a") as heard:
                heard.write(json.dumps(wake) + "\n")


class Unanswered(bide.Client):
    """Has the daemon die once on each request, after doing what was asked."""

    def _exchange(self, *arguments, **options):
        Path(os.environ["BIDE_TEST_CRASH_AT"], "answer").touch()
        return super()._exchange(*arguments, **options)


def _exists(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


if __name__ == "__main__":
    kind, name, owner = sys.argv[1:]
    task = Task((Unanswered if os.environ.get("UNANSWERED") else bide.Client)(owner), name)
    getattr(task, kind)()
    task.note("finished")
