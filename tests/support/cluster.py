"""A cluster of a test's own, on the shared servers. Each of its machines is a `Home`."""

import asyncio
import json
import os

import pytest

from support.home import Home
from support.virtual import Virtual
from support.waiting import until


class Cluster:
    def __init__(self, servers, home):
        """A daemon that this process starts gets the marks of the `home` fixture, so every machine shares those."""
        self._marked, root = home, home.root
        self.postgres, self.temporal = servers
        for server in servers:
            server.start()  # in case the last test failed while it was down
        self.root = root
        self.database = self.postgres.new_database()
        self.key = root / "cluster.key"
        self.key.write_text(os.urandom(32).hex())
        self.key.chmod(0o600)
        self.homes = []

    def toml(self, machine, temporal=(), **settings):
        table = {"database": self.postgres.url(self.database), "keyFile": str(self.key), "machine": machine} | settings
        table |= {f"temporal.{k}": v for k, v in ({"address": self.temporal.address} | dict(temporal)).items()}
        return "\n[cluster]\n" + "".join(f"{name} = {json.dumps(value)}\n" for name, value in table.items())

    def machine(self, name, **settings):
        home = Home(self.root / f"{name}-{len(self.homes)}")
        home.mark, home.crashes = self._marked.mark, self._marked.crashes
        home.env |= {variable: self._marked.env[variable] for variable in ("BIDE_TEST_MARK", "BIDE_TEST_CRASH_AT")}
        home.configure(self.toml(name, **settings))
        self.homes.append(home)
        return home

    def started(self, *names, **settings):
        """Machines whose daemons are up, and connected to both servers."""
        homes = [self.machine(name, **settings) for name in names]
        for home in homes:
            self.await_ready(home)
        return homes

    def await_ready(self, home):
        def ready():
            view = home.client.request("cluster.status")
            return view["database"] == view["temporal"] == "ok"

        until(ready, "the machine to join", 120)

    def lose(self, home):
        """Kill a machine's daemon, and spare the test the wait until it counts as gone."""
        name = home.client.request("cluster.status")["machine"]
        home.kill_daemon()
        self.query("UPDATE machines SET seen_at = now() - interval '1 hour', gone_after = '0' WHERE name = %s", name)

    def pass_time(self, seconds, remind=0):
        """Make every job that much older. A short deadline instead could pass before a slow test was ready for it."""

        def earlier(fields):
            times = ("at", "deadline", "due_at", "resume_at", "next_at", "created_at")
            return fields | {name: fields[name] - seconds for name in times if fields.get(name)}

        def age(job):
            """Returns False if a tick has saved the job meanwhile."""
            ((old,),) = self.query("SELECT doc FROM jobs WHERE id = %s", job)
            new = json.dumps(json.loads(old, object_hook=earlier), separators=(",", ":"))
            sql = "UPDATE jobs SET doc = %s, due_at = 0, remind_at = %s WHERE id = %s AND doc = %s RETURNING 1"
            return bool(self.query(sql, new, remind, job, old))

        for (job,) in self.query("SELECT id FROM jobs"):
            until(lambda job=job: age(job), "a job to hold still")

    def query(self, sql, *values):
        return self.postgres.query(self.database, sql, *values)

    def workflow(self, job, method, *arguments, run=None):
        from temporalio.client import Client

        async def ask():
            client = await Client.connect(self.temporal.address)
            return await getattr(client.get_workflow_handle(f"bide-{job}", run_id=run), method)(*arguments)

        return asyncio.run(ask())

    def histories(self, job):
        """That of the latest run of a job's workflow, and of those that it continued."""
        run, found = None, []
        while run != "":
            found.append(self.workflow(job, "fetch_history", run=run))
            run = found[-1].events[0].workflow_execution_started_event_attributes.continued_execution_run_id
        return found

    def close(self):
        logs = "".join(home.log() for home in self.homes)
        for home in self.homes:
            home.close()
        assert "Traceback" not in logs and " broke" not in logs, logs


def by_proxy(web, *homes):
    """An origin that is not loopback, so that any machine may probe it. `web` answers for it, as a proxy.

    The machines need `sharedLoopback=[address(web)]`.
    """
    for home in homes:
        home.env["http_proxy"] = web.origin
    return "http://ci.test"


def address(web):
    return f"127.0.0.1:{web.port}"


def collect(home, count, owner=None, timeout=120):
    """Exactly this many wakes, acknowledged."""
    client, wakes = home.new_client(owner), []
    until(lambda: wakes.extend(client.inbox(1)) or len(wakes) >= count, f"{count} wakes", timeout)
    assert len(wakes) == count, wakes
    return wakes


class VirtualMachine(Virtual):
    """`Virtual`, in a cluster. Temporal's timers are real, so when the clock is moved, what is due is sent to it."""

    def __init__(self, home, cluster, name="one", start=None, **settings):
        super().__init__(home, start)
        self._toml = cluster.toml(name, **settings)
        self._told_of = self.now

    def start(self):
        config = self.home.path / "config.toml"
        rest = config.read_text().replace(self._toml, "") if config.exists() else ""
        self.home.configure(rest + self._toml)
        super().start()

    def until(self, *arguments, **options):
        if self.app and self.now != self._told_of:
            # A real timer counts seconds, and so fires whether or not the clock has been set back.
            latest = self.now if self.now > self._told_of else float("inf")
            self.app.store.shared.write("UPDATE jobs SET due_at = 0, remind_at = 0 WHERE due_at <= ?", latest)
            self.app.backend.driver.sweep()
            self._told_of = self.now
        return super().until(*arguments, **options)

    def settle(self):
        self.until(lambda: True)
        super().settle()


@pytest.fixture(name="cluster")
def cluster_fixture(servers, home):
    cluster = Cluster(servers, home)
    yield cluster
    cluster.close()
    cluster.postgres.drop_database(cluster.database)


@pytest.fixture(name="world", params=["embedded", "cluster"])
def either_world(request, home, caplog):
    """A test file that imports this runs on both back ends."""
    clustered = request.param == "cluster"
    with VirtualMachine(home, request.getfixturevalue("cluster")) if clustered else Virtual(home) as world:
        yield world
    assert not [record.getMessage() for record in caplog.get_records("call") if record.levelname == "ERROR"]


embedded_only = pytest.mark.parametrize("world", ["embedded"], indirect=True)
