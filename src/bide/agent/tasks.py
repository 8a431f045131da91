"""The agent without the prompt: one task from the command line, or a headless run for the daemon."""

import asyncio
import json
import sys
from dataclasses import dataclass

import msgspec

from bide.agent.console import Console
from bide.agent.conversation import Conversation, HeldElsewhere, View, read
from bide.agent.display import Display, OnProgress
from bide.agent.events import Events
from bide.agent.runner import Runner, load_model
from bide.client.aio import AsyncClient
from bide.core.cleaning import visible
from bide.core.errors import Refusal
from bide.core.journal import Answered, Parked, Replied, Said, Woke
from bide.core.states import Mode
from bide.core.wakes import unmarked


@dataclass(frozen=True)
class Options:
    model: str | None
    yes: bool
    max_turns: int | None
    mode: Mode | None = None


async def agent_settings(options: Options) -> View:
    async with AsyncClient() as client:
        settings: View = await client.request("agent.settings", model=options.model)
    return settings


async def begin(text: str, options: Options, display: Display, progress: OnProgress | None = None) -> Runner:
    settings = await agent_settings(options)
    if not settings["model"]:
        raise Refusal(settings["advice"])
    model = await load_model(settings["model"])
    max_turns = options.max_turns or settings["maxTurns"]
    conversation = await Conversation.begin(
        text, settings["model"], yes=options.yes, max_turns=max_turns, mode=options.mode
    )
    return Runner(conversation, display, model, progress)


async def one_task(text: str | None, prefix: str | None, options: Options, *, detach: bool, as_json: bool) -> int:
    """Exits 0 when the task is finished or left to the daemon, and 1 if the agent was stopped."""
    events = Events(sys.stdout if as_json else None)
    display = events if as_json else Console(bell=(await agent_settings(options))["bell"])
    if prefix:
        runner = Runner(await Conversation.open(prefix, model=options.model, yes=options.yes), display)
    else:
        runner = await begin(text or "", options, display)
    conversation = runner.conversation
    try:
        await conversation.look()
        if text and conversation.state == "parked":
            await conversation.client.request("park.note", token=conversation.view["awaiting"], text=text)
            display.notice("It is parked, so this is a note that it will read on waking.")
        elif text or conversation.state == "stopped":
            await runner.say(text or "Go on.")
        else:
            await runner.ask_pending()
        await _follow(runner, display, detach=detach)
    except asyncio.CancelledError:  # Ctrl-C
        await runner.interrupt()
        if conversation.state == "parked":
            display.notice(
                f"The daemon will go on with it. `bide cancel-park {conversation.view['awaiting'][:8]}` stops it."
            )
        raise
    finally:
        conversation.close()
    events.emit("end", conversation=conversation.view)
    return int(conversation.state == "stopped")


async def _follow(runner: Runner, display: Display, *, detach: bool) -> None:
    conversation = runner.conversation
    while True:
        await runner.advance()
        if conversation.state in ("idle", "stopped"):
            return
        if detach:
            display.notice(f"The daemon will go on with it. `bide agent --show {conversation.id}` prints it.")
            return
        await conversation.look(block=True)
        if conversation.view["state"] == "stopped":
            display.notice(f"The agent stopped: {conversation.view['reason']}.")


async def headless(conversation_id: str) -> int:
    """Do what there is to do, and exit. The daemon starts another runner when there is more."""
    try:
        conversation = await Conversation.open(conversation_id, unattended=True)
    except HeldElsewhere:
        return 0
    try:
        await Runner(conversation, Events(None)).advance()
    finally:
        conversation.close()
    return 0


async def show(prefix: str, *, as_json: bool) -> int:
    async with AsyncClient() as client:
        view, entries = await read(client, prefix)
    if as_json:
        plain = [{k: v for k, v in entry.items() if k != "message"} for entry in msgspec.to_builtins(entries)]
        print(json.dumps(view | {"entries": plain}))
        return 0
    console = Console(bell=False, everything_to_stdout=True)
    for entry in entries:
        match entry:
            case Said():
                console.put(f"> {visible(entry.text)}", "bold")
            case Replied():
                console.text(entry.text + "\n" * bool(entry.text))
                for call in entry.calls:
                    console.calling(call)
            case Parked():
                console.parked(entry.text, entry.token)
            case Answered() | Woke() if (text := unmarked(entry.text)) != entry.text:
                console.woke({"text": text})
            case Answered():
                console.answered(entry.text, {"status": ""})
    console.notice(f"[{view['state']}{': ' * bool(view['reason'])}{view['reason']}]")
    return 0
