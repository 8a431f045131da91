"""What the keys of `bide top` do to an item. Each asks first, and returns what to tell the person."""

import asyncio
import subprocess
import sys
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from textual.app import App

from bide.cli import kill
from bide.cli.top.contents import pending_approval, question
from bide.cli.top.widgets import Note, Question
from bide.cli.wording import with_local_times
from bide.client.sync import Client
from bide.core.caller import AGENT_PREFIX
from bide.protocol import conversation_ops, job_ops, policy_ops
from bide.protocol.status_ops import Item, short


class Action(NamedTuple):
    name: str
    applies: Callable[[Item], bool]
    run: Callable[[App[None], Client, Item], Awaitable[str]]


def _about(item: Item) -> str:
    return with_local_times(f"{item['title']}\n{item['detail']}")


async def _confirmed(app: App[None], title: str, item: Item, verb: str) -> bool:
    return await app.push_screen_wait(Question(title, _about(item), {"y": verb, "n": "no"})) == "y"


async def _answer(app: App[None], client: Client, item: Item) -> str:
    if not (view := await asyncio.to_thread(pending_approval, client, item)):
        return "It has been answered already."
    answers, text = {"y": "approve", "n": "deny"}, question(view)
    if view["always"]:
        answers["A"] = "always"
        text += f"\n\nA allows {view['always']}."
    if view["rule"]:
        wider = {"T": "for the task"} if view["owner"].startswith(AGENT_PREFIX) else {}
        wider["R"] = "as a rule"
        answers |= wider
        text += "".join(f"\n{' or '.join(wider)} lets it {line}." for line in view["rule"]["covers"])
    if not (key := await app.push_screen_wait(Question(f"Approval {item['id']}", text, answers))):
        return ""
    answer = policy_ops.answer(id=item["id"], approve=key != "n", always=key == "A", task=key == "T", rule=key == "R")
    await asyncio.to_thread(client.send, answer)
    return f"{'Denied' if key == 'n' else 'Approved'} {item['id']}."


async def _attach(app: App[None], client: Client, item: Item) -> str:
    with app.suspend():
        done = subprocess.run([sys.executable, "-P", "-m", "bide", "attach", item["id"]], check=False)
    return f"Could not attach. `bide attach {short(item['id'])}` says why." if done.returncode in (1, 2) else ""


async def _kill(app: App[None], client: Client, item: Item) -> str:
    if not await _confirmed(app, f"Kill {short(item['id'])}?", item, "kill"):
        return ""
    return (await asyncio.to_thread(kill.end, client, item)).replace("\n", " ")


async def _note(app: App[None], client: Client, item: Item) -> str:
    parked = item["kind"] == "park"
    title = f"A note for park {short(item['id'])}:" if parked else f"A message for the agent in {item['id']}:"
    if not (text := await app.push_screen_wait(Note(title))):
        return ""
    if parked:
        await asyncio.to_thread(client.send, job_ops.add_note(token=item["id"], text=text))
        return "The note will arrive with the wake."
    await asyncio.to_thread(client.send, conversation_ops.tell(id=item["id"], text=text))
    return "The agent will read that next."


async def _resume(app: App[None], client: Client, item: Item) -> str:
    name = short(item["id"])
    if item["state"] == "paused":
        await asyncio.to_thread(client.send, job_ops.pause(job=item["job"], paused=False))
    elif item["kind"] == "conversation":
        if not await _confirmed(app, f"Set conversation {name} going again?", item, "resume"):
            return ""
        await asyncio.to_thread(client.send, conversation_ops.tell(id=item["id"], text="Go on."))
    else:
        if not await _confirmed(app, f"End park {name} now, as a success? What is to follow it runs.", item, "resume"):
            return ""
        await asyncio.to_thread(client.send, job_ops.resume_park(token=item["id"]))
    return f"Resumed {name}."


def _under_way(item: Item, *kinds: str) -> bool:
    return item["kind"] in kinds and item["section"] != "finished"


# By key. Where two share one, the first that applies is meant.
ACTIONS: list[tuple[str, Action]] = [
    ("a", Action("approve", lambda item: _under_way(item, "approval"), _answer)),
    ("d", Action("deny", lambda item: _under_way(item, "approval"), _answer)),
    ("a", Action("attach", lambda item: _under_way(item, "session") and item["state"] != "leftovers", _attach)),
    ("n", Action("note", lambda item: _under_way(item, "park") or item["kind"] == "conversation", _note)),
    ("r", Action("resume", lambda item: _under_way(item, "park") or item["state"] in ("paused", "stopped"), _resume)),
    ("k", Action("kill", lambda item: _under_way(item, "session", "park", "schedule", "conversation"), _kill)),
]
