"""A conversation that the prompt holds, in front or behind, with the task that drives it."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any, Protocol

from bide.agent.conversation import HeldConversation, read
from bide.agent.display import Answer, Compacting, Progress, Retrying, Running, Thinking
from bide.agent.runner import Runner
from bide.core.errors import BideError, Refusal
from bide.core.journal import Call
from bide.protocol import conversation_ops, prompt_ops
from bide.protocol.views import ApprovalView, Details, WakeView
from bide.repl.console import PromptConsole, live_rows

_GLIMPSE_SECONDS = 0.15


class TabOwner(Protocol):
    console: PromptConsole

    async def admit(self, tab: "Tab") -> None:
        """It has work to do. Returns when it may begin."""

    def changed(self) -> None: ...
    def rested(self, tab: "Tab") -> None: ...
    def lost(self, tab: "Tab", cause: str) -> None: ...


async def first_of(*waits: Awaitable[Any]) -> None:
    """Wait for any one, and raise what it raises."""
    tasks = [asyncio.ensure_future(wait) for wait in waits]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()


class Tab:
    """It is its runner's display, and shows nothing while it is behind."""

    def __init__(self, conversation: HeldConversation, host: TabOwner) -> None:
        self.conversation = conversation
        self.id = conversation.id
        self.front = False
        self.due = asyncio.Event()  # it has work that has not begun
        self.pause = asyncio.Lock()  # no turn begins while this is held
        self.activity = ""
        self.asking = False
        self.noted: str | None = None  # the park for which the user has chosen to leave notes
        self._host = host
        self._console = host.console
        self._runner = Runner(conversation, self, progress=self._progress)
        self._moved = asyncio.Event()
        self._turn: asyncio.Task[None] | None = None
        self._watching: asyncio.Task[None] | None = None
        self._interrupted = False
        self._spoken_to = False  # and the turn for that has not begun
        self._stop_explained = conversation.state == "stopped"
        self._unsaid = ""  # the part of a reply that has been streamed so far
        self._driver = asyncio.create_task(self._drive())

    @property
    def in_turn(self) -> bool:
        return bool(self._turn)

    @property
    def working(self) -> bool:
        """In a turn, and not waiting for the user."""
        return bool(self._turn) and self.conversation.state == "running"

    @property
    def busy(self) -> bool:
        """Whether it has a task in hand."""
        starting = self._spoken_to or self.due.is_set()
        return bool(self._turn) or starting or self.conversation.state not in ("idle", "stopped")

    @property
    def interruptible(self) -> bool:
        return bool(self._turn or self._spoken_to or self.conversation.state in ("running", "approval"))

    async def tell(self, text: str) -> None:
        """A Ctrl-C that comes meanwhile is for the turn that this starts."""
        self._spoken_to = not self._turn
        telling = asyncio.ensure_future(self.conversation.tell(text))
        try:
            await asyncio.shield(telling)
        except asyncio.CancelledError:
            await telling
            self.interrupt()
        except BideError:
            self._spoken_to = False
            raise

    def move(self, *, front: bool) -> None:
        if self.front:
            self._console.replied("")
        self.front, self.conversation.unattended = front, not front
        if front and self._unsaid:
            self._console.text(self._unsaid)
        self._moved.set()

    def interrupt(self) -> bool:
        """Returns whether there was a turn to interrupt."""
        if not self.interruptible:
            return False
        self._interrupted = True
        self._moved.set()
        if self._turn:
            self._turn.cancel()
        return True

    async def stop(self) -> None:
        """This also cancels its parks, and drops what was approved ahead."""
        await self.conversation.settled()
        self._stop_explained = True
        self.conversation.view = await self.conversation.client.send(conversation_ops.stop(id=self.id))

    async def compact(self, focus: str) -> None:
        async with self.pause:
            if self.busy:
                raise Refusal("it has a task in hand. Let it finish, or /stop it. It summarises by itself if it must.")
            self._progress(Compacting())
            try:
                await self._runner.compact(focus)
            finally:
                self._end_step()

    async def close(self) -> None:
        """From now on the daemon looks after it."""
        self._driver.cancel()
        await asyncio.wait([self._driver])

    # Driving

    async def _drive(self) -> None:
        try:
            while True:
                if await self._wait():
                    self.due.set()
                    async with self.pause:
                        await self._host.admit(self)
                await self._take_turn()
        except Exception as error:  # it cannot even be stopped, and trying again at once would spin
            self._host.lost(self, _cause(error))
        finally:
            if self._turn:
                self._turn.cancel()
                await asyncio.wait([self._turn])
            self._stop_watching()
            await self.conversation.settled()
            self.conversation.close()

    async def _wait(self) -> bool:
        """Until it has work (True), or has been moved or interrupted (False)."""
        conversation, ready = self.conversation, False

        async def look() -> None:
            nonlocal ready
            while not ready:
                if conversation.state == "stopped":
                    await conversation.client.send(prompt_ops.revived(id=self.id))
                ready, _ = await conversation.look(block=True)
                self._explain_stop()
                self._host.changed()

        await first_of(look(), self._moved.wait())
        return ready

    async def _take_turn(self) -> None:
        worked = self.due.is_set()
        self._spoken_to &= not (worked or self._interrupted)
        self.due.clear()
        self._moved.clear()
        try:
            if not self._interrupted:
                self._turn = turn = asyncio.create_task(self._work(advance=worked))
                self._host.changed()
                await asyncio.wait([turn])
                self._turn = None
                self._end_step()
                if not turn.cancelled() and (error := turn.exception()):
                    await self._broke(error)
            if self._interrupted:
                await self._wind_up()
        finally:
            self._interrupted = False
        self._explain_stop()
        self._host.changed()
        if worked and not self.front:
            self._host.rested(self)

    async def _work(self, *, advance: bool) -> None:
        if advance:
            await self._runner.advance()
        if self.front and self.conversation.state in ("approval", "parked"):
            await self._runner.ask_pending()

    async def _wind_up(self) -> None:
        await self.conversation.settled()
        await self.conversation.look()
        if self.conversation.queued and self.conversation.state == "idle":  # it had not yet taken up the message
            await self.conversation.write([], "running")
        await self._runner.interrupt()
        if self.conversation.state == "parked":  # at a question about what is to follow the park
            await self.stop()
        if self.conversation.state == "stopped":
            self.notice("Interrupted. Type a message to go on.")

    async def _broke(self, error: BaseException) -> None:
        reason = f"its turn broke: {_cause(error)}"
        conversation = self.conversation
        await conversation.settled()
        conversation.view, conversation.entries = await read(conversation.client, self.id)  # this copy may be at fault
        await conversation.write([], "stopped", reason=reason, cause="crash")
        self.notice(f"The agent stopped: {reason}. Type a message to go on.")

    def _explain_stop(self) -> None:
        if self.conversation.state != "stopped":
            self._stop_explained = False
        elif not self._stop_explained:
            self.notice(f"The agent stopped: {self.conversation.view['reason']}.")

    # What is happening now

    def _progress(self, news: Progress) -> None:
        match news:
            case Thinking():
                self.activity = "thinking"
            case Compacting():
                self.activity = "summarising"
            case Retrying():
                self._end_step()
            case Running(name="exec"):
                self._stop_watching()
                self._watching = asyncio.create_task(self._watch(news.key))
        self._host.changed()

    async def _watch(self, key: str) -> None:
        size = 0
        with suppress(BideError):  # the call itself will report it
            while True:
                await asyncio.sleep(_GLIMPSE_SECONDS)
                glimpse = prompt_ops.glimpse(call=key, size=size, lines=live_rows())
                if self.front and (seen := await self.conversation.client.send(glimpse)):
                    size = seen["size"]
                    if self.front:
                        self._console.glimpse(seen["text"])

    def _stop_watching(self) -> None:
        if self._watching:
            self._watching.cancel()
            self._watching = None

    def _end_step(self) -> None:
        self._stop_watching()
        self.activity = self._unsaid = ""
        if self.front:
            self._console.replied("")

    # The runner's display

    def text(self, piece: str) -> None:
        self._unsaid += piece
        if self.front:
            self._console.text(piece)

    def replied(self, text: str) -> None:
        self._end_step()

    def calling(self, call: Call) -> None:
        if self.front:
            self._console.calling(call)

    def answered(self, text: str, details: Details) -> None:
        self._end_step()
        if self.front:
            self._console.answered(text, details)
        self._host.changed()

    def parked(self, text: str, token: str) -> None:
        if self.front:
            self._console.parked(text, token)

    def woke(self, wake: WakeView) -> None:
        if self.front:
            self._console.woke(wake)
        self._host.changed()

    def notice(self, text: str) -> None:
        self._end_step()
        self._stop_explained = self.conversation.state == "stopped"
        if self.front:
            self._console.notice(text)

    async def ask(self, approval: ApprovalView) -> Answer | None:
        """A question goes away with its conversation, and is asked again when that comes back."""
        answer: Answer | None = None

        async def ask() -> None:
            nonlocal answer
            answer = await self._console.ask(approval)

        async def gone_behind() -> None:
            while self.front:
                self._moved.clear()
                await self._moved.wait()

        self._end_step()
        if self.front:
            self.asking = True
            self._host.changed()
            try:
                await first_of(ask(), gone_behind())
            finally:
                self.asking = False
        return answer


def _cause(error: BaseException) -> str:
    return (str(error) if isinstance(error, BideError) else repr(error)).rstrip(".")
