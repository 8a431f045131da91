"""A real PostgreSQL and a real Temporal on loopback. They can be killed, and started again on the same data."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

from support import processes
from support.waiting import until

_ROOT = Path(__file__).parents[2]


def _free_port():
    """One that nothing takes while its server is down.

    It is below the range that outgoing connections use, and each of pytest's workers has a block of its own.
    """
    block = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % 24
    while True:
        port = 20_000 + 500 * block + int.from_bytes(os.urandom(2)) % 500
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
                return port
            except OSError:
                continue


class _Server:
    def __init__(self):
        # Not under pytest's folder, which another user cannot enter.
        self.folder = Path(tempfile.mkdtemp(prefix="bide-server-"))
        self.port = _free_port()
        self.process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)

    def _launch(self, command, ready, **options):
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(
                list(map(str, command)), stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self.folder, **options
            )

        def started():
            assert self.process.poll() is None, (self.folder / "log").read_text()[-3000:]
            return ready()

        until(started, f"{command[0]} to start", 180)

    def kill(self, number=9):
        if self.process:
            self.process.send_signal(number)
            self.process.wait()
            self.process = None


class Postgres(_Server):
    def __init__(self, *settings):
        found = shutil.which("initdb") or max(map(str, Path("/usr/lib/postgresql").glob("*/bin/initdb")), default=None)
        self._bin = Path(found or pytest.skip("needs PostgreSQL")).resolve().parent
        super().__init__()
        self._settings = settings or ("fsync=off", "shared_buffers=32MB", "autovacuum=off")
        self._names = count()
        self._as = {"env": {"LANG": "C"}}
        if os.geteuid() == 0:  # it refuses to run as root
            import pwd

            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._as |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def start(self):
        data = self.folder / "data"
        if self.process:
            return
        if not data.exists():
            command = [self._bin / "initdb", "-D", data, "-U", "bide", "-A", "trust", "-E", "UTF8", "--no-sync"]
            subprocess.run(command, check=True, capture_output=True, cwd=self.folder, **self._as)
        settings = ["listen_addresses=127.0.0.1", f"port={self.port}", "unix_socket_directories=", *self._settings]
        command = [self._bin / "postgres", "-D", data, *(f"--{setting}" for setting in settings)]
        self._launch(command, self._ready, **self._as)

    def kill(self):
        """An immediate shutdown: nothing is flushed, and the next start recovers as after a crash."""
        super().kill(signal.SIGQUIT)

    def pids(self):
        everybody = filter(str.isdigit, os.listdir("/proc"))
        children = [int(pid) for pid in everybody if processes._state_and_parent(pid)[1:] == [str(self.process.pid)]]
        return [self.process.pid, *children]

    def _ready(self):
        ask = [self._bin / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port), "-U", "bide", "-d", "postgres"]
        return not subprocess.run(ask).returncode

    def url(self, database):
        return f"postgresql://bide@127.0.0.1:{self.port}/{database}"

    def query(self, database, sql, *values):
        import psycopg

        with closing(psycopg.connect(self.url(database), autocommit=True, options="-c search_path=bide")) as connection:
            cursor = connection.execute(sql, values or None)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        name = f"test{next(self._names)}"
        self.query("postgres", f"CREATE DATABASE {name}")
        return name

    def drop_database(self, name):
        """Each takes 12 MB, which a restart would also have to replay while a test's requests are waiting for it."""
        if self.process:
            self.query("postgres", f"DROP DATABASE {name} WITH (FORCE)")


class Temporal(_Server):
    def __init__(self):
        own = _ROOT / ".cache/temporal/bin/temporal"
        self._program = own if own.exists() else shutil.which("temporal") or pytest.skip("needs scripts/temporal")
        super().__init__()
        self.address = f"127.0.0.1:{self.port}"

    def start(self):
        if self.process:
            return
        settings = ["frontend.enableServerVersionCheck=false"]  # or it would call its makers
        settings += [f"matching.numTaskqueue{side}Partitions=1" for side in ("Read", "Write")]
        command = [self._program, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", self.port]
        command += ["--db-filename", self.folder / "temporal.db", "--log-level", "error"]
        command += ["--sqlite-pragma", "journal_mode=wal", "--sqlite-pragma", "synchronous=off"]
        command += [word for setting in settings for word in ("--dynamic-config-value", setting)]
        self._launch(command, self._ready, env={"HOME": str(self.folder)})

    def _ready(self):
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", self.port))


@pytest.fixture(name="servers", scope="session")
def servers_fixture():
    """One pair for each test process, so that a test may restart them."""
    pytest.importorskip("temporalio")
    with Postgres() as postgres, Temporal() as temporal:
        yield postgres, temporal
