"""Settings, keys and TLS, and what the embedded default is spared."""

import asyncio
import os
import ssl
import stat
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import pytest

from bide.core.errors import BideError
from support.cluster import VirtualMachine
from support.manual import blocks, section
from support.virtual import Virtual
from support.web import make_certificate

EMBEDDED = """
import sys
from pathlib import Path
from support.home import Home
from support.virtual import Virtual
from bide.cli.main import main

home = Home(Path(sys.argv[1]))
with Virtual(home) as world:
    world.park("delay", duration=0)
    world.wake()
    assert world.request("cluster.status")["machine"] is None
from bide.cli.cluster import findings
assert not list(findings(home.client))
home.close()
print([name for name in sys.modules if name.startswith(("bide.cluster", "psycopg", "temporalio"))])
"""


def test_the_embedded_default_imports_none_of_this(tmp_path):
    env = os.environ | {"PYTHONPATH": os.path.dirname(os.path.dirname(__file__))}
    done = subprocess.run([sys.executable, "-c", EMBEDDED, tmp_path], env=env, capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr


def test_the_manuals_trial(cluster, home):
    """On the servers that are running already."""
    script = "".join(blocks(section("cluster.md", "A trial on one computer"), "sh")[2:])
    script = script.replace("postgresql://bide@127.0.0.1:5439/postgres", cluster.postgres.url(cluster.database))
    script = script.replace("127.0.0.1:7233", cluster.temporal.address)
    done = subprocess.run(["sh", "-ec", script], cwd=home.work, env=home.env, capture_output=True, text=True)
    assert "Note: from one" in done.stdout and "Temporal: ok" in done.stdout, done.stderr


def refusal(home, toml):
    home.configure(toml)
    world = Virtual(home)
    with world._runner, pytest.raises(BideError) as raised:
        world.start()
    return str(raised.value)


def test_a_machine_that_does_not_fit_is_told_why(cluster, home):
    cluster.started("taken")
    other, junk = home.root / "other.key", home.root / "junk.key"
    assert home.json("cluster", "key", other) == {"keyFile": str(other)}
    assert stat.S_IMODE(other.stat().st_mode) == 0o600 and "exists" in home.run("cluster", "key", other).stderr
    junk.write_text("junk")
    for said, toml in {
        "is not the key that this cluster uses": cluster.toml("one", keyFile=str(other)),
        "does not hold a key": cluster.toml("one", keyFile=str(junk)),
        "missing.key, which cannot be read": cluster.toml("one", keyFile="missing.key"),
        "keyFile is not set": '[cluster]\ndatabase = "postgresql://127.0.0.1"\nmachine = "one"',
        "already called taken": cluster.toml("taken"),
        "letters, digits": cluster.toml("my machine"),
        "not a PostgreSQL URL": cluster.toml("one", database="mysql://user:hunter2@127.0.0.1"),
        "go together": cluster.toml("one", temporal={"certFile": str(junk)}),
        "config.toml": cluster.toml("one") + "[unclosed",  # it has been in a cluster, so it must not start outside
    }.items():
        assert said in (message := refusal(home, toml)) and "hunter2" not in message
    assert not (home.path / "missing.key").exists()
    cluster.query("UPDATE meta SET value = '99' WHERE name = 'format'")
    assert "Upgrade bide" in refusal(home, cluster.toml("one"))


def test_without_the_extra_or_the_settings_the_error_says_what_is_missing(home, monkeypatch):
    assert "is in no cluster" in home.run("worker").stderr
    monkeypatch.setitem(sys.modules, "psycopg", None)
    for name in [name for name in sys.modules if name.startswith("bide.cluster.")]:
        monkeypatch.delitem(sys.modules, name)
    assert "Install 'bide[cluster]'" in refusal(home, '[cluster]\ndatabase = "postgresql://127.0.0.1"')


def test_doctor_checks_both_servers_and_never_shows_the_password(cluster):
    url = cluster.postgres.url(cluster.database).replace("bide@", "bide:hunter2@")
    home = cluster.machine("one", database=url, temporal={"namespace": "missing"})
    (home.path / "config.toml").chmod(0o644)
    done = home.run("doctor")
    assert done.returncode == 1 and "hunter2" not in done.stdout + home.run("cluster").stdout + home.log()
    for said in ("This machine is one", "has no namespace missing", "can read the database's password"):
        assert said in done.stdout


@contextmanager
def tls_front(port, certificate):
    """Ends mutual TLS in front of a loopback port, as a load balancer would. Yields its own."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    context.load_cert_chain(certificate)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])

    async def pump(reader, writer):
        try:
            with suppress(OSError):
                while data := await reader.read(65536):
                    writer.write(data)
        finally:
            writer.transport.abort()

    async def carry(reader, writer):
        with suppress(asyncio.CancelledError):
            behind = await asyncio.open_connection("127.0.0.1", port)
            await asyncio.gather(pump(reader, behind[1]), pump(behind[0], writer))

    with asyncio.Runner() as runner:
        loop = runner.get_loop()
        server = runner.run(asyncio.start_server(carry, "127.0.0.1", 0, ssl=context))
        (thread := threading.Thread(target=loop.run_forever)).start()
        try:
            yield server.sockets[0].getsockname()[1]
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            server.close()


def test_temporal_is_reached_by_mutual_tls_and_an_untrusted_server_is_not(cluster, home):
    pem = str(make_certificate(home.root / "tls.pem"))
    with tls_front(cluster.temporal.port, pem) as port:
        settings = {"address": f"127.0.0.1:{port}", "certFile": pem, "keyFile": pem}
        with VirtualMachine(home, cluster, temporal=settings | {"caFile": pem}) as world:
            world.park("delay", duration=0)
            assert world.wake()["outcome"] == "elapsed"
        home.configure("")
        stranger = str(make_certificate(home.root / "stranger.pem"))
        with VirtualMachine(home, cluster, temporal=settings | {"caFile": stranger}) as world:
            assert "Certificate" in world.request("cluster.status")["temporal"]
