"""What Temporal keeps: little, nothing private, and nothing that today's workflow cannot replay."""

import asyncio
import json
import os
from pathlib import Path

import pytest

from bide.schedule.parks import Parks
from bide.store.database import StoreError
from support.cluster import VirtualMachine
from support.virtual import MINUTE
from support.waiting import until
from support.web import Reply

pytest.importorskip("temporalio")
RECORDED = Path(__file__).parents[1] / "fixtures" / "temporal"


def replay(histories):
    from temporalio.worker import Replayer, UnsandboxedWorkflowRunner

    from bide.cluster.workflow import JobWorkflow

    async def run():
        replayer = Replayer(workflows=[JobWorkflow], workflow_runner=UnsandboxedWorkflowRunner(), debug_mode=True)
        for history in histories:
            await replayer.replay_workflow(history)

    asyncio.run(run())


def test_a_long_polls_history_stays_bounded_and_holds_nothing_private(cluster, home, web, monkeypatch, caplog):
    home.env["CI_TOKEN"] = "private-variable"
    tick, failures = Parks.tick, [StoreError("private-error")]

    async def failing_once(self, job_id):
        if failures:
            raise failures.pop()
        return await tick(self, job_id)

    monkeypatch.setattr(Parks, "tick", failing_once)
    with VirtualMachine(home, cluster) as world:
        url = web.serve("/private-path", Reply(503, "private-body"))
        fields = {"headers": {"Authorization": "${CI_TOKEN}"}, "note": "private-note", "owner": "private-owner"}
        job = world.park("for_url", url=url, interval="1m", deadline="70m", **fields)["job"]
        world.advance(70 * MINUTE)
        assert "70 probes" in world.wake("private-owner")["text"] and "private-error" in caplog.text
    histories = cluster.histories(job)
    assert len(histories) >= 17 and max(len(history.events) for history in histories) < 150
    kept = b"".join(event.SerializeToString() for history in histories for event in history.events)
    assert job.encode() in kept and b"private" not in kept and os.fsencode(home.root) not in kept
    replay(histories)


def test_recorded_histories_replay_against_todays_workflow():
    """If this fails, the change would strand every park that is waiting when a cluster is upgraded."""
    from temporalio.client import WorkflowHistory

    texts = [path.read_text() for path in sorted(RECORDED.glob("*.json"))]
    kinds = {event["eventType"].removeprefix("EVENT_TYPE_") for text in texts for event in json.loads(text)["events"]}
    assert kinds >= {"TIMER_FIRED", "TIMER_CANCELED", "ACTIVITY_TASK_TIMED_OUT", "WORKFLOW_EXECUTION_CONTINUED_AS_NEW"}
    replay([WorkflowHistory.from_json("recorded", text) for text in texts])


def test_a_park_that_loses_its_machine_takes_every_path_of_the_workflow(cluster):
    """With BIDE_TEST_RECORD=NAME this also writes its histories beside the recorded ones."""
    one, two = cluster.started("one", "two", goneAfterSec=8)
    members = [{"mode": "for_file", "path": "never", "interval": 5}, {"mode": "for_event", "name": "go"}]
    members[1]["success_when"] = "now"
    job = one.park("any", of=members, deadline="1h")["job"]

    def kinds():
        return {event.WhichOneof("attributes") for history in cluster.histories(job) for event in history.events}

    until(lambda: two.client.request("job.show", job=job)["probes"] >= 2, "a timer to fire")
    until(lambda: two.client.request("signal", name="go") and len(cluster.histories(job)) > 1, "a second run", 120)
    one.kill_daemon()
    until(lambda: "activity_task_timed_out_event_attributes" in kinds(), "the tick to go elsewhere")
    two.json("signal", "go", "now")
    until(lambda: "workflow_execution_completed_event_attributes" in kinds(), "the end")
    replay(histories := cluster.histories(job))
    for number, history in enumerate(reversed(histories) if (name := os.environ.get("BIDE_TEST_RECORD")) else (), 1):
        events = ",\n".join(json.dumps(event, separators=(",", ":")) for event in history.to_json_dict()["events"])
        (RECORDED / f"{name}-{number}.json").write_text(f'{{"events":[\n{events}\n]}}\n')
