"""Each limit at its real value, against a real daemon whose memory is capped."""

import json
import os
import resource
import socket
import sqlite3
from contextlib import ExitStack, closing, suppress

import pytest

from bide.client.connect import connect
from bide.client.hello import read_line
from support import processes
from support.sessions import finish, folder, gate, gone, release
from support.waiting import until
from support.web import Reply, endless, redirect

MIB = 1 << 20
CAP = 384 * MIB


def start_capped(home):
    cap = (CAP, resource.getrlimit(resource.RLIMIT_DATA)[1])
    return home.start_supervised(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, cap))


@pytest.fixture
def capped(home):
    """It must still be the same daemon at the end: one that died would be replaced by one with no cap."""
    pid = start_capped(home)
    yield
    assert finish(home, "echo well")["aggregated"] == "well\n" and home.daemon_pid() == pid


def ended(home, **park):
    token = home.park(**park)["token"]
    wake = home.wake()
    assert wake["token"] == token
    return wake


@pytest.mark.usefixtures("capped")
def test_a_command_may_be_1_mib(home):
    command = "echo first #".ljust(MIB - len("\necho last"), "x") + "\necho last"
    assert finish(home, command)["aggregated"] == "first\nlast\n"
    assert "1 MiB" in home.exec(command + " ")["error"]


@pytest.mark.usefixtures("capped")
def test_a_request_may_be_16_mib_whatever_it_holds(home):
    session, size = home.start("wc -c"), 16 * MIB - 10_000
    assert "error" not in home.process("write", session, data="x," * (size // 2), eof=True)
    assert home.ended(session)["tail"].strip() == str(size)
    assert "16 MiB" in home.process("write", session, data="x" * 16 * MIB)["error"]
    # Parsed, these take many times their size.
    for item in (b"[]", b"{}", b'"ab"', b"1.5"):
        head, _, tail = home.client._pack("tool", {"name": "exec", "args": {"env": "HERE"}}, None).partition(b'"HERE"')
        with connect(home.paths) as connection:
            connection.sendall(head + b"[" + (item + b",") * (size // (len(item) + 1)) + b"0]" + tail)
            reply = json.loads(read_line(connection))
        assert "1,000,000" in reply["refusal"]


@pytest.mark.usefixtures("capped")
def test_a_park_may_have_32_conditions_a_4_kib_matcher_and_14_days(home):
    matcher = "body matches:" + "a|" * 2041 + "b"
    conditions = [{"mode": "for_event", "name": "go", "success_when": matcher}] * 32
    assert len(matcher) == 4096 and home.park("all", of=conditions, deadline="14d")["status"] == "parked"
    home.run("signal", "go", "b")
    assert home.wake()["outcome"] == "matched"
    assert "32" in home.park("all", of=[*conditions, conditions[0]])["error"]
    assert "4 KiB" in home.park("for_event", name="go", success_when=matcher + "b")["error"]
    assert "14" in home.park("delay", duration="14d1s")["error"]
    nested = "[" * 63 + "]" * 63
    url = {"url": "http://127.0.0.1/never-probed", "method": "POST", "interval": "1d", "deadline": "2d"}
    assert home.park("for_url", body=json.loads(nested), **url)["status"] == "parked"
    assert "64" in home.park("for_url", body=json.loads(f"[{nested}]"), **url)["error"]


@pytest.mark.usefixtures("capped")
def test_a_probe_gets_five_redirects_and_64_mib_of_body_and_says_so(home, web):
    for hop in range(1, 7):
        web.serve(f"/{hop}", redirect(f"/{hop - 1}"))
    web.serve("/0", Reply(body=b"x" * (64 * MIB - 4) + b"last" + b"x" * MIB + b"beyond"))
    probe = {"mode": "for_url", "probe_now": True}
    wake = ended(home, url=f"{web.origin}/5", success_when="last", fail_when="beyond", **probe)
    assert wake["outcome"] == "matched" and "64 MiB" in wake["text"]
    assert "redirects" in ended(home, url=f"{web.origin}/6", deadline="1s", **probe)["text"]
    assert "1 MiB" in ended(home, url=web.serve("/endless", endless()), **probe)["text"]
    assert "1 MiB" in ended(home, mode="for_cmd", cmd="head -c 50000000 /dev/zero", probe_now=True)["text"]


def test_1000_sessions_may_be_live_and_all_outlive_the_daemon(home):
    start_capped(home)
    started = [home.exec("sleep 900", background=True, stdin=False) for _ in range(1000)]
    assert "1,000" in home.exec("true")["error"]
    home.kill_daemon()
    pid = start_capped(home)
    assert [row["status"] for row in home.process("list")["sessions"]] == ["running"] * 1000
    assert "1,000" in home.exec("true")["error"]
    assert ended(home, mode="for_cmd", cmd="true", probe_now=True)["outcome"] == "matched"
    processes.kill(*(session["pid"] for session in started))
    home.client.request("drain")
    assert {wake["sessionId"] for wake in home.client.inbox(60)} == {session["sessionId"] for session in started}
    assert finish(home, "true")["exitCode"] == 0 and home.daemon_pid() == pid


def test_a_million_jobs_may_be_pending(home):
    """All but a few are copies of one real row, written straight into the store."""
    first = home.park("delay", duration="10d")
    home.run("daemon", "stop")
    with closing(sqlite3.connect(home.paths.database, isolation_level=None)) as database:
        database.executescript(f"""
            PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -200000;
            WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 999998)
            INSERT INTO jobs (id, key, token, owner, status, created_at, due_at, doc)
            SELECT printf('%016x', n), printf('%08x', n), printf('%032x', n), owner, status, created_at, due_at,
                   replace(replace(doc, id, printf('%016x', n)), token, printf('%032x', n))
            FROM numbers, (SELECT * FROM jobs WHERE id = '{first["job"]}' LIMIT 1);
            UPDATE counts SET value = (SELECT count(*) FROM jobs) WHERE name = 'pending jobs';
        """)
    try:
        pid = start_capped(home)
        assert home.park("for_event", name="go")["status"] == "parked"
        assert "1,000,000" in home.park("delay", duration=0)["error"]
        assert "1,000,000" in home.run("schedule", "more", "--every", "1h", "--run", "true").stderr
        assert "left out" in home.park("list")["text"]
        home.run("signal", "go")
        assert home.wake()["outcome"] == "matched"
        assert ended(home, mode="delay", duration=0.1)["outcome"] == "elapsed"
        assert home.json("resume", f"{765432:032x}")["outcome"] == "manual"
        assert home.daemon_pid() == pid
    finally:
        os.unlink(home.paths.database)  # pytest keeps its folders for a while


def test_past_4_gib_of_logs_the_oldest_are_trimmed_and_say_so(home):
    """Real sessions, whose logs are stretched to 250 MiB each as sparse files."""
    started = [home.exec(f"echo head; {gate()}", background=True, stdin=False) for _ in range(18)]
    holders = [processes.parent(session["pid"]) for session in started]
    home.kill_daemon()
    release(home)
    gone(*holders)
    logs = [folder(home, session["sessionId"]) / "log.0" for session in started]
    for log in logs:
        with open(log, "r+b") as file:
            file.seek(250 * MIB - 6)
            file.write(b"\ntail\n")
    pid = start_capped(home)

    def sizes():
        with suppress(FileNotFoundError):
            return [sum(path.stat().st_size for path in log.parent.glob("log.*")) for log in logs]

    until(lambda: (now := sizes()) and sum(now) <= 4096 * MIB, "the logs to be trimmed")
    assert [size < MIB for size in until(sizes)] == [True] * 2 + [False] * 16
    output = home.process("poll", started[0]["sessionId"])["aggregated"]
    assert output.startswith("head\n") and output.endswith("tail\n") and "maxTotalLogBytes" in output
    assert home.process("log", started[-1]["sessionId"], limit=1)["output"] == "tail\n"
    assert home.daemon_pid() == pid


@pytest.mark.usefixtures("capped")
def test_clients_that_never_read_cost_little_and_take_nothing_from_those_that_do(home):
    session = home.start("seq 30000")
    home.ended(session)
    poll = home.client._pack("tool", {"name": "process", "args": {"action": "poll", "sessionId": session}}, None)
    with ExitStack() as stack:
        deaf = [stack.enter_context(connect(home.paths)) for _ in range(30)]
        for connection in deaf:
            connection.settimeout(0.1)
            with suppress(TimeoutError):
                connection.sendall(poll * (20 * MIB // len(poll)))
        for connection in deaf:
            connection.settimeout(60)
            assert connection.recv(1, socket.MSG_PEEK) == b"{"
        assert home.wake()["sessionId"] == session
        assert home.process("poll", session)["output"].startswith("1\n2\n")
