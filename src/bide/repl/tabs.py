"""The conversations that the prompt holds: one in front, and any number behind it."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from bide.agent import tasks
from bide.agent.conversation import HeldConversation, HeldElsewhere, find, read
from bide.agent.replies import load_model
from bide.client.aio import AsyncClient
from bide.core.errors import BideError, Refusal
from bide.core.states import Mode
from bide.core.tasks import Tasks, Topics
from bide.core.wakes import split_events
from bide.protocol import conversation_ops, prompt_ops
from bide.protocol.conversation_ops import ConversationView
from bide.protocol.prompt_ops import PromptOverview
from bide.repl import recap
from bide.repl.console import PromptConsole
from bide.repl.tab import Tab

# Two agents at work in one folder get in each other's way, but a deploy that is due cannot wait for long.
LONGEST_HOLD = 30.0


class Tabs:
    def __init__(self, client: AsyncClient, console: PromptConsole, options: tasks.TaskOptions, mode: Mode) -> None:
        self.console = console
        self.options = options
        self.mode = mode  # that of the next new conversation
        self.front: Tab | None = None
        self.by_id: dict[str, Tab] = {}
        self.overview = PromptOverview(
            running=0, parked=0, partial=False, nextWake=None, nextIsDeadline=False, busyOwners=[], conversations=[]
        )
        self._client = client
        self._wanted: Tab | None = None  # on its way to the front
        self.changes = Topics()
        self._reported: dict[str, int] = {}  # for each conversation, its length when the user was last told of it
        self._tasks = Tasks()

    async def open(self) -> None:
        self.overview = await self._client.send(prompt_ops.overview())
        await recap.meanwhile(self._client, self.console, self.overview["conversations"])
        self._reported = {view["id"]: view["length"] for view in self.overview["conversations"]}
        self._tasks.spawn(self._keep_up())

    async def close(self) -> list[ConversationView]:
        """Returns the conversations that go on without the prompt."""
        await self._tasks.stop()
        by_id = list(self.by_id.values())
        going_on = [tab.conversation.view for tab in by_id if tab.busy]
        await asyncio.gather(*(tab.close() for tab in by_id))
        return going_on

    # What is in front

    async def begin(self, title: str) -> Tab:
        settings = await tasks.agent_settings(self.options)
        if not settings["model"]:
            raise Refusal(settings["advice"])
        await load_model(settings["model"])  # a bad name or a missing key leaves no conversation behind
        conversation = await HeldConversation.begin(
            split_events(title)[0],
            settings["model"],
            yes=self.options.yes,
            max_turns=settings["maxTurns"],
            mode=self.mode,
            starter=self.options.owner,
        )
        if grant := self.options.grant:  # /allow gave it for this task alone
            self.options = replace(self.options, grant=None)
            await tasks.give(conversation.id, grant)
        return self._bring_forward(Tab(conversation, self))

    def set_aside(self) -> None:
        if tab := self.front:
            self.front = None
            tab.move(front=False)
            self._reported[tab.id] = len(tab.conversation.entries)
            if tab.busy:
                self.console.remark(f"Conversation {tab.id} goes on behind. /switch {tab.id} brings it back.")
            self.changed()

    async def switch(self, prefix: str) -> Tab:
        found = await find(self._client, prefix or await self._likeliest())
        conversation_id = found["id"]
        if self.front and self.front.id == conversation_id:
            self.console.remark(f"Conversation {conversation_id} is in front already.")
            return self.front
        if conversation_id not in self.by_id:
            await load_model(found["model"])  # it is about to be given this shell's key, or lack of one
        try:
            # The prompt's --model and --yes are for the conversations that it begins.
            tab = self.by_id.get(conversation_id) or Tab(await HeldConversation.open(conversation_id), self)
        except HeldElsewhere:
            raise Refusal(
                f"conversation {conversation_id} is open in another terminal, or running by itself. "
                f"/show {conversation_id} prints it, and /stop {conversation_id} stops it."
            ) from None
        self.by_id[tab.id] = tab
        self._wanted = tab
        try:
            entries = None
            while entries is None or len(entries) < len(tab.conversation.entries):  # it may be at work
                view, entries = await read(self._client, tab.id, masked=True)
        finally:
            self._wanted = None
        self.set_aside()
        recap.recent(self.console, view, entries[: len(tab.conversation.entries)])
        return self._bring_forward(tab)

    def _bring_forward(self, tab: Tab) -> Tab:
        self.front = self.by_id[tab.id] = tab
        tab.move(front=True)
        self.changed()
        return tab

    async def _likeliest(self) -> str:
        """One that needs the user, or else the latest."""
        views = await self._client.send(conversation_ops.recent(limit=50))
        others = [view for view in views if not self.front or view["id"] != self.front.id]
        if not others:
            raise Refusal("there is no other conversation. Type a task to begin one.")
        return min(others, key=lambda view: view["state"] != "approval")["id"]

    # For the tabs

    async def admit(self, tab: Tab) -> None:
        def free() -> bool:
            return tab.front or not (self.front and self.front.working)

        self.changed()
        if not tab.front and tab.conversation.state in ("parked", "idle"):
            after = "It goes on behind" if free() else f"It goes on after this turn, within {LONGEST_HOLD:.0f}s"
            self.console.prose(f"\n🔔 resume ready: {recap.label(tab.conversation.view)}. {after}.", "bold")
            await self.changes.until("", free, LONGEST_HOLD)

    def changed(self) -> None:
        self.changes.notify("")
        self.console.line.screen.refresh()

    def rested(self, tab: Tab) -> None:
        self._reported[tab.id] = len(tab.conversation.entries)
        self._tasks.spawn(self._report(tab.id))  # not in the tab's own task, which ends when it is let go

    async def _report(self, conversation_id: str) -> None:
        try:
            recap.outcome(self.console, *await read(self._client, conversation_id, masked=True))
        except BideError as error:
            self.console.notice(f"Conversation {conversation_id} has gone on, but cannot be shown: {error}")

    def lost(self, tab: Tab, cause: str) -> None:
        self.by_id.pop(tab.id, None)
        if tab is self.front:
            self.front = None
            tab.move(front=False)
        self.console.notice(f"This prompt has let go of conversation {tab.id}: {cause}. /switch {tab.id} retries.")
        self.changed()

    # What goes on elsewhere

    def views(self) -> list[ConversationView]:
        """The latest conversations, with first-hand news of those that are held here."""
        held = [tab.conversation.view | {"ready": tab.due.is_set()} for tab in self.by_id.values()]
        return [*held, *(view for view in self.overview["conversations"] if view["id"] not in self.by_id)]

    async def _keep_up(self) -> None:
        with self.changes.listen("") as changed:
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._patience()):
                        await changed.wait()
                await asyncio.sleep(0.1)  # changes come in bursts
                changed.clear()
                if not self.console.line.screen.lent:  # the command may be `daemon stop`
                    with suppress(BideError):  # the counts stay as they were, and whatever matters reports it
                        await self._refresh()

    def _patience(self) -> float:
        """Nothing announces what other terminals do."""
        lively = any(view["state"] == "running" or view["ready"] for view in self.overview["conversations"])
        return 2.0 if lively or self.overview["running"] else 5.0 if self.overview["parked"] else 15.0

    async def _refresh(self) -> None:
        before, self.overview = self.overview, await self._client.send(prompt_ops.overview())
        if self.overview != before:
            self.console.line.screen.refresh()
        for view in self.overview["conversations"]:
            if self.front and view["id"] == self.front.id and view["seen"] < len(self.front.conversation.entries):
                await self._mark_seen(self.front)
            elif recap.is_news(view) and self._reported.get(view["id"]) != view["length"]:
                self._reported[view["id"]] = view["length"]
                await self._report(view["id"])
        for tab in list(self.by_id.values()):
            # One that is over is let go, so that another terminal can take it up.
            over = not (tab.busy or tab.conversation.view["owner"] in self.overview["busyOwners"])
            if over and tab not in (self.front, self._wanted) and tab.id in self.by_id:
                await self.by_id.pop(tab.id).close()

    async def _mark_seen(self, tab: Tab) -> None:
        length = len(tab.conversation.entries)
        await self.console.shown()
        await self._client.send(conversation_ops.seen(id=tab.id, length=length))
