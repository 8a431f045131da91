"""Answers and questions over hours, on the virtual clock. The ntfy server is real, and so keeps the real time."""

import json

import pytest

from bide.conversations.announcer import AWAY_SECONDS
from bide.system.locks import try_lock
from support.ntfy import ntfy_fixture  # noqa: F401
from support.virtual import DAY, HOUR, Virtual

pytestmark = pytest.mark.slow


def ask(world, ntfy, **caller):
    world.request("notify.add", url=ntfy.url, answers=True)
    world.request("tool", name="exec", args={"command": "touch ran", "ask": "always"}, **caller)
    (approval,) = world.app.store.approvals.pending(None)
    return approval.id


def question(world, ntfy):
    world.until(lambda: ntfy.messages() and not world.request("notify.list")[0]["waiting"], "the question", 120)
    return ntfy.message("touch ran")


def state(world, approval):
    return world.app.approvals.find(approval).state


def test_an_answer_given_in_time_counts_though_the_daemon_comes_back_after_the_question_expired(home, ntfy):
    with Virtual(home) as world:
        approval = ask(world, ntfy)
        asked = question(world, ntfy)
        world.stop()
        ntfy.press(asked, "Approve")
        world.clock.set(world.now + 2 * DAY)
        world.start()
        world.app.approvals.expire()
        world.until(lambda: state(world, approval) != "pending")
        assert state(world, approval) == "approved"


def test_a_late_answer_does_nothing_and_is_logged(home, ntfy):
    with Virtual(home) as world:
        world.clock.set(world.now - DAY - HOUR)
        approval = ask(world, ntfy)
        asked = question(world, ntfy)
        world.clock.set(world.now + DAY + HOUR)
        ntfy.press(asked, "Approve")
        log = home.path / "state/audit.jsonl"
        world.until(lambda: "ignored" in log.read_text())
        assert "too late" in json.loads(log.read_text().splitlines()[-1])["reason"]
        assert state(world, approval) != "approved"


def test_a_question_left_on_an_open_terminal_goes_to_the_phone_but_wakes_nobody(home, ntfy):
    with Virtual(home) as world:
        view = world.request("conversation.create", id="0a1b2c3d", title="late", model="m", yes=False, max_turns=5)
        with open(try_lock(home.paths.conversation_lock(view["id"])), "rb"):
            approval = ask(world, ntfy, owner=view["owner"], actor="agent")
            world.request("conversation.write", id=view["id"], seq=0, entries=[], state="running")
            world.request("conversation.write", id=view["id"], seq=0, entries=[], state="approval", awaiting=approval)
            world.request("notify.test")
            assert len(ntfy.messages()) == 1
            world.jump(AWAY_SECONDS)
            world.until(lambda: len(ntfy.messages()) == 2, "the question", 120)
            assert "touch ran" in ntfy.messages()[1]["message"] and not world.app.inbox.ready("cli")
        world.until(lambda: world.app.inbox.ready("cli"), "the wake, once the terminal has closed")
        world.until(lambda: not world.request("notify.list")[0]["waiting"])
        assert len(ntfy.messages()) == 2
