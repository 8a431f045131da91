"""The agent without the prompt: one task from the command line, or a headless run for the daemon."""

import asyncio
import json
import sys
from dataclasses import dataclass

import msgspec

from bide.agent.console import Console, replay
from bide.agent.conversation import HeldConversation, HeldElsewhere, find, read
from bide.agent.display import Display, OnProgress
from bide.agent.events import Events
from bide.agent.failures import ModelFailure
from bide.agent.replies import USAGE_LIMIT, load_model
from bide.agent.runner import Runner
from bide.client.aio import AsyncClient
from bide.core.approvals import Grant
from bide.core.cleaning import visible
from bide.core.states import Mode
from bide.protocol import conversation_ops, job_ops, policy_ops
from bide.protocol.conversation_ops import AgentDefaults, ConversationView
from bide.protocol.views import GrantView

EXIT_CODES = {None: 0, "user": 1, "crash": 1, "model": 3, "limit": 4}  # by why the agent was stopped


@dataclass(frozen=True)
class TaskOptions:
    model: str | None
    yes: bool
    max_turns: int | None
    mode: Mode | None = None
    max_tokens: int | None = None
    owner: str | None = None
    grant: Grant | None = None


async def agent_settings(options: TaskOptions) -> AgentDefaults:
    async with AsyncClient() as client:
        return await client.send(conversation_ops.defaults(model=options.model))


async def begin(text: str, options: TaskOptions, display: Display, progress: OnProgress | None = None) -> Runner:
    settings = await agent_settings(options)
    if not settings["model"]:
        raise ModelFailure(settings["advice"], transient=False)
    if settings["guessed"] and not isinstance(display, Events):  # the first event names it
        display.notice(f"Using {settings['model']}. --model or BIDE_MODEL chooses another.")
    if options.grant:
        await give(None, options.grant)  # a bad rule leaves no conversation behind
    model = await load_model(settings["model"])
    max_turns = options.max_turns or settings["maxTurns"]
    conversation = await HeldConversation.begin(
        text, settings["model"], yes=options.yes, max_turns=max_turns, mode=options.mode, starter=options.owner
    )
    if options.max_tokens:
        await conversation.configure(max_tokens=options.max_tokens)
    if options.grant:
        display.notice(granted([await give(conversation.id, options.grant)]))
    return Runner(conversation, display, model, progress)


async def give(prefix: str | None, grant: Grant) -> GrantView:
    """For a conversation's task. With none, the rules are only checked."""
    async with AsyncClient(actor="person") as client:
        return await client.send(
            policy_ops.give(id=prefix, commands=grant.commands, urls=grant.urls, edits=grant.edits)
        )


def granted(views: list[GrantView]) -> str:
    lines = [f"  {line}" for view in views for line in view["covers"]]
    return "\n".join(["Until its task ends, the agent may do this with no question:", *lines])


async def one_task(text: str | None, prefix: str | None, options: TaskOptions, *, detach: bool, as_json: bool) -> int:
    """Returns the exit code."""
    events = Events(sys.stdout if as_json else None)
    display = events if as_json else Console(bell=(await agent_settings(options))["bell"])
    if prefix:
        if options.grant:
            display.notice(granted([await give(prefix, options.grant)]))
        try:
            opened = await HeldConversation.open(prefix, model=options.model, yes=options.yes)
        except HeldElsewhere:
            if not text and not options.grant:
                raise
            events.emit("end", exitCode=0, conversation=await _pass_on(prefix, text or "", display))
            return 0
        await opened.configure(mode=options.mode, max_turns=options.max_turns, max_tokens=options.max_tokens)
        runner = Runner(opened, display, progress=events.progress)
    else:
        try:
            runner = await begin(text or "", options, display, events.progress)
        except ModelFailure as failure:
            print(f"bide: {visible(str(failure))}", file=sys.stderr)
            events.emit("end", exitCode=EXIT_CODES["model"], error=str(failure), conversation=None)
            return EXIT_CODES["model"]
    conversation = runner.conversation
    events.emit("start", conversation=conversation.view)
    try:
        await conversation.look()
        if text and _in_own_park(conversation.view):
            await _pass_on(conversation.id, text, display)
        elif text or conversation.state == "stopped" or (options.model and conversation.view["reason"] == USAGE_LIMIT):
            await runner.say(text or "Go on.")
        else:
            await runner.ask_pending()
        await _follow(runner, display, detach=detach)
    except asyncio.CancelledError:  # Ctrl-C
        await runner.interrupt()
        if conversation.state == "parked" and (token := conversation.view["awaiting"]):
            display.notice(f"The daemon will go on with it. `bide cancel-park {token[:8]}` stops it.")
        events.emit("end", exitCode=130, conversation=conversation.view)
        raise
    finally:
        conversation.close()
    code = EXIT_CODES[conversation.view["cause"]]
    events.emit("end", exitCode=code, conversation=conversation.view)
    return code


def _in_own_park(view: ConversationView) -> bool:
    return view["state"] == "parked" and view["reason"] != USAGE_LIMIT


async def _pass_on(prefix: str, text: str, display: Display) -> ConversationView:
    """Leave a message for whoever runs the conversation."""
    async with AsyncClient() as client:
        view = await find(client, prefix)
    if not text:
        return view
    async with AsyncClient(view["owner"]) as client:
        if _in_own_park(view) and view["awaiting"]:
            await client.send(job_ops.add_note(token=view["awaiting"], text=text))
            display.notice("It is parked, so this is a note that it will read on waking.")
        else:
            view = await client.send(conversation_ops.tell(id=view["id"], text=text))
            display.notice(f"It is running elsewhere, and will read this next. `bide agent --show {prefix}` prints it.")
    return view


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
        conversation = await HeldConversation.open(conversation_id, unattended=True)
    except HeldElsewhere:
        return 0
    try:
        await Runner(conversation, Events(None)).advance()
    finally:
        conversation.close()
    return 0


async def show(prefix: str, *, as_json: bool) -> int:
    async with AsyncClient() as client:
        view, entries = await read(client, prefix, masked=True)
        grants = await client.send(policy_ops.task_grants(id=view["id"]))
    if as_json:
        print(json.dumps(view | {"entries": msgspec.to_builtins(entries), "grants": grants}))
        return 0
    console = Console(bell=False, everything_to_stdout=True)
    replay(entries, console)
    if grants:
        console.notice(granted(grants))
    console.notice(f"[{view['state']}{': ' * bool(view['reason'])}{view['reason']}]")
    return 0
