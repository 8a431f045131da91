"""The prompt: it reads the line, runs commands, and hands everything else to the conversation in front."""

import asyncio
import importlib
import os
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from prompt_toolkit.completion import ThreadedCompleter
from prompt_toolkit.formatted_text import StyleAndTextTuples

from bide.agent import tasks
from bide.agent.conversation import find, read
from bide.agent.replies import load_model
from bide.client.aio import AsyncClient
from bide.core.cleaning import visible
from bide.core.errors import BideError, Refusal
from bide.core.states import Mode
from bide.core.tasks import Tasks
from bide.core.version import VERSION
from bide.protocol import conversation_ops, wake_ops
from bide.repl import allowing, attaching, changes, messages, recap, slash
from bide.repl.completer import Offers, PromptCompleter
from bide.repl.console import PromptConsole
from bide.repl.history import PrivateHistory
from bide.repl.line import InputLine
from bide.repl.screen import size
from bide.repl.status import Status
from bide.repl.tab import Tab, first_of
from bide.repl.tabs import Tabs
from bide.system import signals

_MODES: dict[str, Mode] = {"coder": "coder", "agent": "agent", "run": "agent", "chat": "chat"}
_ABOUT: dict[Mode, str] = {
    "coder": "Type a task: the agent can edit files and run commands here.",
    "agent": "Type a task: the agent can run commands here. /coder adds the file tools.",
    "chat": "This is plain chat, so nothing runs. /coder or /agent gives the model tools.",
}
_AT_REST = ("idle", "stopped")
_ROUTED_SECONDS = 30
_KEPT_OUTPUTS = 5


class Prompt:
    def __init__(
        self, commands: Mapping[str, str], owner: str | None, options: tasks.TaskOptions, offers: Offers = lambda *_: {}
    ) -> None:
        self._commands = commands
        self._owner = owner
        self._client = AsyncClient(owner, actor="person")
        completer = ThreadedCompleter(PromptCompleter(commands, offers))
        self._line = InputLine(PrivateHistory(self._client.paths.history), completer, self)
        self._options = options
        self._model: str | None = None
        # Messages and the commands that move conversations, in the order typed. A question can hold them up.
        self._orders: asyncio.Queue[str] = asyncio.Queue()
        self._order: asyncio.Task[None] | None = None
        self._commands_waiting = 0
        self._moving_on = asyncio.Event()
        self._hung_up = asyncio.Event()
        self._wakes = Tasks()
        self._shown_wakes: set[str] = set()
        self._outputs: list[str] = []  # of the `!` commands since the last message
        self._console: PromptConsole
        self._tabs: Tabs

    async def run(self) -> int:
        settings = await tasks.agent_settings(self._options)
        self._model = settings["model"]
        console = self._console = PromptConsole(self._line, bell=settings["bell"])
        self._tabs = Tabs(self._client, console, self._options, self._options.mode or settings["mode"])
        console.remark(f"bide {VERSION}, with {self._model or 'no model'}. /help lists the commands.")
        if self._model:
            console.remark(_ABOUT[self._tabs.mode])
            if settings["guessed"]:
                console.remark("The model follows from your API key. /model NAME or BIDE_MODEL chooses another.")
        else:
            console.notice(f"Slash commands work, but {settings['advice']}")
        background = Tasks()
        signals.call_on(signals.ENDING, self._hung_up.set)
        signals.call_on(signals.FROM_KEYS, lambda: None)  # keys raise these only for a slash command
        self._line.screen.open()
        try:
            background.spawn(self._follow_orders())
            await first_of(self._converse(), self._hung_up.wait())
            self._commands_waiting += 1
            self._moving_on.set()
            await self._orders.join()
        finally:
            await background.stop()
            await self._wakes.stop()
            for view in await self._tabs.close():
                console.remark(f"{recap.label(view)} goes on by itself. `bide` will show what it did.")
            console.replied("")
            await self._line.screen.close()
            self._client.close()
        return 0

    # What surrounds the line

    def prefix(self) -> StyleAndTextTuples:
        return self._status().prefix()

    def status(self, width: int) -> StyleAndTextTuples:
        return self._status().line(width)

    def live(self) -> list[str]:
        return self._console.live

    def interrupt(self) -> bool:
        if self._order:
            return self._order.cancel()
        return bool(self._tabs.front and self._tabs.front.interrupt())

    def can_interrupt(self) -> bool:
        return bool(self._order or (self._tabs.front and self._tabs.front.interruptible))

    def say_how_to_leave(self) -> None:
        parked = self._tabs.front and self._tabs.front.conversation.state == "parked"
        self._console.remark("/stop cancels the park. " * bool(parked) + "Ctrl-D leaves.")

    def _status(self) -> Status:
        tabs, tab = self._tabs, self._tabs.front
        others = [view for view in tabs.views() if not tab or view["id"] != tab.id]
        if not tab:
            return Status(tabs.mode, self._model, None, "starting" if self._order else "", others, tabs.overview)
        view = tab.conversation.view
        activity = tab.activity or ("waiting to try again" if view["retryAt"] and not tab.in_turn else "")
        return Status(view["mode"], view["model"], view, activity, others, tabs.overview)

    # Input

    async def _converse(self) -> None:
        await self._tabs.open()
        self._wakes.spawn(self._show_wakes())
        if self._model:
            threading.Thread(target=_load_libraries, daemon=True).start()
        while (entered := await self._line.read()) is not None:
            self._console.entered(text := entered.strip())
            try:
                match slash.split(text):
                    case None if text.startswith("!"):
                        await self._run_for_user(text[1:].strip())
                    case ("quit" | "exit", _):
                        return
                    case ("help" | "", topic):
                        await self._help(topic.removeprefix("/"))
                    case ("agent", options) if options.startswith("-"):
                        await self._twin("agent", options)
                    case (name, "--help" | "-h") if name in slash.OWN_COMMANDS:
                        await self._help(name)
                    case ("conversations", _):
                        await self._list()
                    case ("diff", prefix):
                        await self._show_changes(prefix)
                    case ("cost", prefix):
                        await self._show_cost(prefix or self._front_id())
                    case ("show", prefix):
                        view, entries = await read(self._client, prefix or self._front_id(), masked=True)
                        recap.transcript(self._console, view, entries, 0)
                    case (name, rest) if name not in slash.OWN_COMMANDS:
                        await self._twin(name, rest)
                    case command:
                        self._orders.put_nowait(text)
                        if command:
                            self._commands_waiting += 1
                            self._moving_on.set()
            except BideError as error:
                self._console.notice(str(error))

    async def _follow_orders(self) -> None:
        while True:
            text = await self._orders.get()
            self._commands_waiting -= bool(slash.split(text))
            if not self._commands_waiting:
                self._moving_on.clear()
            self._order = order = asyncio.create_task(self._obey(text))
            self._tabs.changed()
            await asyncio.wait([order])
            self._order = None
            error = None if order.cancelled() else order.exception()
            if error or order.cancelled():
                said = (
                    str(error) if isinstance(error, BideError) else f"That broke: {error!r}" if error else "Not sent."
                )
                self._console.notice(said)
                if not slash.split(text):  # a command is one Up away, and a message may have been long to write
                    self._line.restore(text)
            self._tabs.changed()
            self._orders.task_done()

    async def _obey(self, text: str) -> None:
        tabs = self._tabs
        match slash.split(text):
            case None:
                pass
            case ("new", text):
                tabs.set_aside()
                self._console.remark("A new conversation." if text else f"A new conversation. {_ABOUT[tabs.mode]}")
            case ("clear", text):
                self._line.screen.clear()
                self._outputs.clear()
                tabs.set_aside()
                self._console.remark(f"A new conversation. {_ABOUT[tabs.mode]}")
            case ("compact", focus):
                await self._compact(focus)
                return
            case ("switch", prefix):
                await tabs.switch(prefix)
                return
            case ("continue", rest):
                prefix, *words = rest.split(maxsplit=1) or [""]
                tab = tabs.front if tabs.front and not prefix else await tabs.switch(prefix)
                text = "".join(words) or ("Go on." if tab.conversation.state == "stopped" else "")
                if not text and not tab.busy:
                    self._console.remark("It has finished. Type a message to go on.")
            case ("stop", prefix):
                await self._stop(prefix or self._front_id())
                return
            case ("allow", rule):
                await allowing.allow(self._client, tabs, rule.strip())
                return
            case ("model", name):
                await self._choose_model(name)
                return
            case (name, text):
                await self._choose_mode(_MODES[name], explain=not text)
        if text:
            await self._send(text)

    async def _send(self, text: str) -> None:
        outputs, files = self._outputs[:], await asyncio.to_thread(attaching.mentioned_files, text)
        for attachment in files:
            self._console.remark(attachment.remark)
        message = attaching.with_attachments(text, [*outputs, *(attachment.text for attachment in files)])
        await messages.send(self._tabs, message, self._moving_on)
        self._outputs = [output for output in self._outputs if output not in outputs]

    # The prompt's own commands

    async def _help(self, topic: str) -> None:
        if not topic:
            self._console.put(slash.overview(self._commands, size().columns - 1))
        elif topic in slash.OWN_COMMANDS:
            self._console.put("  /{} {}  {}".format(topic, *slash.OWN_COMMANDS[topic]))
        else:
            await self._twin(topic, "--help")

    async def _list(self) -> None:
        views = await self._client.send(conversation_ops.recent(limit=20))
        recap.listing(self._console, views[::-1], self._tabs.front.id if self._tabs.front else None)
        self._console.remark("/switch ID brings one to the front." if views else "No conversations.")

    async def _compact(self, focus: str) -> None:
        if not (tab := self._tabs.front):
            raise Refusal("there is nothing to summarise, since no conversation is in front.")
        await self._wound_down(tab)
        await tab.compact(focus)
        self._console.remark("What the model is sent of the conversation so far is now a summary. /show has it all.")

    async def _show_changes(self, prefix: str) -> None:
        if not prefix and (diff := await changes.uncommitted()):
            changes.show(self._console, [diff])
            return
        entries = (
            (await read(self._client, prefix or self._front_id(), masked=True))[1] if prefix or self._tabs.front else []
        )
        if edits := changes.edits(entries):
            self._console.remark("The conversation's edits, in order:")
            changes.show(self._console, edits)
        else:
            self._console.remark("It has made no edit with the file tools." if prefix else "Nothing has changed.")

    async def _show_cost(self, prefix: str) -> None:
        view, entries = await read(self._client, prefix)
        pricing = await asyncio.to_thread(importlib.import_module, "bide.agent.cost")  # its table is slow to load
        recap.spending(self._console, view, await asyncio.to_thread(pricing.cost, entries, view["model"]))

    async def _wound_down(self, tab: Tab) -> None:
        """A turn that has just ended may still be winding down."""
        await self._tabs.changes.until("", lambda: not tab.in_turn or tab.conversation.state not in _AT_REST, None)

    async def _choose_mode(self, mode: Mode, *, explain: bool) -> None:
        """A conversation that has a task in hand keeps its tools, and this starts another."""
        tabs = self._tabs
        tabs.mode = mode
        if tabs.front:
            await self._wound_down(tabs.front)
        if tabs.front and tabs.front.busy:
            tabs.set_aside()
        elif tabs.front:
            await tabs.front.conversation.configure(mode=mode)
        if explain:
            self._console.remark(_ABOUT[mode])

    async def _choose_model(self, name: str) -> None:
        tabs = self._tabs
        if name:
            await load_model(name)
            self._model, tabs.options = name, replace(tabs.options, model=name)
            if tabs.front:
                await tabs.front.conversation.configure(model=name)
        if not (model := tabs.front.conversation.view["model"] if tabs.front else self._model):
            raise Refusal((await tasks.agent_settings(tabs.options)).get("advice", "give its name: /model NAME."))
        self._console.put(f"The model is {visible(model)}.")

    async def _stop(self, prefix: str) -> None:
        view = await find(self._client, prefix)
        if tab := self._tabs.by_id.get(view["id"]):
            await tab.stop()
        else:
            await self._client.send(conversation_ops.stop(id=view["id"]))
        self._console.notice(f"{recap.label(view)} is stopped. /continue {view['id']} goes on with it.")

    def _front_id(self) -> str:
        if not self._tabs.front:
            raise Refusal("no conversation is in front, so give an id. /conversations lists them.")
        return self._tabs.front.id

    # The command line's commands

    async def _twin(self, name: str, rest: str) -> None:
        await self._lend(slash.arguments(name, rest, self._commands))

    async def _run_for_user(self, command: str) -> None:
        """It is the user's own command, so it needs no approval. Its key keeps its output until that has been read."""
        if not command:
            raise Refusal("give the command after the !, as in `!git status`.")
        title = f"!{os.urandom(3).hex()}"
        await self._lend(["exec", "--pty", "--timeout", "0", "--title", title, "--key", title, "--", command])
        if output := await attaching.command_output(self._client, title, command):
            self._outputs = [*self._outputs[1 - _KEPT_OUTPUTS :], output]
            if self._model:
                self._console.remark("The agent will see that with your next message.")

    async def _lend(self, argv: list[str]) -> None:
        front = self._tabs.front
        await self._wakes.stop()  # they stay in the inbox until they can be seen, and the command may want them
        if front:
            front.conversation.unattended = True
        try:
            async with self._line.screen.lend():
                await slash.run(argv, self._owner)
        finally:
            if front:
                front.conversation.unattended = not front.front
            self._wakes.spawn(self._show_wakes())
            self._tabs.changed()

    async def _show_wakes(self) -> None:
        """Those of parks and commands that were started with slash commands. Each is acknowledged once it is seen."""
        complaint = ""
        async with AsyncClient(self._owner) as client:  # closing it gives up the wakes that it has taken
            while True:
                try:
                    wakes = await client.send(wake_ops.take(until=time.time() + 3600))
                    if (await client.send(wake_ops.show_route()))["target"]:
                        await asyncio.sleep(_ROUTED_SECONDS)  # they are the route's to deliver
                        continue
                    for wake in wakes:
                        # What a conversation has done or asks is shown from the conversation itself.
                        recapped = wake["kind"] == "agent" and wake["outcome"] != "input"
                        if wake["id"] not in self._shown_wakes and not recapped:
                            self._shown_wakes.add(wake["id"])
                            self._console.woke(wake)
                    await self._console.shown()
                    await client.ack(*(wake["id"] for wake in wakes))
                    self._tabs.changed()
                except BideError as error:
                    if str(error) != complaint:
                        self._console.notice(complaint := str(error))
                    await asyncio.sleep(_ROUTED_SECONDS)


def _load_libraries() -> None:
    with suppress(Exception):  # whoever needs them imports them again, and reports it
        for name in ("bide.repl.markdown", "bide.agent.model"):
            importlib.import_module(name)
