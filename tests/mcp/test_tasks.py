"""A park as a task of MCP's Tasks extension."""

import asyncio
import json
import os
import subprocess
from urllib.parse import urlencode

import pytest

from bide.delivery import host
from bide.mcp.opening import TASKS
from support.mcp_client import STATELESS, McpClient
from support.waiting import until

pytestmark = pytest.mark.slow

PRESENCE = {"pid": os.getpid(), "attended": True}
STAMP = urlencode({"id": "a", **PRESENCE})
UNDECLARED = {"io.modelcontextprotocol/clientCapabilities": {}}


def connect(home):
    return McpClient(
        home, "--host", "other", "--block", "0", version=STATELESS, capabilities={"extensions": {TASKS: {}}}
    )


def park(client, _bide=STAMP, **fields):
    return client.reply(client.begin("park", mode="for_event", name="go", _bide=_bide, **fields))


def ended(client, task):
    return until(lambda: (now := client.request("tasks/get", taskId=task["taskId"]))["status"] != "working" and now)


def test_a_task_outlives_the_server_and_the_daemon_and_brings_the_wake_once(home):
    first = connect(home)
    assert TASKS in first.hello["capabilities"]["extensions"]
    task = park(first)
    assert (task["resultType"], task["status"], task["ttlMs"]) == ("task", "working", None)
    assert '"go"' in task["statusMessage"]
    first.close()
    home.kill_daemon()

    client = connect(home)
    working = client.request("tasks/get", taskId=task["taskId"])
    assert (working["resultType"], working["status"]) == ("complete", "working")
    listener = home.spawn("mcp", "--hook", "other", stdin=subprocess.PIPE)
    print(json.dumps({"id": "a", "presence": PRESENCE, "listen": True}), file=listener.stdin, flush=True)
    home.json("signal", "go", "it is green")
    done = ended(client, task)
    assert done["status"] == "completed"
    assert json.dumps(done).count("<bide-event>") == 1
    assert "it is green" in done["result"]["content"][0]["text"]
    assert done["result"]["content"][0]["text"].startswith("<bide-event>")
    assert client.request("tasks/get", taskId=task["taskId"]) == done
    assert json.loads(listener.stdout.readline()) == ""
    assert "wakes" not in client.call("process", action="list", _bide=STAMP)


def test_a_wake_that_came_another_way_is_not_told_again(home):
    task = park(client := connect(home))
    home.json("signal", "go", "it is green")
    assert home.new_client("other:a").inbox(60)
    assert "it is green" not in json.dumps(ended(client, task))


def test_cancelling_a_task_cancels_its_park_and_the_other_way_round(home):
    client = connect(home)
    by_host, by_person = park(client), park(client)
    assert client.request("tasks/cancel", taskId=by_host["taskId"])["resultType"] == "complete"
    home.json("cancel-park", by_person["taskId"])
    assert [ended(client, task)["status"] for task in (by_host, by_person)] == ["cancelled"] * 2
    assert {view["status"] for view in home.json("parked")} == {"cancelled"}


def test_a_park_outlives_a_host_that_cancels_its_tasks_as_it_exits(home):
    task, polled = park(client := connect(home)), park(client)
    client.request("tasks/cancel", taskId=task["taskId"])
    client.request("tasks/get", taskId=polled["taskId"])
    client.close()
    assert [view["status"] for view in home.json("parked")] == ["waiting"] * 2


def test_a_park_outlives_a_host_that_cancels_its_tasks_as_it_turns_to_another_conversation(home):
    task = park(client := connect(home))
    client.request("tasks/cancel", taskId=task["taskId"])
    left = json.dumps({"id": "a", "presence": PRESENCE, "left": True})
    assert home.run("mcp", "--hook", "other", input=left).returncode == 0
    client.call("process", action="list", _bide=urlencode({"id": "b", **PRESENCE}))
    assert [view["status"] for view in home.json("parked")] == ["waiting"]


def test_only_a_declared_single_wait_that_can_be_woken_is_a_task(home):
    client = connect(home)
    plain = [park(client, _meta=UNDECLARED), park(client, repeat=True), park(client, _bide="id=subagent")]
    assert [result["resultType"] for result in plain] == ["complete"] * 3
    for method in ("tasks/get", "tasks/update", "tasks/cancel"):
        for unknown in ("nothing", plain[0]["structuredContent"]["token"]):
            assert client.error(method, taskId=unknown)["code"] == -32602
        assert client.error(method, taskId="any", _meta=UNDECLARED)["code"] == -32021


def test_a_wake_whose_task_nobody_polls_goes_to_the_listener(world):
    where = {"host": "other", "conversation": "a", "presence": PRESENCE | {"mode": ""}, "program": None}
    world.request("host.attach", owner="other:a", reopen=False, **where)
    assert world.request("host.follow", owner="other:a", job=world.park("delay", duration=5, owner="other:a")["job"])
    world.advance(10)
    assert world.request("host.collect", owner="other:a", job=None, receipt=None)["wakes"] == []
    world.advance(30)
    assert len(world.request("host.collect", owner="other:a", job=None, receipt=None)["wakes"]) == 1


def test_a_task_gets_its_wake_while_the_courier_is_looking_at_the_host(world, monkeypatch):
    where = {"host": "other", "conversation": "a", "presence": PRESENCE | {"mode": ""}, "program": None}
    world.request("host.attach", owner="other:a", reopen=False, **where)
    monkeypatch.setattr(host, "_is_open", lambda route: asyncio.Event().wait())
    job = world.park("delay", duration=5, owner="other:a")["job"]
    world.advance(5)
    world.until(world.app.inbox.leases.held, "the courier")
    assert len(world.request("host.collect", owner="other:a", job=job, receipt=None)["told"]) == 1
