"""Workers and servers that die, freeze and come back."""

import json
import os
import signal
import threading
import time
from collections import Counter
from contextlib import suppress

import pytest

from bide.core.errors import BideError
from support import processes
from support.cluster import address, by_proxy, collect
from support.scenes import GATE
from support.waiting import until
from support.web import Reply, Web


@pytest.mark.timeout(900)
def test_two_hundred_parks_survive_a_killed_worker_and_a_restart_of_both_servers(cluster, web):
    with Web() as hook:
        settings = {"goneAfterSec": 40, "sharedLoopback": [address(web), address(hook)]}
        workers = [cluster.machine(name, **settings) for name in ("one", "two")]
        running = [worker(home) for home in workers]
        for home, process in zip(workers, running, strict=True):
            until(lambda home=home, process=process: home.daemon_pid() == process.pid, "the worker to start")
            cluster.await_ready(home)
        one, two = workers
        origin, green = by_proxy(web, *workers), threading.Event()
        one.new_client("hooked", env=one.env | {"http_proxy": ""}).request("route.set", url=hook.serve("/", Reply(204)))
        web.serve("/slow", web.hang)
        web.serve("/build", lambda _: Reply(200 if green.is_set() else 503))
        kinds = [
            {"mode": "for_url", "url": f"{origin}/slow", "probe_now": True, "probe_timeout": "10m"},
            {"mode": "for_url", "url": f"{origin}/build", "probe_now": True, "interval": 10},
            {"mode": "delay", "duration": 0},
            {"mode": "delay", "duration": 30},
            {"mode": "for_event", "name": "go"},
        ]
        clients = [home.new_client(owner) for owner in ("inbox", "hooked") for home in workers]
        tokens = {"inbox": [], "hooked": []}
        for number in range(200):
            client, kind = clients[number % 4], kinds[number % 5]
            # A worker that is killed in mid-delivery may repeat it, so no webhook must fall due around the kill.
            kind = kinds[2] if client.owner == "hooked" and kind["mode"] == "delay" else kind
            then = f"echo {number} >>ran" if number % 20 == 1 else None  # these are all the survivor's
            tokens[client.owner].append(client.request("park", args=kind, then=then)["details"]["token"])

        def probing(process):
            ports = [seen.connection for seen in web.seen if seen.target.endswith("/slow")]
            return len(ports) >= 40 and connected_from(process.pid, ports)

        until(lambda: probing(running[0]), "the first worker to be in mid-probe", 240)
        until(lambda: cluster.query("SELECT count(delivered_at) FROM wakes") == [(40,)], "the first webhooks", 240)
        processes.kill(running[0].pid)
        cluster.temporal.kill()
        two.json("signal", "go")
        cluster.postgres.kill()
        green.set()
        web.released.set()
        cluster.temporal.start()
        cluster.postgres.start()

        cluster.await_ready(two)
        collected = collect(two, 100, "inbox", timeout=600)
        until(lambda: cluster.query("SELECT count(delivered_at) FROM wakes") == [(200,)], "the webhook's wakes", 240)
        until(lambda: not cluster.query("SELECT 1 FROM jobs WHERE ticking OR due_at IS NOT NULL"), "the last tick", 240)
        assert Counter(wake["token"] for wake in collected) == Counter(tokens["inbox"])
        assert Counter(json.loads(seen.body)["token"] for seen in hook.seen) == Counter(tokens["hooked"])
    assert dict(cluster.query("SELECT detail, sum(count) FROM job_trail WHERE what = 'outcome' GROUP BY 1")) == {
        "matched": 120,
        "elapsed": 80,
    }
    two.json("daemon", "drain")
    assert sorted(map(int, (two.work / "ran").read_text().split())) == list(range(1, 200, 20))
    assert two.json("daemon", "status")["pendingJobs"] == 0 and running[1].poll() is None


def worker(home):
    os.makedirs(home.paths.state, 0o700)
    with open(home.paths.log, "a") as log:
        return home.spawn("worker", stdout=log, stderr=log)


def working(cluster, name, **settings):
    """A machine whose daemon stays dead if it dies, since a worker has no watcher."""
    process = worker(home := cluster.machine(name, **settings))
    until(lambda: home.daemon_pid() == process.pid, "the worker to start")
    cluster.await_ready(home)
    return home


def connected_from(pid, ports):
    """Whether the process has a connection from any of these local ports."""
    with open("/proc/net/tcp") as table:
        rows = [line.split() for line in table][1:]
    sockets = {f"socket:[{row[9]}]" for row in rows if int(row[1].partition(":")[2], 16) in ports}
    folder = f"/proc/{pid}/fd"
    return any(os.path.realpath(f"{folder}/{name}").rpartition("/")[2] in sockets for name in os.listdir(folder))


def test_with_the_database_down_commands_run_errors_are_clear_and_nothing_is_lost(cluster):
    (one,) = cluster.started("one")
    session = one.start(f"{GATE}; echo built")
    token = one.park("delay", duration="1h")["token"]
    cluster.postgres.kill()
    (one.work / "go").touch()
    one.ended(session)
    one.kill_daemon()
    assert one.exec("echo still here")["aggregated"].strip() == "still here"
    assert one.json("daemon", "status")["running"]
    status, doctor = one.run("cluster"), one.run("doctor")
    assert (status.returncode, doctor.returncode) == (1, 1)
    assert all("reach PostgreSQL at 127.0.0.1" in done.stdout for done in (status, doctor))
    with pytest.raises(BideError, match=r"cannot reach PostgreSQL .* Nothing is lost"):
        one.park("delay", duration=0)
    cluster.postgres.start()
    cluster.await_ready(one)
    one.json("resume", token)
    assert {wake.get("sessionId") or wake["token"] for wake in collect(one, 2)} == {session, token}


def test_a_request_waits_out_a_restart_and_a_waiting_caller_hears_what_it_missed(cluster):
    one, two = cluster.started("one", "two")
    waiting = one.spawn("park", "for_event", "go", "--wait")
    until(lambda: two.json("parked"), "the park")
    cluster.postgres.kill()
    signalling = two.spawn("signal", "go")
    cluster.postgres.start()
    assert (signalling.wait(), waiting.wait()) == (0, 0)


def test_a_frozen_database_stalls_the_daemon_once(cluster):
    (one,) = cluster.started("one")
    one.park("for_event", name="go")
    frozen = cluster.postgres.pids()

    def send(number):
        for pid in frozen:
            with suppress(ProcessLookupError):  # one that was serving a connection which had just closed
                os.kill(pid, number)

    try:
        send(signal.SIGSTOP)
        assert "cannot reach PostgreSQL" in one.client.request("cluster.status")["database"]
        for _ in range(100):  # if each of these waited for the server, the test would run out of time
            assert one.client.request("status")["pendingJobs"] is None
    finally:
        send(signal.SIGCONT)
    cluster.await_ready(one)
    one.json("signal", "go")
    assert collect(one, 1)[0]["outcome"] == "matched"


@pytest.mark.parametrize("point", ["before-signal", "after-tick"])
def test_another_machine_carries_on_from_a_crash_on_either_side_of_temporal(cluster, point):
    one = working(cluster, "one", goneAfterSec=12)
    crash = one.crash_at(point)
    one.park("for_event", name="go", deadline=2)
    until(lambda: not crash.exists(), "the crash")
    (two,) = cluster.started("two", goneAfterSec=12)
    assert collect(two, 1)[0]["outcome"] == "timeout"


def test_a_job_that_temporal_has_lost_is_armed_again(cluster):
    (one,) = cluster.started("one")
    job = one.park("delay", duration="1h")["job"]
    until(lambda: cluster.query("SELECT 1 FROM jobs WHERE remind_at > due_at"), "Temporal to be told")
    cluster.workflow(job, "terminate")
    cluster.pass_time(3600, remind=time.time())
    assert collect(one, 1)[0]["outcome"] == "elapsed"


def test_the_time_that_an_alarm_waited_for_a_worker_is_not_waited_again(cluster):
    from bide.cluster.workflow import Alarm

    (one,) = cluster.started("one")
    job = one.park("delay", duration="1h")["job"]
    until(lambda: cluster.query("SELECT 1 FROM jobs WHERE remind_at > due_at"), "Temporal to be told")
    cluster.pass_time(3600, remind=time.time() + 3600)
    cluster.workflow(job, "signal", "arm", Alarm(at=time.time(), after=3600, patience=15))
    assert collect(one, 1)[0]["outcome"] == "elapsed"


def test_a_command_that_was_owed_by_a_machine_that_never_returns_is_reported(cluster):
    one, (two,) = working(cluster, "one", goneAfterSec=12), cluster.started("two", goneAfterSec=12)
    crash = one.crash_at("after-outcome")
    one.client.request("park", args={"mode": "for_event", "name": "go"}, then="touch ran")
    two.json("signal", "go")
    outcome, warning = collect(two, 2)
    assert outcome["outcome"] == "matched" and not crash.exists()
    assert "its command may never have started: machine one is gone" in warning["text"]
    cluster.await_ready(one)
    assert len(two.json("parked", "prune")["removed"]) == 1 and not one.process("list")["sessions"]


def test_a_crash_between_the_two_commits_neither_loses_an_exit_nor_repeats_a_command(cluster):
    (one,) = cluster.started("one", goneAfterSec=20)
    session = one.start(f"{GATE}; echo built")
    crash = one.crash_at("between-commits")
    (one.work / "go").touch()
    until(lambda: not crash.exists(), "the crash, with the wake saved and the session not")
    assert cluster.query("SELECT id FROM wakes") == [(f"exec-{session}-exit",)]
    assert collect(one, 1)[0]["sessionId"] == session

    args = {"mode": "delay", "duration": "1h"}
    job = one.client.request("park", args=args, then="echo ran >>ran")["details"]["job"]
    crash = one.crash_at("between-launch-commits")
    one.json("resume", job)
    assert not crash.exists()
    started = until(lambda: one.client.request("job.show", job=job)["thenSessionId"], "the command to be on record")
    assert one.ended(started)["status"] == "completed" and (one.work / "ran").read_text() == "ran\n"
    assert len(one.process("list")["sessions"]) == 2
