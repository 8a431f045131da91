"""A private bide: its own home, project folder, environment and real daemon."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import bide
from bide.holder import record
from bide.system.locks import is_locked
from bide.system.markers import remove_markers
from support import processes
from support.waiting import until

BIDE = [sys.executable, "-m", "bide"]


def text(result):
    return result["content"][0]["text"]


class Home:
    def __init__(self, root: Path):
        self.root = root
        self.path = root / "home"
        self.work = root / "work"
        self.crashes = root / "crashes"
        for folder in (self.work, self.crashes, root / "user"):
            folder.mkdir(parents=True)
        self.mark = os.urandom(8).hex()
        self.env = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(root / "user"),
            "LANG": "C.UTF-8",
            "TZ": "UTC",
            "BIDE_HOME": str(self.path),
            "BIDE_TEST_MARK": self.mark,
            "BIDE_TEST_CRASH_AT": str(self.crashes),
            "GIT_CONFIG_NOSYSTEM": "1",
            **{f"GIT_{who}_NAME": "Test" for who in ("AUTHOR", "COMMITTER")},
            **{f"GIT_{who}_EMAIL": "test@example.com" for who in ("AUTHOR", "COMMITTER")},
        }
        if processes.WINDOWS:
            kept = ("SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "TEMP", "TMP", "PYTHONPATH")
            self.env |= {name: os.environ[name] for name in kept if name in os.environ}
            self.env |= {name: str(root / "user") for name in ("USERPROFILE", "APPDATA", "LOCALAPPDATA")}
        self._clients = []
        self._children = []
        self.client = self.new_client()
        self.paths = self.client.paths

    def new_client(self, owner=None, **options):
        client = bide.Client(owner, **{"home": self.path, "cwd": self.work, "env": self.env, **options})
        self._clients.append(client)
        return client

    def configure(self, toml):
        self.path.mkdir(exist_ok=True)
        (self.path / "config.toml").write_text(toml)

    # The tools, by the library. Each returns the details, with the result's text under "text".

    def tool(self, name, fields):
        result = self.client.tool(name, fields)
        return result["details"] | {"text": text(result)}

    def exec(self, command, **fields):
        return self.tool("exec", {"command": command, **fields})

    def start(self, command, **fields):
        return self.exec(command, background=True, **fields)["sessionId"]

    def process(self, action, session=None, **fields):
        return self.tool("process", {"action": action, "sessionId": session, **fields})

    def park(self, mode, **fields):
        return self.tool("park", {"mode": mode, **fields})

    def listed(self, session):
        """Its row in `process list`, which, unlike a poll, marks nothing as read."""
        return next((row for row in self.process("list")["sessions"] if row["sessionId"] == session), None)

    def ended(self, session):
        return until(lambda: (row := self.listed(session))["status"] != "running" and row, "the exit")

    def wake(self):
        """The one wake that is due."""
        (wake,) = self.client.inbox(60)
        return wake

    # The command line

    def run(self, *arguments, env=None, **options):
        options = {"cwd": self.work, "timeout": 120, **({} if "input" in options else _NO_INPUT), **options}
        done = subprocess.run(
            [*BIDE, *map(str, arguments)], env=self.env | (env or {}), capture_output=True, encoding="utf-8", **options
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *arguments, **options):
        done = self.run("--json", *arguments, **options)
        assert done.returncode == 0, done.stderr + done.stdout
        return json.loads(done.stdout)

    def spawn(self, *arguments, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **_NO_INPUT, **options}
        child = subprocess.Popen([*BIDE, *map(str, arguments)], env=self.env | (env or {}), cwd=self.work, **options)
        self._children.append(child)
        return child

    def terminal(self, *arguments, env=None, **options):
        from support.terminal import Terminal  # which only POSIX can load

        return Terminal([*BIDE, *arguments], self.env | (env or {}), self.work, **options)

    # The daemon

    def daemon_pid(self):
        """None if it is not running."""
        lock = self.paths.daemon_lock
        return int(Path(lock).read_text() or 0) or None if is_locked(lock) else None

    def start_supervised(self, **options):
        """A daemon that keeps its limits. One that was started on demand would be replaced by a freer client."""
        daemon = self.spawn("daemon", "run", **options)
        until(lambda: self.json("daemon", "status")["running"], "the daemon")
        assert self.daemon_pid() == daemon.pid
        return daemon.pid

    def kill_daemon(self, *, watched=False):
        """It stays dead until a client needs it, unless `watched`."""
        pid = until(self.daemon_pid, "a daemon to kill")
        processes.kill(pid)
        until(lambda: not processes.alive(pid), "the daemon to die")
        if not watched:
            remove_markers(self.paths)

    def watchers(self):
        named = [pid for pid in processes.marked(self.mark) if "bide-watcher" in processes.command_line(pid)]
        return list(filter(processes.has_begun, named))

    def crash_at(self, point):
        """The next process to reach this named point dies there. Returns the file that goes when it has."""
        (draft := self.root / "crash").touch()  # Windows would not let it be deleted while it is open
        return draft.replace(self.crashes / point)

    def log(self):
        return Path(self.paths.log).read_text() if os.path.exists(self.paths.log) else ""

    def evidence(self):
        """For the report of a failed test: the processes, the newest sessions' files, and the daemon's log."""
        lines = [f"process {pid}: {processes.command_line(pid)[:200]!r}" for pid in processes.marked(self.mark)[:20]]
        with suppress(OSError):  # a daemon may be deleting them
            for folder in sorted(Path(self.paths.sessions).glob("*"), key=os.path.getmtime)[-3:]:
                lines.append(f"session {folder.name}: {record.load(str(folder))}")
                lines += [f"  {log.name} ends {log.read_bytes()[-500:]!r}" for log in sorted(folder.glob("log.*"))]
        return "\n".join([*lines, self.log()[-2000:]])

    def close(self):
        for client in self._clients:
            client.close()

        def all_gone():
            processes.kill(*(left := processes.marked(self.mark)))
            return not left

        until(all_gone, "this test's processes to die")
        for child in self._children:
            with child:
                child.kill()


_NO_INPUT = {"stdin": subprocess.DEVNULL}
