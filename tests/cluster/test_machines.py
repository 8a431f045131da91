"""Two real daemons in one cluster: what any machine can do, and what only one can."""

import signal

import pytest

from bide.core.errors import Refusal
from support import processes
from support.cluster import address, by_proxy, collect
from support.model import ScriptedModel, call
from support.scenes import GATE, conversation
from support.waiting import until
from support.web import Reply, closed_port

# A holder, which is the parent or the grandparent, sits in its session's folder in its machine's home.
WHERE = "readlink /proc/$PPID/cwd /proc/$(cut -d' ' -f4 /proc/$PPID/stat)/cwd | grep /sessions/"
pytestmark = pytest.mark.skipif(not processes.LINUX, reason="tells machines apart through /proc")


@pytest.fixture
def pair(cluster, web):
    return cluster.started("one", "two", goneAfterSec=20, sharedLoopback=[address(web)])


def park(home, mode, then=None, **fields):
    return home.client.request("park", args={"mode": mode, **fields}, then=then)["details"]["token"]


def job(home, name):
    return home.client.request("job.show", job=name)


def written(path):
    return until(lambda: path.exists() and path.read_text().endswith("\n") and path.read_text(), path.name)


def test_timers_urls_and_signals_outlive_the_machine_that_parked_them(cluster, pair, web):
    one, two = pair
    url = by_proxy(web, one) + "/build"
    tokens = {
        park(one, "delay", duration=3): "elapsed",
        park(one, "for_url", url=url, interval=5, headers={"X-Token": "sealed"}, probe_now=True): "matched",
        park(one, "for_event", name="go"): "matched",
        park(one, "any", of=[{"mode": "for_file", "path": "never"}, {"mode": "delay", "duration": 3}]): "elapsed",
    }
    cluster.lose(one)
    web.serve("/build", Reply(body="green"))
    two.run("signal", "go")
    assert {wake["token"]: wake["outcome"] for wake in collect(two, 4)} == tokens
    assert (web.seen[-1].target, web.seen[-1].headers["x-token"]) == (url, "sealed")


def test_what_belongs_to_a_machine_happens_there_whoever_asks(pair):
    one, two = pair
    for number in range(6):
        park(one, "for_cmd", cmd=WHERE, probe_now=True, then=f"{WHERE} >then{number}")
    for wake in collect(two, 6):
        assert one.paths.sessions in wake["text"]
    assert all(written(one.work / f"then{number}").startswith(one.paths.sessions) for number in range(6))

    waiting = one.spawn("park", "delay", "1h", "--then", WHERE, "--wait")
    (view,) = until(lambda: [view for view in two.json("parked") if view["status"] == "waiting"], "the park")
    assert two.json("resume", view["token"])["machine"] == "one"
    assert one.paths.sessions in waiting.communicate()[0] and waiting.returncode == 0

    probing = park(one, "for_cmd", cmd="echo $$ >probe; exec sleep 600", probe_now=True)
    one.json("schedule", "nightly", "--at", "0s", "--run", "echo $$ >run; exec sleep 600")
    pids = [int(written(one.work / name)) for name in ("probe", "run")]
    assert "Its output is on machine one" in two.run("jobs", "logs", "nightly").stdout
    two.json("cancel-park", probing)
    two.json("jobs", "cancel", "nightly")
    until(lambda: not any(map(processes.alive, pids)), "the probe and the run to be killed")


def test_an_exit_is_not_lost_when_another_machine_ends_the_park_that_had_claimed_it(pair):
    one, two = pair
    session = one.start(f"{GATE}; echo built")
    token = park(one, "for_process", sessionId=session)
    two.json("jobs", "pause", token)
    (one.work / "go").touch()
    one.ended(session)
    two.json("cancel-park", token)
    (wake,) = collect(two, 1)
    assert wake["sessionId"] == session and "built" in wake["text"]


def test_a_machine_that_is_gone_at_the_deadline_is_reported(cluster):
    (two,) = cluster.started("two", goneAfterSec=20)
    (one,) = cluster.started("one", goneAfterSec=4)
    with closed_port() as closed:
        port = closed.getsockname()[1]
        tokens = [
            park(one, "for_process", sessionId=one.start("sleep 600"), deadline="1h"),
            park(one, "for_cmd", cmd="false", deadline="1h"),
            park(one, "for_file", path="never", deadline="1h"),
            park(one, "for_port", port=port, deadline="1h"),
            park(one, "for_url", url=f"http://127.0.0.1:{port}/", deadline="1h"),
            park(one, "delay", duration="1h", then="touch ran"),
        ]
        one.json("schedule", "once", "--at", "1h", "--run", "touch ran")
        one.kill_daemon()
        cluster.pass_time(3600)
        wakes = collect(two, 7)
    assert {wake.get("token") for wake in wakes} == {*tokens, None}
    assert all(wake["outcome"] == "error" and "machine one is gone" in wake["text"] for wake in wakes)
    cluster.await_ready(one)
    assert not (one.work / "ran").exists() and one.json("daemon", "status")["pendingJobs"] == 0


def test_a_machine_that_is_back_in_time_carries_on(cluster, pair, web):
    one, two = pair
    one.json("schedule", "long", "--at", "0s", "--run", f"{GATE}; echo finished")
    until(lambda: job(one, "long")["running"], "the run")
    ready = park(one, "for_url", url=by_proxy(web, one) + "/up", interval=5, then="echo $BIDE_OUTCOME >ran")
    process = park(one, "for_process", sessionId=one.start(f"{GATE}; echo done"))
    cluster.lose(one)
    web.serve("/up", Reply())
    until(lambda: "HTTP 200" in (job(two, ready)["lastProbe"] or ""), "the other machine to probe")
    cluster.pass_time(300)
    assert "machine one is gone" in collect(two, 1)[0]["text"]
    assert "gone since" in two.run("doctor").stdout
    assert job(two, ready)["status"] == "waiting"
    (one.work / "go").touch()
    cluster.await_ready(one)
    outcomes = {wake.get("token"): wake["outcome"] for wake in collect(two, 3)}
    assert outcomes == {ready: "matched", process: "matched", None: "completed"}
    assert written(one.work / "ran") == "matched\n"


def test_a_wake_is_lent_to_one_machine_at_a_time(pair):
    one, two = pair
    waiting = two.spawn("inbox", "--wait", "200", "--peek")
    park(one, "delay", duration=0)
    assert "elapsed" in waiting.communicate()[0]
    reader = one.new_client()
    (wake,) = reader.request("inbox.take")
    assert not two.client.request("inbox.take")
    reader.close()
    assert collect(two, 1)[0]["id"] == wake["id"] and not one.client.inbox()


def test_an_approval_is_answered_from_any_machine_and_used_once(pair):
    one, two = pair
    (asked,) = one.exec("echo ran", ask="always")["approvals"]
    assert [view["id"] for view in two.json("approvals")] == [asked["id"]]
    two.json("approve", asked["id"])
    assert [one.exec("echo ran", ask="always")["status"] for _ in range(2)] == ["completed", "approval-pending"]


def test_routes_deliver_once_across_machines_and_a_command_only_on_its_own(cluster, pair, web):
    one, two = pair
    one.json("route", "--url", web.serve("/hook", Reply(503), Reply(503), Reply(204)))
    one.json("route", "--owner", "local", "--cmd", f"{WHERE} >>delivered")
    for number in range(30):
        park(pair[number % 2], "delay", duration=0)
    for _ in range(5):
        two.new_client("local").tool("park", {"mode": "delay", "duration": 0})
    until(lambda: cluster.query("SELECT count(delivered_at) FROM wakes") == [(35,)], "every delivery")
    keys = [seen.headers["idempotency-key"] for seen in web.seen]
    assert len(keys) == 32 and len(set(keys[2:])) == 30
    assert (one.work / "delivered").read_text().count(one.paths.sessions) == 5

    cluster.lose(one)
    park(two, "delay", duration=0)
    two.new_client("local").tool("park", {"mode": "delay", "duration": 0})
    (stuck,) = until(lambda: two.new_client("local").request("wake.failing"), "the route to be reported")
    assert "machine one is gone" in stuck["error"]
    until(lambda: len(web.seen) == 33, "the webhook, which needs no machine in particular")


def test_a_conversation_runs_on_its_own_machine_until_it_is_taken_over(cluster, pair):
    one, two = pair
    with ScriptedModel() as model:
        for home in pair:
            home.env |= model.env()
        steps = [call("park", mode="for_event", name="first"), call("exec", command=f"{WHERE} >first")]
        steps += [call("park", mode="for_event", name="second"), call("exec", command=f"{WHERE} >second")]
        model.script(*steps, "Done.")
        assert one.run("agent", "-p", "secret plan", "--yes", "--detach").returncode == 0
        two.run("signal", "first")
        assert written(one.work / "first").startswith(one.paths.sessions)
        view = conversation(two, "parked")
        cluster.lose(one)
        two.run("signal", "second")
        assert two.run("agent", "--continue", view["id"]).stdout.endswith("Done.\n")
        assert written(one.work / "second").startswith(two.paths.sessions)
        assert len(model.requests) == 5 and not model.problems
    view = conversation(two, "idle")
    with pytest.raises(Refusal, match="gone on elsewhere, on machine two"):
        one.client.request("conversation.write", id=view["id"], seq=view["length"], entries=[], state="running")
    assert "secret plan" not in str(cluster.query("SELECT * FROM journal"))


def test_a_running_conversation_is_not_taken_from_a_live_machine_nor_its_step_repeated(cluster, pair):
    one, two = pair
    with ScriptedModel() as model:
        for home in pair:
            home.env |= model.env()
        model.script(call("exec", command="echo once >>ran; sleep 600", yieldMs=120_000), "Gave up.")
        agent = one.spawn("agent", "-p", "go", "--yes")
        written(one.work / "ran")
        name = conversation(two)["id"]
        assert "is running on machine one" in two.run("agent", "--continue", name).stderr
        agent.send_signal(signal.SIGSTOP)
        cluster.lose(one)
        assert two.run("agent", "--continue", name, "-p", "carry on").stdout.endswith("Gave up.\n")
    assert (one.work / "ran").read_text() == "once\n"
