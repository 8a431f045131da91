"""The conversations that the prompt holds: one in front, and any number behind it."""

import asyncio
from contextlib import suppress

from bide.agent import tasks
from bide.agent.conversation import Conversation, HeldElsewhere, View, read
from bide.agent.replies import load_model
from bide.client.aio import AsyncClient
from bide.core.errors import BideError, Refusal
from bide.core.states import Mode
from bide.core.tasks import Tasks, Topics
from bide.repl import recap
from bide.repl.console import PromptConsole
from bide.repl.seat import Seat

# Two agents at work in one folder get in each other's way, but a deploy that is due cannot wait for long.
LONGEST_HOLD = 30.0


class Desk:
    def __init__(self, client: AsyncClient, console: PromptConsole, options: tasks.Options, mode: Mode) -> None:
        self.console = console
        self.options = options
        self.mode = mode  # that of the next new conversation
        self.front: Seat | None = None
        self.seats: dict[str, Seat] = {}
        self.overview: View = {}
        self._client = client
        self._wanted: Seat | None = None  # on its way to the front
        self.changes = Topics()
        self._reported: dict[str, int] = {}  # for each conversation, its length when the user was last told of it
        self._tasks = Tasks()

    async def open(self) -> None:
        self.overview = await self._client.request("prompt.overview")
        await recap.meanwhile(self._client, self.console, self.overview["conversations"])
        self._reported = {view["id"]: view["length"] for view in self.overview["conversations"]}
        self._tasks.spawn(self._keep_up())

    async def close(self) -> list[View]:
        """Returns the conversations that go on without the prompt."""
        await self._tasks.stop()
        seats = list(self.seats.values())
        going_on = [seat.conversation.view for seat in seats if seat.busy]
        await asyncio.gather(*(seat.close() for seat in seats))
        return going_on

    # What is in front

    async def begin(self, title: str) -> Seat:
        settings = await tasks.agent_settings(self.options)
        if not settings["model"]:
            raise Refusal(settings["advice"])
        await load_model(settings["model"])  # a bad name or a missing key leaves no conversation behind
        conversation = await Conversation.begin(
            title, settings["model"], yes=self.options.yes, max_turns=settings["maxTurns"], mode=self.mode
        )
        return self._bring_forward(Seat(conversation, self))

    def set_aside(self) -> None:
        if seat := self.front:
            self.front = None
            seat.move(front=False)
            self._reported[seat.id] = len(seat.conversation.entries)
            if seat.busy:
                self.console.remark(f"Conversation {seat.id} goes on behind. /switch {seat.id} brings it back.")
            self.changed()

    async def switch(self, prefix: str) -> Seat:
        found = await self._client.request("conversation.read", id=prefix or await self._likeliest(), start=1 << 40)
        conversation_id = found["conversation"]["id"]
        if self.front and self.front.id == conversation_id:
            self.console.remark(f"Conversation {conversation_id} is in front already.")
            return self.front
        if conversation_id not in self.seats:
            await load_model(found["conversation"]["model"])  # it is about to be given this shell's key, or lack of one
        try:
            # The prompt's --model and --yes are for the conversations that it begins.
            seat = self.seats.get(conversation_id) or Seat(await Conversation.open(conversation_id), self)
        except HeldElsewhere:
            raise Refusal(
                f"conversation {conversation_id} is open in another terminal, or running by itself. "
                f"/show {conversation_id} prints it, and /stop {conversation_id} stops it."
            ) from None
        self.seats[seat.id] = seat
        self._wanted = seat
        try:
            entries = None
            while entries is None or len(entries) < len(seat.conversation.entries):  # it may be at work
                view, entries = await read(self._client, seat.id, masked=True)
        finally:
            self._wanted = None
        self.set_aside()
        recap.recent(self.console, view, entries[: len(seat.conversation.entries)])
        return self._bring_forward(seat)

    def _bring_forward(self, seat: Seat) -> Seat:
        self.front = self.seats[seat.id] = seat
        seat.move(front=True)
        self.changed()
        return seat

    async def _likeliest(self) -> str:
        """One that needs the user, or else the latest."""
        views = await self._client.request("conversation.list", limit=50)
        others = [view for view in views if not self.front or view["id"] != self.front.id]
        if not others:
            raise Refusal("there is no other conversation. Type a task to begin one.")
        return str(min(others, key=lambda view: view["state"] != "approval")["id"])

    # For the seats

    async def admit(self, seat: Seat) -> None:
        def free() -> bool:
            return seat.front or not (self.front and self.front.working)

        self.changed()
        if not seat.front and seat.conversation.state in ("parked", "idle"):
            after = "It goes on behind" if free() else f"It goes on after this turn, within {LONGEST_HOLD:.0f}s"
            self.console.prose(f"\n🔔 resume ready: {recap.label(seat.conversation.view)}. {after}.", "bold")
            await self.changes.until("", free, LONGEST_HOLD)

    def changed(self) -> None:
        self.changes.notify("")
        self.console.line.screen.refresh()

    def rested(self, seat: Seat) -> None:
        self._reported[seat.id] = len(seat.conversation.entries)
        self._tasks.spawn(self._report(seat.id))  # not in the seat's own task, which ends when it is let go

    async def _report(self, conversation_id: str) -> None:
        try:
            recap.outcome(self.console, *await read(self._client, conversation_id, masked=True))
        except BideError as error:
            self.console.notice(f"Conversation {conversation_id} has gone on, but cannot be shown: {error}")

    def lost(self, seat: Seat, cause: str) -> None:
        self.seats.pop(seat.id, None)
        if seat is self.front:
            self.front = None
            seat.move(front=False)
        self.console.notice(f"This prompt has let go of conversation {seat.id}: {cause}. /switch {seat.id} retries.")
        self.changed()

    # What goes on elsewhere

    def views(self) -> list[View]:
        """The latest conversations, with first-hand news of those that are held here."""
        held = [seat.conversation.view | {"ready": seat.due.is_set()} for seat in self.seats.values()]
        return [*held, *(view for view in self.overview.get("conversations", ()) if view["id"] not in self.seats)]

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
        before, self.overview = self.overview, await self._client.request("prompt.overview")
        if self.overview != before:
            self.console.line.screen.refresh()
        for view in self.overview["conversations"]:
            if self.front and view["id"] == self.front.id and view["seen"] < len(self.front.conversation.entries):
                await self._mark_seen(self.front)
            elif recap.is_news(view) and self._reported.get(view["id"]) != view["length"]:
                self._reported[view["id"]] = view["length"]
                await self._report(view["id"])
        for seat in list(self.seats.values()):
            # One that is over is let go, so that another terminal can take it up.
            over = not (seat.busy or seat.conversation.view["owner"] in self.overview["busyOwners"])
            if over and seat not in (self.front, self._wanted) and seat.id in self.seats:
                await self.seats.pop(seat.id).close()

    async def _mark_seen(self, seat: Seat) -> None:
        length = len(seat.conversation.entries)
        await self.console.shown()
        await self._client.request("conversation.seen", id=seat.id, length=length)
