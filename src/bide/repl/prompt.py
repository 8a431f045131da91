"""The prompt: one task reads the line, one drives the agent, and one shows this owner's wakes."""

import asyncio
import importlib
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress

from prompt_toolkit.patch_stdout import patch_stdout

from bide.agent import tasks
from bide.agent.console import ANSWERS, QUESTION, Console
from bide.agent.conversation import View
from bide.agent.display import Answer
from bide.agent.runner import Runner
from bide.client.aio import AsyncClient
from bide.core.errors import BideError
from bide.core.style import Style
from bide.core.tasks import Tasks
from bide.core.version import VERSION
from bide.repl import slash
from bide.repl.line import Interrupted, Line

_WHILE_PARKED = "It is parked. Leave a [n]ote, [c]ancel the park, or start a new [t]ask? "
_PARKED_ANSWERS = {
    "n": "note",
    "note": "note",
    "c": "cancel",
    "cancel": "cancel",
    "t": "new",
    "task": "new",
    "new": "new",
}


class _PromptConsole(Console):
    """Keeps its lines back while a slash command has the terminal."""

    line: Line
    held: list[tuple[str, Style | None]] | None = None

    def put(self, text: str, style: Style | None = None, *, aside: bool = True) -> None:
        if self.held is None:
            super().put(text, style, aside=False)
        else:
            self.held.append((text, style))

    def release(self) -> None:
        held, self.held = self.held or [], None
        for text, style in held:
            self.put(text, style)

    async def ask(self, approval: View) -> Answer | None:
        self.show_approval(approval)
        self.ring()
        return await self.line.choose(QUESTION, ANSWERS)


class Prompt:
    def __init__(self, commands: Mapping[str, str], owner: str | None, options: tasks.Options) -> None:
        self._commands = {**commands, **slash.OWN_COMMANDS}
        self._owner = owner
        self._options = options
        self._client = AsyncClient(owner)
        self._messages: asyncio.Queue[str | None] = asyncio.Queue()  # None starts a new conversation
        self._runner: Runner | None = None
        self._turn: asyncio.Task[None] | None = None
        self._console: _PromptConsole

    async def run(self) -> int:
        settings = await tasks.agent_settings(self._options)
        console = self._console = _PromptConsole(bell=settings["bell"])
        line = console.line = Line(self._client.paths.history, self._commands, self._status)
        console.put(f"bide {VERSION}, with {settings['model'] or 'no model'}. /help lists the commands.", "dim")
        if settings["model"]:
            threading.Thread(target=importlib.import_module, args=("bide.agent.model",), daemon=True).start()
        else:
            console.notice(f"Slash commands work, but {settings['advice']}")
        background = Tasks()
        try:
            with patch_stdout(raw=True):
                background.spawn(self._drive())
                background.spawn(self._show_wakes())
                while await self._take_line(line):
                    pass
        finally:
            await background.stop()
            self._client.close()
        if self._runner and self._runner.conversation.state not in ("idle", "stopped"):
            console.put(f"The agent goes on by itself. `bide agent --show {self._runner.conversation.id}` prints it.")
        return 0

    def _status(self) -> str:
        state = self._runner.conversation.state if self._runner else "idle"
        return "[parked] " if state == "parked" else "[working] " if self._turn or state == "running" else ""

    async def _take_line(self, line: Line) -> bool:
        """Returns False when the user leaves."""
        try:
            text = (await line.read()).strip()
        except EOFError:
            return False
        except Interrupted:
            if self._turn:
                self._turn.cancel()
            return True
        if text in ("/quit", "/exit"):
            return False
        if text == "/help":
            self._console.put(slash.overview(self._commands))
        elif text == "/new":
            self._messages.put_nowait(None)
        elif text.startswith("/") and "/" not in text.split()[0][1:]:  # and not a path
            await self._slash(text)
        elif text:
            self._messages.put_nowait(text)
        return True

    async def _slash(self, text: str) -> None:
        self._console.held = []
        try:
            await slash.run(slash.arguments(text, self._commands), self._owner)
        except BideError as error:
            self._console.notice(str(error))
        finally:
            self._console.release()

    async def _drive(self) -> None:
        """Run a turn whenever the user speaks or the conversation is woken."""
        while True:
            spoken = asyncio.ensure_future(self._messages.get())
            woken = asyncio.ensure_future(self._until_woken())
            try:
                await asyncio.wait([spoken, woken], return_when=asyncio.FIRST_COMPLETED)
            finally:
                spoken.cancel()
                woken.cancel()
            message = spoken.result() if spoken.done() else ""
            self._turn = turn = asyncio.create_task(self._take_turn(message))
            self._console.line.refresh()
            try:
                await asyncio.wait([turn])
                if turn.cancelled():
                    await self._interrupted()
                elif error := turn.exception():
                    self._console.notice(str(error) if isinstance(error, BideError) else f"The turn broke: {error!r}")
                    await asyncio.sleep(1)
            finally:
                turn.cancel()
                self._turn = None
                self._console.line.refresh()

    async def _until_woken(self) -> None:
        if self._runner and self._runner.conversation.state != "stopped":
            conversation = self._runner.conversation
            with suppress(BideError):  # the turn that follows will run into it too, and report it
                await conversation.look(block=True)
            if conversation.view["state"] != "stopped":
                return
            self._console.notice(f"The agent stopped: {conversation.view['reason']}.")
            self._console.line.refresh()
        await asyncio.Event().wait()

    async def _take_turn(self, message: str | None) -> None:
        if message is None:
            self._let_go()
        elif message:
            try:
                await self._send(message)
            except (BideError, asyncio.CancelledError):
                self._console.line.restore(message)
                raise
        if self._runner:
            await self._runner.advance()

    async def _send(self, message: str) -> None:
        if self._runner and self._runner.conversation.state == "parked":
            conversation = self._runner.conversation
            token = conversation.view["awaiting"]
            match await self._console.line.choose(_WHILE_PARKED, _PARKED_ANSWERS):
                case "note":
                    await conversation.client.request("park.note", token=token, text=message)
                    self._console.put("It will read that when it wakes.", "dim")
                    return
                case "cancel":
                    await conversation.client.request("park.cancel", token=token)
                case _:
                    self._let_go()
        self._runner = self._runner or await tasks.begin(message, self._options, self._console)
        await self._runner.say(message)

    async def _interrupted(self) -> None:
        with suppress(BideError):
            if self._runner:
                await self._runner.interrupt()
        self._console.notice("Interrupted.")

    def _let_go(self) -> None:
        if self._runner:
            conversation, self._runner = self._runner.conversation, None
            conversation.close()
            if conversation.state == "parked":
                self._console.put(f"Conversation {conversation.id} stays parked, and will go on by itself.", "dim")

    async def _show_wakes(self) -> None:
        """Those of parks and commands that were started with slash commands."""
        while True:
            try:
                wakes = await self._client.request("inbox.take", until=time.time() + 3600)
                if (await self._client.request("route.show"))["target"]:
                    await asyncio.sleep(30)  # they are the route's to deliver
                    continue
                for wake in wakes:
                    self._console.woke(wake)
                if wakes:
                    await self._client.ack(*(wake["id"] for wake in wakes))
            except BideError as error:
                print(f"bide: {error}", file=sys.stderr)
                await asyncio.sleep(30)
