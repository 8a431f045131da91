"""Checks settled work against the guarantees. Each finding is a kind of fault and a sentence."""

import os
import re
import sys
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

from crash import tasks
from crash.work import COMMAND_LINES, OWNERS, STANDING

from support import processes
from support.processes import command_line
from support.waiting import until

FAULTS = (
    "lost work",  # 1: output, input or an exit status did not survive
    "lost wakes",  # 2
    "wrong wakes",  # 2: a second one, another owner's, or with the wrong outcome
    "duplicate runs",  # 3
    "unstarted commands",  # 3
    "costly waits",  # 4
    "unreported gaps",  # 5
    "leaked processes",  # 4 and 6
    "leaked descriptors",
    "errors",  # a client or the daemon broke, or refused good work
)
_OUTCOMES = {"delay": "elapsed", "then": "elapsed", "event": "matched", "resume": "manual", "watch": "failed"}
_OUTCOMES |= dict.fromkeys(("file", "alone", "probe", "url"), "matched")
_GAP = re.compile(r"\[… [\d,]+ bytes \(([\d,]+) lines\) were dropped")
# At rest: the daemon, its watcher, the zygote and up to three spare holders.
_MOST_PROCESSES, _MOST_THREADS, _MOST_DESCRIPTORS = 6, 20, 32


def check(work, grace=30):
    """Settle the work, and return its faults by kind. `grace` is how long leftovers get to go by themselves."""
    checker = Checker(work, work.settle())
    for name in work.owners:
        checker.task(name)
    checker.ticker()
    checker.deliveries()
    checker.at_rest(grace)
    checker.errors()
    return dict(checker.faults)


class Checker:
    def __init__(self, work, stuck):
        self.work = work
        self.faults = defaultdict(list)
        self.expect(not stuck, "lost wakes", f"never settled: {stuck}")
        self.wakes = {wake["id"]: wake for owner in OWNERS for wake in work.heard(owner)}
        self.sessions, self.jobs, self.told = defaultdict(list), defaultdict(list), defaultdict(list)
        for session in work.sessions():
            if name := re.search(r"runs/([\w-]+)", session["command"]):
                self.sessions[name[1]].append(session)
        for job in work.jobs():
            self.jobs[job.get("note") or job.get("name") or job["owner"]].append(job)
        for wake in self.wakes.values():
            if wake["outcome"] != "input":
                self.told[wake.get("conversation") or wake.get("job") or wake["sessionId"]].append(wake)
        self.conversations = work.conversations()

    def expect(self, holds, fault, sentence):
        assert fault in FAULTS
        if not holds:
            self.faults[fault].append(sentence)
        return holds

    def task(self, name):
        work, kind = self.work, name.partition("-")[0]
        if kind == "agent":
            return self.conversation(name)
        steps = {entry["step"]: entry for entry in work.ledger(name)}
        finished = "finished" in steps or name in work.killed or kind in COMMAND_LINES
        self.expect(finished, "errors", f"{name} did not finish")
        for entry in work.ledger(name):
            self.expect("error" not in entry, "errors", f"{name} was refused: {entry.get('error')}")
        self.expect(work.runs(name) <= 1, "duplicate runs", f"{name} ran {work.runs(name)} times")
        self.expect(len(self.sessions[name]) <= 1, "duplicate runs", f"{name} has several sessions")
        self.expect(len(self.jobs[name]) <= 1, "duplicate runs", f"{name} has several jobs")
        self.expect(self.jobs[name] or not steps.keys() & {"park", "schedule"}, "lost wakes", f"{name} has no job")
        if kind in COMMAND_LINES:
            return self.command_line(name)
        for job in self.jobs[name]:
            self.schedule(name, job) if kind == "schedule" else self.park(name, kind, job, steps)
        if kind == "tree":
            self.tree(name, steps)
        elif kind != "schedule":
            self.command(name, kind, steps)
        return None

    def one_wake(self, name, subject):
        wakes = self.told[subject]
        self.expect(wakes, "lost wakes", f"{name} woke nobody")
        self.expect(len(wakes) <= 1, "wrong wakes", f"{name} gave {len(wakes)} wakes")
        for wake in wakes:
            self.expect(wake["owner"] == self.work.owners[name], "wrong wakes", f"{name} woke {wake['owner']}")
        return wakes[0] if wakes else None

    def never_started(self, name, text):
        """No holder is killed here, so nothing excuses a command that is lost."""
        self.expect(False, "lost work" if self.work.runs(name) else "unstarted commands", f"{name} was lost: {text}")

    def command(self, name, kind, steps):
        work, reported = self.work, steps.get("exec", {"status": "running"})
        session = next(iter(self.sessions[name]), None)
        if session:
            seen = reported["status"] != "running" or steps.get("poll", reported)["status"] != "running"
            # A killed client may or may not have confirmed the exit, and a park may or may not have claimed it.
            if not seen and not (kind == "watch" and self.jobs[name]):
                wake = self.one_wake(name, session["sessionId"])
                told = wake and (wake["outcome"], wake.get("exitCode"))
                self.expect(told in (None, (session["status"], session["exitCode"])), "wrong wakes", f"{name}: {told}")
            reported = work.person.process("poll", session["sessionId"])
        elif reported["status"] == "running":
            self.expect("exec" not in steps and not work.runs(name), "lost work", f"{name} ran, and left no trace")
            return
        if reported["status"] == "lost":
            self.never_started(name, reported["text"])
            return
        ending = (reported["status"], reported.get("exitCode"), work.runs(name))
        self.expect(ending == ("completed", tasks.code_of(name), 1), "lost work", f"{name} ended as {ending}")
        if kind == "terminal":
            self.terminal(name)
        elif kind == "descriptors":  # the fourth is the listing's own
            found = reported.get("aggregated", "").split()
            self.expect(len(found) <= 4 + (sys.platform != "linux"), "leaked descriptors", f"{name} inherited {found}")
        else:
            self.output(name, reported.get("aggregated", ""))

    def command_line(self, name):
        work = self.work
        printed = work.home.work / "printed" / name
        text, code = printed.read_text() if printed.exists() else "", work.children[name].returncode
        if name in work.killed:
            # Unless it had shown everything, its owner must hear of the command some other way.
            if work.runs(name) and not text.endswith(f"{tasks.lines_of(name)}\n"):
                heard = [wake for session in self.sessions[name] for wake in self.told[session["sessionId"]]]
                self.expect(heard, "lost wakes", f"{name} ran, and woke nobody")
        elif not work.runs(name):
            self.never_started(name, (work.home.work / "errors" / name).read_text())
        else:
            self.expect(code == tasks.code_of(name), "lost work", f"{name} exited with {code}")
            self.output(name, text)

    def output(self, name, text):
        """Every line is there, or counted in a notice. A gap may cut the line on each side of it."""
        expected = [str(number) for number in range(1, tasks.lines_of(name) + 1)]
        lines = text.splitlines()
        at = next((index for index, line in enumerate(lines) if _GAP.match(line)), None)
        if at is not None:
            head, tail = lines[: at - 1], lines[at + 2 :]
            missing = len(expected) - len(head) - len(tail) - int(_GAP.match(lines[at])[1].replace(",", ""))
            whole = head == expected[: len(head)] and tail == expected[-len(tail) :] and 0 <= missing <= 2
        else:
            whole = lines == expected
        self.expect(whole, "unreported gaps", f"{name} has {len(lines)} of {len(expected)} lines")

    def terminal(self, name):
        ledger = self.work.ledger(name)
        typed = (self.work.home.work / "typed" / name).read_text().split()
        sent = list(tasks.TYPED[: sum(entry["step"] == "write" for entry in ledger)])
        self.expect(len(set(typed)) == len(typed), "duplicate runs", f"{name} was given {typed}")
        self.expect(typed[: len(sent)] == sent, "lost work", f"{name} was sent {sent}, and given {typed}")
        if name not in self.work.killed:
            polled = re.findall(r"got (\w+)", "".join(entry.get("output", "") for entry in ledger))
            self.expect(polled == sent, "unreported gaps", f"{name}'s polls showed {polled}")

    def tree(self, name, steps):
        survivors = steps.get("survivors", {}).get("pids")
        self.expect(not survivors, "leaked processes", f"{survivors} outlived the kill of {name}")
        if "kill" in steps:
            self.expect(steps["kill"]["status"] == "killed", "lost work", f"{name}: {steps['kill']['text']}")
            self.expect(not self.told[steps["exec"]["sessionId"]], "wrong wakes", f"{name} woke after its kill")

    def park(self, name, kind, job, steps):
        if kind == "cancel":
            self.expect(job["status"] == "cancelled" and not self.told[job["job"]], "wrong wakes", f"{name}: {job}")
            return
        self.expect(job["outcome"] == _OUTCOMES[kind], "wrong wakes", f"{name}: {job['outcome']}, {job['lastProbe']}")
        if wake := self.one_wake(name, job["job"]):
            self.expect(wake["outcome"] == job["outcome"], "wrong wakes", f"{name}: {wake['text']}")
            notes = wake["text"].count("noted")
            self.expect(notes == 1 if "resume" in steps else notes <= 1, "wrong wakes", f"{name} has {notes} notes")
        if kind in ("then", "alone"):
            self.expect(self.sessions[name], "lost work", f"{name} never started its command")
        if "signal" in steps:
            self.expect(steps["signal"]["ended"] == 1, "errors", f"{name}'s signal said that no park was waiting")

    def schedule(self, name, job):
        if wake := self.one_wake(name, job["job"]):
            if wake["outcome"] == "lost":
                self.never_started(name, wake["text"])
            else:
                ending = (wake.get("exitCode"), self.work.runs(name), wake["text"].split()[-1])
                expected = (tasks.code_of(name), 1, str(tasks.lines_of(name)))
                self.expect(ending == expected, "lost work", f"{name} ended as {ending}")

    def ticker(self):
        for job in self.jobs["ticker"]:
            lost = sum(wake["outcome"] == "lost" for wake in self.told[job["job"]])
            self.expect(not lost, "unstarted commands", f"ticker: {lost} runs were lost")
            ran, said = self.work.runs("ticker"), job["runs"] - lost
            self.expect(ran == said, "duplicate runs" if ran > said else "lost work", f"ticker: {ran} runs of {said}")

    def conversation(self, name):
        work = self.work
        views = [view for view in self.conversations if view["title"] == name]
        self.expect(len(views) <= 1, "duplicate runs", f"{name} has several conversations")
        if name in work.killed and not any(view["length"] for view in views):
            return  # its terminal died before the task was recorded
        self.expect([view["state"] for view in views] == ["idle"], "lost wakes", f"{name} did not finish: {views}")
        for view in views:
            if wake := self.one_wake(name, view["id"]):
                self.expect(wake["outcome"] == "finished", "wrong wakes", f"{name}: {wake['text']}")
        requests = [request for request in work.model.asides if request.messages[0].text == name]
        history = requests[-1].text if requests else ""
        wakes = history.count("ended: elapsed")
        self.expect(wakes == 1, "wrong wakes" if wakes else "lost wakes", f"{name} was woken {wakes} times")
        early = [request for request in requests if request.results and "ended: elapsed" not in request.text]
        self.expect(not early, "costly waits", f"{name} called the model while it was parked")
        results = [message.text for message in requests[-1].messages if message.role == "tool"] if requests else []
        for step, result in zip((f"{name}.1", f"{name}.2"), results[::2], strict=False):
            self.expect(work.runs(step) <= 1, "duplicate runs", f"{step} ran {work.runs(step)} times")
            if not work.runs(step):
                self.never_started(step, result)

    def deliveries(self):
        for owner in OWNERS:
            for wake in self.work.heard(owner):
                self.expect(wake["owner"] == owner, "wrong wakes", f"{owner} got {wake['id']} of {wake['owner']}")
                same = wake["outcome"] == self.wakes[wake["id"]]["outcome"]
                self.expect(same, "wrong wakes", f"{wake['id']} came with two outcomes")
        # A command that takes a wake is a command like any other.
        for wake_id, count in Counter(wake["id"] for wake in self.work.heard("by-command")).items():
            self.expect(count == 1, "duplicate runs", f"the route's command ran {count} times for {wake_id}")
        waiting = sum(job["status"] == "waiting" for job in self.jobs["standing"])
        self.expect(waiting == STANDING, "lost wakes", f"{waiting} of {STANDING} long parks still wait")

    def at_rest(self, grace):
        work = self.work
        ours = {child.pid for child in work.readers.values()}

        def others():
            return [pid for pid in processes.marked(work.home.mark) if pid not in ours]

        def strays():
            found = {pid: command_line(pid) for pid in others()}
            idle = [
                pid
                for pid, line in found.items()
                if re.search("daemon run|bide-watcher", line) or _is_idle_holder(pid, line)
            ]
            return found if len(idle) > _MOST_PROCESSES else {pid: found[pid] for pid in found.keys() - idle}

        with suppress(AssertionError):
            until(lambda: not strays(), timeout=grace)
        self.expect(not (left := strays()), "leaked processes", f"still alive: {left}")
        if sys.platform == "linux":
            threads = len(os.listdir(f"/proc/{work.home.daemon_pid()}/task"))
            self.expect(threads <= _MOST_THREADS, "costly waits", f"the daemon has {threads} threads")
            for pid in others():
                files = descriptors(pid)
                held = [name for name in files if name.startswith(work.home.paths.sessions)]
                self.expect(len(files) <= _MOST_DESCRIPTORS and not held, "leaked descriptors", f"{pid} has {files}")

    def errors(self):
        for path in sorted((self.work.home.work / "errors").iterdir()):
            text = path.read_text()
            self.expect("Traceback" not in text and "bide: " not in text, "errors", f"{path.name}: {text[-400:]}")
        log = self.work.home.log()
        broke = re.search(r"Traceback| broke", log)
        self.expect(not broke, "errors", f"the daemon's log: {broke and log[broke.start() :][:2000]}")
        self.expect(not self.work.model.problems, "errors", f"the model: {self.work.model.problems}")


def descriptors(pid):
    found = []
    with suppress(OSError):
        for path in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                found.append(os.readlink(path))
    return found


def _is_idle_holder(pid, line):
    return "holder.zygote" in line and not any(name.endswith("/status") for name in descriptors(pid))
