"""Records what this version promises, under promises/VERSION: its public names, and a state made by using it.

`scripts/promises` runs this. The folder of a version that has been released is never made again.
"""

import http.client
import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from crash.names import public_names

import bide
from bide.holder import record as records
from bide.secrets.sealing import Sealer, SealError
from support import processes
from support.home import BIDE, Home
from support.model import ScriptedModel, call
from support.waiting import until
from support.web import Reply, Web

PROMISES = Path(__file__).parent / "promises"
# Addresses are sealed into the state, so whoever opens it must serve this same port. No system hands it out by itself.
PORT = 24817
ORIGIN = f"http://127.0.0.1:{PORT}"
SECRET = "not-a-real-secret"
_ROOT = Path("/tmp/bide-promises")  # callers' environments name their home, so it says nothing of this machine
_ENV = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "TZ": "UTC", "STORED_TOKEN": SECRET}
_CONFIG = '[tools.exec]\nmaxLogBytes = 16384\n\n[policy]\nask = ["printf *"]\n\n[notify]\ndesktop = false\n'
# What changes by itself, and wording, which a later release may improve.
_PASSING = ("idleMs", "runtimeMs", "text", "summary", "advice", "reason")
KNOWS_THE_SECRET = 'test "${#STORED_TOKEN}" = 17'


@contextmanager
def outside_world():
    """The page, the webhook and the model that the state refers to."""

    def bound():
        try:
            return Web(port=PORT)
        except OSError:
            return None  # another test has it for now

    def forward(seen):
        with closing(http.client.HTTPConnection(model.url.removeprefix("http://"))) as connection:
            connection.request("POST", seen.target, seen.body, seen.headers)
            answer = connection.getresponse()
            return Reply(answer.status, answer.read(), {"Content-Type": answer.headers["content-type"]})

    with ScriptedModel() as model, until(bound, f"port {PORT}", 200) as web:
        web.serve("/v1/chat/completions", forward)
        web.serve("/build", Reply(body='{"state": "green"}'))
        web.serve("/hook", Reply())
        yield model, web


def lasting(value):
    if isinstance(value, dict):
        return {key: lasting(item) for key, item in value.items() if key not in _PASSING}
    return [lasting(item) for item in value] if isinstance(value, list) else value


class Recorder:
    def __init__(self, home, model, at_exit):
        self.home, self.model, self.at_exit = home, model, at_exit
        self.reads = []  # requests, and what they answered

    def client(self, owner="cli", **options):
        return self.home.new_client(owner, cwd="/", env=_ENV, **options)

    def read(self, op, owner=None, /, **args):
        result = self.home.new_client(owner, actor="person").request(op, **args)
        self.reads.append({"op": op, "owner": owner, "args": args, "result": lasting(result)})
        return result

    def sessions(self):
        client = self.client("builder")
        commands = {
            "seq 300; printf 'caf\\303\\251 \\377\\n'; exit 3": {},
            "seq 20000": {},
            "printf '\\033[1;31mred\\033[0m\\033[3;5Hplaced'": {"pty": True, "cols": 40, "rows": 6},
            "echo dying; kill -TERM $$": {},
            "sleep 600": {"timeout": 0.1},
        }
        for command, options in commands.items():
            session = client.exec(command, background=True, stdin=False, **options)["sessionId"]
            until(lambda session=session: any(w["sessionId"] == session for w in client.inbox(1, peek=True)))
            for action in ("log", "poll", *["screen"] * ("pty" in options)):
                self.read("tool", name="process", args={"action": action, "sessionId": session})
        live = self.client("watcher").exec("echo cut off by a reboot; sleep 600", background=True, stdin=False)
        self.at_exit.callback(processes.kill, live["pid"])  # it has the stored environment, and so no mark
        until(lambda: self.client("watcher").process("log", live["sessionId"])["output"])
        self.client("watcher").park("for_process", session_id=live["sessionId"], note="for_process")
        self.read("inbox.take", "builder", peek=True)

    def parks(self):
        client, slow = self.client("parker"), {"interval": "1h", "deadline": "2d", "probe_now": False}
        headers = {"Authorization": "Bearer ${STORED_TOKEN}"}
        later = {"mode": "delay", "duration": "1h"}
        modes = {
            "delay": {"duration": "1h"},
            "until": {"when": "+2h", "tz": "Europe/Oslo"},
            "for_url": {"url": f"{ORIGIN}/build", "headers": headers, "success_when": "json:state == 'green'", **slow},
            "for_cmd": {"command": KNOWS_THE_SECRET, "fail_when": "exit=1", **slow},
            "for_port": {"port": PORT, "host": "127.0.0.1", **slow},
            "for_file": {"path": "/bin/sh", **slow},
            "for_event": {"name": "go", "deadline": "2d"},
            "any": {"of": [later, {"mode": "for_event", "name": "never"}]},
            "all": {"of": [later, {"mode": "for_event", "name": "half"}], "deadline": "2d"},
        }
        tokens = {mode: client.park(mode, note=mode, **fields)["token"] for mode, fields in modes.items()}
        client.request("signal", name="half")
        client.park("note", token=tokens["delay"], text="added later")
        client.request("park", args=later | {"note": "then"}, then=f"{KNOWS_THE_SECRET} && echo then ran")
        client.park("cancel", token=client.park("delay", duration="1h", note="cancelled")["token"])
        self.client("unread").park("delay", duration=0, note="fired before")
        self.client("unread").inbox(60, peek=True)
        self.read("inbox.take", "unread", peek=True)

    def schedules(self):
        client, run = self.client("scheduler"), f"{KNOWS_THE_SECRET} && echo it ran"
        client.request("schedule", name="once", at="+1h", run=run)
        client.request("schedule", name="every", every="2h", run=run)
        # Its hour is hours away, so that it cannot run while this is being recorded.
        client.request("schedule", name="cron", cron=f"0 {(time.gmtime().tm_hour + 3) % 24} * * *", tz="UTC", run=run)
        client.request("schedule", name="paused", every="1h", agent="tidy up", model="openai-chat:stored")
        client.request("job.pause", job="paused", paused=True)

    def routes(self):
        self.client("by-command").request("route.set", cmd=KNOWS_THE_SECRET)
        self.client("by-webhook").request("route.set", url=f"{ORIGIN}/hook", headers={"X-Token": "${STORED_TOKEN}"})
        for owner in ("by-command", "by-webhook"):
            self.client(owner).park("delay", duration="1h", note=owner)
            self.read("route.show", owner)

    def approvals(self):
        asker = self.client("asker", actor="agent")
        granted, _ = (asker.exec(f"printf {word}")["approvals"][0]["id"] for word in ("granted", "pending"))
        self.client(actor="person").request("approval.answer", id=granted, approve=True, always=True)
        assert asker.exec("printf granted", yield_ms=120_000)["aggregated"] == "granted"
        assert self.read("approval.list") and self.read("grant.list")

    def conversation(self):
        first = ["Building.", call("exec", command="echo built it"), call("park", mode="for_event", name="deploy")]
        self.model.script(first)
        env = {name: value.replace(self.model.url, ORIGIN) for name, value in self.model.env().items()}
        argv = [*BIDE, "agent", "-p", "build, then deploy when told", "--yes", "--detach"]
        env |= _ENV | {"BIDE_HOME": str(self.home.path), "HOME": "/nonexistent"}
        subprocess.run(argv, cwd="/", env=env, check=True, capture_output=True, stdin=subprocess.DEVNULL)
        (view,) = self.read("conversation.list")
        assert view["state"] == "parked" and not self.model.problems
        self.read("conversation.read", id=view["id"])

    def jobs(self):
        for job in self.client(actor="person").request("job.page")["jobs"]:
            if job["owner"] != "watcher":  # its process ends with the recording
                self.read("job.show", job=job["job"])


def _keep(home, target):
    """Copy what is stored, without sockets, locks and whatever tells of this machine."""
    passing = shutil.ignore_patterns("*sock", "*.lock", "daemon.log", "*-shm")
    shutil.copytree(home.path, target, ignore=passing)
    with closing(sqlite3.connect(target / "state" / "bide.db", isolation_level=None)) as database:
        database.execute("UPDATE meta SET value = '/nonexistent/bide' WHERE name = 'installation'")
        database.execute("VACUUM")
        texts = [str(value) for line in database.iterdump() for value in line.replace('"', "'").split("'")]
    for status in target.glob("state/sessions/*/status"):
        with open(status, "r+b") as file:
            records.write(file.fileno(), records.read(file.fileno()) | {"birth": "an earlier boot"})
    sealer = Sealer(str(target / "keys" / "seal.key"))
    for text in [text for text in texts if len(text) > 40]:
        try:
            texts.append(json.dumps(sealer.unseal(text, object)))
        except (SealError, ValueError):
            continue
    everything = "".join(texts) + "".join(path.read_text("latin-1") for path in target.rglob("*") if path.is_file())
    assert "OPENAI_BASE_URL" in everything, "what is sealed was not searched"
    for private in (str(PROMISES.parents[2]), sys.prefix, f"{Path.home()}/", f'"{socket.gethostname()}"', home.mark):
        assert private not in everything, f"the state holds {private}"


def main():
    target = PROMISES / bide.__version__
    _ROOT.mkdir()
    try:
        with ExitStack() as at_exit, closing(Home(_ROOT)) as home, outside_world() as (model, _):
            os.environ["BIDE_TEST_MARK"] = home.mark
            home.configure(_CONFIG)
            recorder = Recorder(home, model, at_exit)
            for part in ("sessions", "parks", "schedules", "routes", "approvals", "conversation", "jobs"):
                getattr(recorder, part)()
            home.json("daemon", "stop")
            until(lambda: processes.kill(*(left := processes.marked(home.mark))) or not left)
            shutil.rmtree(target, ignore_errors=True)
            _keep(home, target / "home")
    finally:
        shutil.rmtree(_ROOT)
    (target / "answers.json").write_text(json.dumps({"at": time.time(), "reads": recorder.reads}, indent=1) + "\n")
    (target / "names.txt").write_text("".join(f"{line}\n" for line in public_names()))
    print(f"Recorded {target}.")


if __name__ == "__main__":
    main()
