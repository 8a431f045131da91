"""`bide cluster move`."""

import sqlite3
from contextlib import closing

from support.cluster import collect
from support.model import call
from support.scenes import GATE, conversation
from support.waiting import until
from support.web import Reply


def test_everything_pending_moves_once_however_often_the_move_is_killed(cluster, home, model, web):
    home.env["CI_TOKEN"] = "sealed-with-the-old-key"
    model.script(call("park", mode="for_event", name="go"), "Resumed.")
    home.run("agent", "-p", "wait", "--yes", "--detach")
    unread = home.park("delay", duration=0)["token"]
    until(lambda: home.client.inbox(peek=True), "a wake that nobody collects")
    timer = home.client.request("park", args={"mode": "delay", "duration": "1h"}, then="echo once >>ran")
    probe = home.park("for_url", url=web.serve("/", Reply()), interval="30m", headers={"X-Token": "${CI_TOKEN}"})
    process = home.park("for_process", sessionId=home.start(f"{GATE}; echo built"))
    home.json("schedule", "backup", "--at", "1h", "--run", "echo mine")
    home.json("route", "--owner", "hooked", "--url", web.serve("/hook", Reply(204)))
    home.new_client("hooked").tool("park", {"mode": "for_event", "name": "go"})
    (two,) = cluster.started("two")
    two.json("schedule", "backup", "--at", "5h", "--run", "echo theirs")

    home.configure(cluster.toml("one"))
    assert "Run `bide cluster move`" in home.run("cluster").stderr
    home.json("daemon", "stop")
    assert "would be stranded" in home.run("parked").stderr
    for point in ("move-marked", "move-copying", "move-copied"):
        crash = home.crash_at(point)
        assert home.run("cluster", "move").returncode == -9 and not crash.exists()
        assert len(cluster.query("SELECT 1 FROM jobs")) == (8 if point == "move-copied" else 1)
    home.configure("")
    assert "`bide cluster move` again" in home.run("parked").stderr  # or they would fire here as well
    two.json("cancel-park", process["token"])
    two.json("parked", "prune")  # the last try must not bring back what the cluster has dealt with
    home.configure(cluster.toml("one"))
    moved = home.json("cluster", "move")
    assert [moved[kind] for kind in ("jobs", "wakes", "routes", "conversations")] == [6, 1, 1, 1]
    assert moved["notes"] == ['The cluster has a job "backup" already, so this is "backup@one".']
    assert home.json("cluster", "move")["jobs"] == 0
    with closing(sqlite3.connect(home.paths.database)) as left:
        assert left.execute("SELECT count(*) FROM jobs").fetchone() == (0,)

    (home.work / "go").touch()
    two.run("signal", "go")
    conversation(two, "idle")
    assert "Resumed." in two.run("agent", "--show", conversation(two)["id"]).stdout  # it has only the shared key
    cluster.pass_time(3600)
    wakes = {wake.get("token", wake["kind"]): wake["outcome"] for wake in collect(two, 6)}
    parks = {unread: "elapsed", timer["details"]["token"]: "elapsed", probe["token"]: "matched"}
    assert wakes == parks | {"job": "completed", "exec": "completed", "agent": "finished"}
    until(lambda: len(web.seen) == 2, "the probe and the webhook")
    assert {seen.headers.get("x-token") for seen in web.seen} == {"sealed-with-the-old-key", None}
    until(lambda: (home.work / "ran").exists(), "the command, which starts after its wake is posted")
    home.json("daemon", "drain")
    assert (home.work / "ran").read_text() == "once\n"
    assert [line["event"] for line in two.client.request("job.show", job=unread)["trail"]][:2] == ["armed", "outcome"]


def test_a_move_that_cannot_begin_leaves_the_daemon_as_it_was(cluster, home):
    home.park("delay", duration="1h")
    pid = home.daemon_pid()
    assert "is in no cluster" in home.run("cluster", "move").stderr
    home.configure(cluster.toml("one").replace(cluster.database, "missing"))
    assert 'database "missing" does not exist' in home.run("cluster", "move").stderr
    cluster.started("taken")
    home.json("cluster", "key", other := home.root / "other.key")
    for said, toml in {
        "is not the key that this cluster uses": cluster.toml("one", keyFile=str(other)),
        "already called taken": cluster.toml("taken"),
        "go together": cluster.toml("one", temporal={"certFile": str(other)}),
    }.items():
        home.configure(toml)
        assert said in home.run("cluster", "move").stderr and home.daemon_pid() == pid
    home.configure(cluster.toml("one"))
    assert "Run `bide cluster move`" in home.run("worker").stderr
    assert home.daemon_pid() == pid and len(home.json("parked")) == 1


def test_a_new_machine_can_join_by_a_move_and_a_stop_says_which_parks_wait(cluster, home):
    cluster.started("two")
    one = cluster.machine("one")
    assert one.json("cluster", "move")["jobs"] == 0
    assert "Other machines" in one.run("daemon", "stop").stdout
    home.json("daemon", "start")
    assert "parks fire when it next starts" in home.run("daemon", "stop").stdout
