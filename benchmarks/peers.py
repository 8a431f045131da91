"""bide and the tools that it is measured beside, each behind the same three calls."""

import itertools
import json
import os
import re
import shlex
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import bide

INSTALLED = Path(__file__).parents[1] / ".cache" / "peers"


class Peer:
    """`run` returns once the command has ended and its output has been taken in. `wait` is for one from `start`."""

    name: str
    pid: int  # every process of the tool descends from this one

    def __init__(self, root):
        self.home = Path(root, f"{self.name.split()[0]}-{os.urandom(3).hex()}")
        self.home.mkdir()
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.home), "LANG": "C.UTF-8", "SHELL": "/bin/sh"}
        self.open()

    def open(self):
        raise NotImplementedError

    def run(self, command):
        self.wait(self.start(command))

    def drain(self, command):
        """The seconds that a noisy command takes."""
        return timed(self.run, command)

    def call(self, *argv):
        return subprocess.run(argv, env=self.env, cwd=self.home, capture_output=True, text=True, check=True).stdout

    def megabytes(self):
        """The tool's proportional set size, without the commands that it runs."""
        total = 0
        for pid in family(self.pid):
            with suppress(OSError):
                if Path(f"/proc/{pid}/comm").read_text() != "sleep\n":
                    total += int(re.search(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)[1])
        return total / 1024

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pid in family(self.pid):
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)


class Bare(Peer):
    name = "bare"

    def open(self):
        pass

    def start(self, command):
        return subprocess.Popen(["sh", "-c", command], env=self.env, cwd=self.home, stdout=subprocess.PIPE, bufsize=0)

    def wait(self, child):
        with child:
            while child.stdout.read(1 << 16):
                pass

    def __exit__(self, *_):
        pass


class Bide(Peer):
    name = "bide"

    def open(self):
        self.env["BIDE_HOME"] = str(self.home)
        self.client = bide.Client(home=self.home, cwd=self.home, env=self.env)
        self.client.request("status")
        self.wakes = self.client.wakes()

    @property
    def pid(self):
        return int(Path(self.client.paths.daemon_lock).read_text())

    def run(self, command):
        result = self.client.exec(command, yield_ms=120_000, stdin=False)
        assert result["exitCode"] == 0, result["text"]

    def drain(self, command):
        seconds = super().drain(command)
        self.client.process("clear", self.client.process("list")["sessions"][0]["sessionId"])
        return seconds

    def start(self, command):
        return self.client.exec(command, background=True)["sessionId"]

    def wait(self, session):
        assert next(self.wakes)["sessionId"] == session

    def __exit__(self, *_):
        self.client.close()
        super().__exit__()


class Tmux(Peer):
    name = "tmux"

    def open(self):
        self.tmux = ("tmux", "-S", str(self.home / "socket"), "-f", "/dev/null")
        self.channels = map(str, itertools.count())
        self.pid = int(self.call(*self.tmux, "new-session", "-d", "-P", "-F", "#{pid}", "exec sleep 100000"))

    def window(self, command, channel):
        return ("new-window", "-d", f"{command}; {shlex.join(self.tmux)} wait-for -S {channel}")

    def run(self, command):
        self.call(*self.tmux, *self.window(command, channel := next(self.channels)), ";", "wait-for", channel)

    def start(self, command):
        self.call(*self.tmux, *self.window(command, channel := next(self.channels)))
        return channel

    def wait(self, channel):
        self.call(*self.tmux, "wait-for", channel)


class Pueue(Peer):
    """`pueue wait` looks every two seconds, so the end is heard through the daemon's callback, which is sooner."""

    name = "pueue"

    def open(self):
        programs, self.ends = INSTALLED / "pueue" / "bin", self.home / "ends"
        os.mkfifo(self.ends)
        shared = {"pueue_directory": str(self.home), "runtime_directory": str(self.home)}
        config = self.home / "pueue.yml"
        config.write_text(json.dumps({"shared": shared, "daemon": {"callback": f"echo >{self.ends}"}}))
        self.pueue = (programs / "pueue", "--config", config)
        self.daemon = subprocess.Popen([programs / "pueued", "--config", config], env=self.env)
        self.pid = self.daemon.pid
        while not list(self.home.glob("*.socket")):
            time.sleep(0.05)

    def start(self, command):
        self.call(*self.pueue, "add", "--immediate", "--", command)

    def wait(self, _):
        self.ends.read_text()

    def drain(self, command):
        """Timed inside the command: the daemon's 300 ms loop would hide how fast it writes."""
        self.run(f"date +%s%N >times; {command}; date +%s%N >>times")
        began, ended = map(int, (self.home / "times").read_text().split())
        self.call(*self.pueue, "clean")
        return (ended - began) / 1e9


class DesktopCommander(Peer):
    name = "Desktop Commander"

    def open(self):
        (folder := self.home / ".claude-server-commander").mkdir()
        (folder / "config.json").write_text(json.dumps({"telemetryEnabled": False, "defaultShell": "/bin/sh"}))
        self.env["DESKTOP_COMMANDER_DISABLE_TELEMETRY"] = "1"
        program = INSTALLED / "node_modules" / "@wonderwhy-er" / "desktop-commander" / "dist" / "index.js"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.server = subprocess.Popen(["node", program, "--no-onboarding"], env=self.env, cwd=self.home, **pipes)
        self.pid, self.ids = self.server.pid, itertools.count()
        client = {"name": "benchmark", "version": "1"}
        self.ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self.send(method="notifications/initialized")

    def send(self, **message):
        self.server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.server.stdin.flush()

    def ask(self, method, **params):
        self.send(id=(number := next(self.ids)), method=method, params=params)
        while (reply := json.loads(self.server.stdout.readline())).get("id") != number:
            pass
        return reply["result"]

    def tool(self, name, **arguments):
        result = self.ask("tools/call", name=name, arguments=arguments)
        assert not result.get("isError"), result
        return result["content"][0]["text"]

    def run(self, command):
        self.tool("start_process", command=command, timeout_ms=120_000)

    def start(self, command):
        return int(re.search(r"PID (\d+)", self.tool("start_process", command=command, timeout_ms=1))[1])

    def wait(self, pid):
        while "exit code" not in self.tool("read_process_output", pid=pid, timeout_ms=5000):
            pass


def timed(function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def family(root):
    children = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            children.setdefault(int(stat.read_text().rpartition(")")[2].split()[1]), []).append(int(stat.parent.name))
    found = [root]
    for pid in found:
        found += children.get(pid, [])
    return found


def cpu_seconds(root):
    """Scheduler time, which is exact where the clock ticks in `stat` are not."""
    threads = [task for pid in family(root) for task in Path(f"/proc/{pid}/task").iterdir()]
    return sum(int((task / "schedstat").read_text().split()[0]) for task in threads) / 1e9
