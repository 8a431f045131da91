"""The agent's loop. Every step is in the journal before the next begins, so any runner can take over."""

import asyncio
import importlib
from typing import TYPE_CHECKING, Literal, Protocol

from bide.agent import history, wording
from bide.agent.conversation import Conversation, View
from bide.agent.failures import ModelFailure
from bide.agent.history import OpenCall
from bide.core.crash import crash_point
from bide.core.errors import Refusal
from bide.core.journal import Answered, Call, Entry, Parked, Said, Started, Woke
from bide.core.wakes import event

if TYPE_CHECKING:
    from bide.agent.model import Model

MOST_PARKS_IN_A_ROW = 25
# With nobody watching, a provider's outage is sat out for about a day, and a refusal gets a few more chances.
_TRIES_IF_PASSING, _TRIES_IF_REFUSED = 150, 3

Answer = Literal["yes", "always", "no"]


class Display(Protocol):
    def text(self, piece: str) -> None: ...
    def replied(self, text: str) -> None: ...
    def calling(self, call: Call) -> None: ...
    def answered(self, text: str, details: View) -> None: ...
    def parked(self, text: str, token: str) -> None: ...
    def woke(self, wake: View) -> None: ...
    def notice(self, text: str) -> None: ...

    async def ask(self, approval: View) -> Answer | None:
        """None if there is nobody here to ask."""


async def load_model(name: str) -> "Model":
    def load() -> "Model":
        model: Model = importlib.import_module("bide.agent.model").Model(name)
        return model

    return await asyncio.to_thread(load)


class Runner:
    def __init__(self, conversation: Conversation, display: Display, model: "Model | None" = None) -> None:
        self.conversation = conversation
        self._display = display
        self._model = model
        self._woken = True  # as opposed to having just been spoken to, by somebody who will see a failure

    async def say(self, text: str) -> None:
        await self.conversation.write([*self._abandon_calls(wording.CANCELLED), Said(text)])
        self._woken = False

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
            elif call:
                await self._make(call)
            elif wakes:
                await self._hear([], wakes)
            elif history.awaits_reply(conversation.entries):
                await self._ask_model()
            else:
                await conversation.write([], "idle")

    async def interrupt(self) -> None:
        """Call this after cancelling `advance`. It ends what was in flight, and leaves the conversation whole."""
        conversation = self.conversation
        await conversation.settled()
        if conversation.state not in ("running", "approval"):
            return
        if call := history.open_call(conversation.entries):
            await conversation.client.request("abort", key=self._key(call))
        await conversation.write(self._abandon_calls(wording.INTERRUPTED), "stopped", reason="it was interrupted")

    async def _ask_model(self) -> None:
        conversation, entries = self.conversation, self.conversation.entries
        if history.turns_used(entries) >= conversation.view["maxTurns"]:
            return await self._stop(f"it used up its {conversation.view['maxTurns']} turns")
        if history.parks_in_a_row(entries) >= MOST_PARKS_IN_A_ROW:
            return await self._stop(f"it parked {MOST_PARKS_IN_A_ROW} times in a row and did nothing else")
        try:
            self._model = self._model or await load_model(conversation.view["model"])
            tools = await conversation.client.request("tools")
            instructions = wording.instructions(conversation.view["cwd"])
            reply = await self._model.reply(instructions, entries, tools, self._display.text)
        except (ModelFailure, Refusal) as failure:
            passing = isinstance(failure, ModelFailure) and failure.passing
            tries = 1 if not self._woken else _TRIES_IF_PASSING if passing else _TRIES_IF_REFUSED
            await conversation.set_back(str(failure), tries)
            self._display.notice(
                f"{failure} It will be tried again." if conversation.state == "running" else str(failure)
            )
            return None
        crash_point("reply")
        await conversation.write([reply], "running" if reply.calls else "idle")
        self._display.replied(reply.text)
        self._woken |= not reply.calls
        return None

    async def _make(self, open_call: OpenCall) -> None:
        conversation, call = self.conversation, open_call.call
        if not open_call.started:
            self._display.calling(call)
        await conversation.write([] if open_call.started else [Started()])
        if conversation.state == "stopped":
            return
        # The key makes a repeat of this call, after any crash, pick up the first one rather than run again.
        async with conversation.client.calling(call.name, call.args, key=self._key(open_call)) as result:
            text, details = result["content"][0]["text"], result["details"]
            crash_point("result")
            if details["status"] == "parked":
                await conversation.write([Parked(details["token"], text)], "parked", awaiting=details["token"])
                self._woken = True
            elif details["status"] != "approval-pending":
                await conversation.write([Answered(text)], answers=self._key(open_call))
                self._display.answered(text, details)
            crash_point("journal")
        if details["status"] == "approval-pending":
            await conversation.write([], "approval", awaiting=details["approvals"][0]["id"])
            await self._get_answer(details["approvals"][0])
        elif details["status"] == "parked":
            for approval in details.get("approvals", ()):
                await self._get_answer(approval)
            self._display.parked(text, details["token"])

    async def _get_answer(self, approval: View) -> None:
        """Ask here, but give way if it is answered from another terminal."""
        client = self.conversation.client
        here = asyncio.ensure_future(self._display.ask(approval))
        elsewhere = asyncio.ensure_future(client.request("approval.wait", id=approval["id"]))
        try:
            await asyncio.wait([here, elsewhere], return_when=asyncio.FIRST_COMPLETED)
            answer = here.result() if here.done() else None
        finally:
            here.cancel()
            elsewhere.cancel()
            await asyncio.gather(here, elsewhere, return_exceptions=True)
        try:
            if answer:
                await client.request(
                    "approval.answer", id=approval["id"], approve=answer != "no", always=answer == "always"
                )
        except Refusal as refusal:
            self._display.notice(str(refusal))

    async def _resume(self, call: OpenCall, parked: Parked, wakes: list[View]) -> None:
        """The park's answer is its wake. The calls that followed it are answered too, and are not run."""
        held_back: list[Entry] = [Answered(wording.HELD_BACK)] * call.later
        own = next((wake for wake in wakes if wake.get("token") == parked.token), None)
        if not own:
            await self._hear([Answered(wording.still_parked(parked.token)), *held_back], wakes)
            return
        await self.conversation.write([Answered(event(own["text"])), *held_back], taken=[own["id"]])
        crash_point("resume")
        self._display.woke(own)

    async def _hear(self, first: list[Entry], wakes: list[View]) -> None:
        events = [Woke(event(wake["text"])) for wake in wakes]
        await self.conversation.write([*first, *events], taken=[wake["id"] for wake in wakes])
        for wake in wakes:
            self._display.woke(wake)

    async def _stop(self, reason: str) -> None:
        await self.conversation.write([], "stopped", reason=reason)
        self._display.notice(f"The agent stopped: {reason}.")

    def _abandon_calls(self, why: str) -> list[Entry]:
        """Every call must have an answer before anything else is said."""
        if not (call := history.open_call(self.conversation.entries)):
            return []
        first = why if call.parked else wording.INTERRUPTED if call.started else wording.NOT_RUN
        return [Answered(first), *[Answered(wording.NOT_RUN)] * call.later]

    def _key(self, call: OpenCall) -> str:
        return f"{self.conversation.id}:{call.place}"
