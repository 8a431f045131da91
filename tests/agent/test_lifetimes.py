"""When a task's grant ends, and when a conversation can be deleted."""

import asyncio

import pytest

from bide.conversations.scheduled import ScheduledTasks
from bide.core.errors import BideError
from bide.daemon.secrecy import Wiping
from support.model import call
from support.scenes import GATE, park_on_last_session
from support.virtual import DAY


def granted(agent):
    return [rule for view in agent.person.request("grant.task", id=agent.conversation.id) for rule in view["commands"]]


@pytest.fixture(name="following")
def following_fixture(agent, model):
    """It has replied, and a repeating park will wake it again."""
    agent.begin(yes=False).person.request("grant.give", id=agent.conversation.id, commands=["touch"])
    model.script(call("park", mode="for_event", name="tick", repeat=True), "Following.")
    assert agent.say("go") == "idle"
    return agent


def test_a_grant_lasts_as_long_as_a_repeating_park(following, model, home):
    model.script(call("exec", command="touch ran"), "Done once.")
    following.person.request("signal", name="tick")
    assert following.wait() == "idle" and (home.work / "ran").exists() and not following.asked
    assert granted(following) == ["touch"]
    (park,) = following.person.tool("park", {"mode": "list"})["details"]["parks"]
    following.person.tool("park", {"mode": "cancel", "token": park["token"]})
    assert granted(following) == []


def test_the_question_at_a_repeating_park_waits_for_its_answer(agent, model):
    async def read_it_first():
        await asyncio.sleep(0.5)
        return "yes"

    agent.begin(yes=False).answers = [read_it_first]
    model.script(call("park", mode="for_event", name="tick", repeat=True, approve_ahead={"commands": ["touch"]}), "On.")
    assert agent.say("go") == "idle" and granted(agent) == ["touch"]


def test_one_that_follows_a_repeating_park_is_listed_as_waiting_and_kill_ends_it(following, home):
    name = following.conversation.id
    assert {item["kind"] for item in home.json("status")["waiting"]} == {"conversation", "park"}
    assert home.json("kill", name)["state"] == "stopped"
    assert home.json("status")["waiting"] == [] and granted(following) == []


def test_a_server_that_a_repeating_park_follows_calls_it_away_by_dying(agent, model, home):
    model.script(
        call("exec", command=f"{GATE}; echo out of memory; exit 1", background=True),
        lambda request: park_on_last_session(request, repeat=True, success_when="body contains:ERROR"),
        call("park", mode="for_event", name="night"),
        "I will restart it later.",
    )
    assert agent.say("go") == "parked"
    night = agent.view["awaiting"]
    (home.work / "go").touch()
    assert agent.wait() == "parked" and agent.view["awaiting"] == night
    assert "out of memory" in model.requests[3].text


def test_a_schedule_keeps_an_old_run_whose_repeating_park_goes_on(world):
    world.request("conversation.create", id="0ld", title="t", model="m", yes=False, max_turns=1)
    token = world.park("for_event", name="tick", repeat=True, owner="agent:0ld")["token"]
    tasks = ScheduledTasks(world.app.conversations, world.app.scheduler.jobs, world.app.paths)
    tasks.forget_task("0ld")
    assert world.app.store.conversations.get("0ld")
    world.request("park.cancel", token=token, owner="agent:0ld")
    tasks.forget_task("0ld")
    assert not world.app.store.conversations.get("0ld")


def test_a_conversation_is_deleted_only_once_nothing_of_it_goes_on(following, home):
    name, person = following.conversation.id, following.person
    with pytest.raises(BideError, match="open in a terminal"):
        person.request("conversation.delete", id=name)
    following.let_go()
    assert "repeating park" in home.run("agent", "--delete", name).stderr
    assert person.request("conversation.prune", age="1ms") == []
    person.request("conversation.stop", id=name)
    assert home.json("agent", "--prune", "30d") == {"deleted": []}
    assert home.run("agent", "--delete", name[:4]).stdout == f"Deleted conversation {name}.\n"
    assert person.request("conversation.list") == []


def test_housekeeping_reads_an_old_conversation_once_and_prune_deletes_it_whole(world):
    store, made = world.app.store, {"title": 'a "wiped":true', "model": "m", "yes": False, "max_turns": 1}
    world.request("conversation.create", id="0ld", **made)
    store.conversations.append("0ld", 0, "sealed")
    world.advance(20 * DAY)
    world.request("conversation.create", id="new", **made)
    assert [old.id for old in store.resting_conversations(world.now - DAY)] == ["0ld"]
    Wiping(store, world.app.sealer).run(world.now)
    assert store.resting_conversations(world.now - DAY) == []
    assert world.request("conversation.prune", age="10d") == ["0ld"]
    assert store.conversations.count() == 1 and store.conversations.entries("0ld", 0, 9) == []
