"""The agent's loop. Every step is in the journal before the next begins, so any runner can take over."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from bide.agent import history, wording
from bide.agent.conversation import HeldConversation
from bide.agent.display import Display, Heard, OnProgress, Running
from bide.agent.files.tools import FileCall
from bide.agent.history import OpenCall
from bide.agent.replies import Replies
from bide.client.wire import refused
from bide.core.crash import crash_point
from bide.core.errors import Refusal
from bide.core.file_tools import FILE_TOOLS
from bide.core.journal import Answered, Entry, Image, Parked, Said, Started, Woke, Writing
from bide.core.wakes import event
from bide.protocol import conversation_ops, job_ops, policy_ops, tool_ops
from bide.protocol.conversation_ops import DueWake
from bide.protocol.views import ApprovalView, Details, ToolResult
from bide.secrets.masking import Masker
from bide.secrets.transcript import masked_arguments

if TYPE_CHECKING:
    from bide.agent.model import Model


class Runner:
    def __init__(
        self,
        conversation: HeldConversation,
        display: Display,
        model: "Model | None" = None,
        progress: OnProgress | None = None,
    ) -> None:
        self.conversation = conversation
        self._display = display
        self._progress: OnProgress = progress or (lambda _: None)
        self._replies = Replies(conversation, display, self._progress, model)

    async def say(self, text: str) -> None:
        """Store the user's message. `advance` takes it up at its next step, and may be under way already."""
        await self.conversation.tell(text)

    async def advance(self) -> None:
        """Work until the conversation is idle, parked, stopped, or has to wait to go on."""
        conversation = self.conversation
        while True:
            ready, wakes = await conversation.look()
            if not ready:
                return
            call = history.open_call(conversation.entries)
            if call and call.parked:
                await self._resume(call, call.parked, wakes)
            elif call and conversation.queued and not self._in_flight(call):
                await self._hear(self._abandon_calls(), wakes)
            elif call:
                await self._make(call)
            elif wakes or conversation.queued:
                await self._hear([], wakes)
            elif history.awaits_reply(conversation.entries):
                await self._replies.step()
            else:
                await conversation.write([], "idle")

    async def interrupt(self) -> None:
        """Call this after cancelling `advance`. It ends what was in flight, and leaves the conversation whole."""
        conversation = self.conversation
        await conversation.settled()
        await conversation.look()
        if conversation.state not in ("running", "approval"):
            return
        if call := history.open_call(conversation.entries):
            await conversation.client.send(tool_ops.abort(key=self._key(call)))
        entries = [*self._abandon_calls(), *(Said(message["text"]) for message in conversation.queued)]
        await conversation.write(entries, "stopped", reason="it was interrupted", heard=conversation.queued)

    async def compact(self, focus: str) -> None:
        """Put a summary in place of all that it has said and done. For one that is at rest."""
        await self._replies.compact_all(focus)

    async def ask_pending(self) -> None:
        """Put to the user whatever the conversation asked for while nobody was here."""
        for approval in await self.conversation.client.send(policy_ops.approvals()):
            if approval["owner"] == self.conversation.view["owner"]:
                await self._get_answer(approval)

    def _in_flight(self, call: OpenCall) -> bool:
        """Whether a runner that died may have set it going, so that it must be picked up and not dropped."""
        conversation = self.conversation
        return call.started and conversation.state == "running" and not any(m["revives"] for m in conversation.queued)

    async def _make(self, open_call: OpenCall) -> None:
        conversation, call = self.conversation, open_call.call
        first = [] if open_call.started else [Started()]
        if not await conversation.write(first, unless_queued=not self._in_flight(open_call)):
            return
        if conversation.state == "stopped":
            return
        if first:
            self._display.calling(replace(call, args=masked_arguments(call.args, Masker.of(os.environ))))
        self._progress(Running(call.name, self._key(open_call)))
        # The key makes a repeat of this call, after any crash, pick up the first one rather than run again.
        async with self._calling(open_call) as result:
            text, details = result["content"][0]["text"], result["details"]
            crash_point("result")
            suspends = details["status"] == "parked" and not details.get("repeat")
            if suspends:
                await conversation.write([Parked(details["token"], text)], "parked", awaiting=details["token"])
            elif details["status"] != "approval-pending":
                # What follows a park is for after the wait, so it must not run at once when there is to be no wait.
                failed = history.tool_name(call) == "park" and details["status"] == "failed"
                held_back = [Answered(wording.NOT_PARKED)] * (open_call.later if failed else 0)
                image = Image(**details["image"]) if "image" in details else None
                answer = Answered(text, _status(details), details.get("diff", ""), image)
                await conversation.write([answer, *held_back], answers=self._key(open_call))
                self._display.answered(text, details)
            crash_point("journal")
        if details["status"] == "approval-pending":
            await conversation.write([], "approval", awaiting=details["approvals"][0]["id"])
            await self._get_answer(details["approvals"][0])
        elif details["status"] == "parked":
            for approval in details.get("approvals", ()):
                await self._get_answer(approval)
            if suspends:
                self._display.parked(text, details["token"])

    @asynccontextmanager
    async def _calling(self, open_call: OpenCall) -> AsyncIterator[ToolResult]:
        conversation, call, key = self.conversation, open_call.call, self._key(open_call)
        mode, name, last = conversation.view["mode"], history.tool_name(call), conversation.entries[-1]
        if mode == "chat":
            yield refused(Refusal(wording.NO_TOOLS))
        elif mode == "coder" and name in FILE_TOOLS:
            files = FileCall(conversation.client, key, lambda writing: conversation.write([writing]))
            yield await files.make(name, call.args, last if isinstance(last, Writing) else None)
        else:
            async with conversation.client.send_tool(tool_ops.call(name=call.name, args=call.args), key) as result:
                yield result

    async def _get_answer(self, approval: ApprovalView) -> None:
        """Ask here, but give way if it is answered elsewhere, or the conversation moves on or is stopped."""
        client = self.conversation.client
        here = asyncio.ensure_future(self._display.ask(approval))
        elsewhere = asyncio.ensure_future(client.send(policy_ops.wait_for_answer(id=approval["id"])))
        waits: list[asyncio.Future[Any]] = [here, elsewhere]
        # After a repeating park it is still running, and so would seem to have moved on at once.
        if self.conversation.state != "running":
            waits.append(asyncio.ensure_future(client.send(conversation_ops.wait(id=self.conversation.id, block=True))))
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            answer = here.result() if here.done() else None
            if here.done() and not answer:
                await client.send(conversation_ops.ask_elsewhere(id=self.conversation.id))
        finally:
            for waiting in waits:
                waiting.cancel()
            await asyncio.gather(*waits, return_exceptions=True)
        try:
            if answer:
                scope = {name: answer == name for name in ("always", "task", "rule")}
                await client.send(policy_ops.answer(id=approval["id"], approve=answer != "no", **scope))
        except Refusal as refusal:
            self._display.notice(str(refusal))

    async def _resume(self, call: OpenCall, parked: Parked, wakes: list[DueWake]) -> None:
        """The park's answer is its wake. The calls that followed it are answered too, and are not run."""
        held_back: list[Entry] = [Answered(wording.HELD_BACK)] * call.later
        if own := next((wake for wake in wakes if wake.get("token") == parked.token), None):
            if await self.conversation.write([Answered(event(own["text"])), *held_back], taken=[own]):
                crash_point("resume")
                self._display.woke(own)
        elif parked.token in self.conversation.view["parks"]:
            await self._hear([Answered(wording.still_parked(parked.token)), *held_back], wakes)
        else:
            await self._hear(self._abandon_calls(), wakes)

    async def _hear(self, first: list[Entry], wakes: list[DueWake]) -> None:
        """Events go before the user's words, so that those are the last thing that the model reads."""
        conversation, queued = self.conversation, self.conversation.queued
        last = conversation.entries[-1] if conversation.entries else None
        events = [Woke(event(wake["text"])) for wake in wakes]
        words = [Said(message["text"]) for message in queued]
        if await conversation.write([*first, *events, *words], taken=wakes, heard=queued):
            for wake in wakes:
                self._display.woke(wake)
            for said in words:
                self._progress(Heard(said.text))
            if words and isinstance(last, Parked) and not first and last.token in conversation.view["parks"]:
                await conversation.client.send(job_ops.cancel_park(token=last.token))  # bide's own, for a usage limit

    def _abandon_calls(self) -> list[Entry]:
        """Every call must have an answer before anything else is said."""
        if not (call := history.open_call(self.conversation.entries)):
            return []
        begun = call.started and self.conversation.state != "approval"
        first = wording.CANCELLED if call.parked else wording.INTERRUPTED if begun else wording.NOT_RUN
        return [Answered(first), *[Answered(wording.NOT_RUN)] * call.later]

    def _key(self, call: OpenCall) -> str:
        return f"{self.conversation.id}:{call.place}"


def _status(details: Details) -> str:
    return "refused" if details.keys() == {"status", "error"} else details["status"]
