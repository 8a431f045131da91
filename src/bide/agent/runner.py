"""The agent's loop. Every step is in the journal before the next begins, so any runner can take over."""

import asyncio
import importlib
from typing import TYPE_CHECKING

from bide.agent import history, wording
from bide.agent.conversation import Conversation, View
from bide.agent.display import Display, Heard, OnProgress, Retrying, Running, Spent, Thinking
from bide.agent.failures import ModelFailure
from bide.agent.history import OpenCall
from bide.core.crash import crash_point
from bide.core.errors import Refusal
from bide.core.journal import Answered, Entry, Parked, Said, Started, Woke
from bide.core.wakes import event

if TYPE_CHECKING:
    from bide.agent.model import Model

MOST_PARKS_IN_A_ROW = 25
# With nobody watching, a provider's outage is sat out for about a day, and a refusal gets a few more chances.
_TRIES_IF_PASSING, _TRIES_IF_REFUSED = 150, 3


async def load_model(name: str) -> "Model":
    def load() -> "Model":
        model: Model = importlib.import_module("bide.agent.model").Model(name)
        return model

    return await asyncio.to_thread(load)


class Runner:
    def __init__(
        self,
        conversation: Conversation,
        display: Display,
        model: "Model | None" = None,
        progress: OnProgress | None = None,
    ) -> None:
        self.conversation = conversation
        self._display = display
        self._model = model
        self._progress: OnProgress = progress or (lambda _: None)
        self._woken = True  # as opposed to having just been spoken to, by somebody who will see a failure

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
            elif call and conversation.told and not self._in_flight(call):
                await self._hear(self._abandon_calls(), wakes)
            elif call:
                await self._make(call)
            elif wakes or conversation.told:
                await self._hear([], wakes)
            elif history.awaits_reply(conversation.entries):
                await self._ask_model()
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
            await conversation.client.request("abort", key=self._key(call))
        entries = [*self._abandon_calls(), *(Said(message["text"]) for message in conversation.told)]
        await conversation.write(entries, "stopped", reason="it was interrupted", heard=conversation.told)

    async def ask_pending(self) -> None:
        """Put to the user whatever the conversation asked for while nobody was here."""
        for approval in await self.conversation.client.request("approval.list"):
            if approval["owner"] == self.conversation.view["owner"]:
                await self._get_answer(approval)

    def _in_flight(self, call: OpenCall) -> bool:
        """Whether a runner that died may have set it going, so that it must be picked up and not dropped."""
        conversation = self.conversation
        return call.started and conversation.state == "running" and not any(m["revives"] for m in conversation.told)

    async def _ask_model(self) -> None:
        conversation, entries = self.conversation, self.conversation.entries
        if history.turns_used(entries) >= conversation.view["maxTurns"]:
            return await self._stop(f"it used up its {conversation.view['maxTurns']} turns")
        if history.parks_in_a_row(entries) >= MOST_PARKS_IN_A_ROW:
            return await self._stop(f"it parked {MOST_PARKS_IN_A_ROW} times in a row and did nothing else")
        try:
            self._progress(Thinking())
            if not self._model or self._model.name != conversation.view["model"]:
                self._model = await load_model(conversation.view["model"])
            tools = [] if conversation.view["mode"] == "chat" else await conversation.client.request("tools")
            instructions = wording.instructions(conversation.view["cwd"])
            reply = await self._model.reply(instructions, entries, tools, self._display.text)
        except (ModelFailure, Refusal) as failure:
            passing = isinstance(failure, ModelFailure) and failure.passing
            tries = 1 if not self._woken else _TRIES_IF_PASSING if passing else _TRIES_IF_REFUSED
            await conversation.set_back(str(failure), tries)
            if conversation.state == "running":
                self._progress(Retrying(str(failure), conversation.view["attempts"], conversation.view["retryAt"]))
            self._display.notice(
                f"{failure} It will be tried again." if conversation.state == "running" else str(failure)
            )
            return None
        crash_point("reply")
        await conversation.write([reply], "running" if reply.calls else "idle")
        self._display.replied(reply.text)
        self._progress(Spent(reply.usage.input, reply.usage.output, reply.usage.cached))
        if conversation.state == "parked":
            token = conversation.view["awaiting"]
            self._display.parked(f"Back in park {token[:8]}, which is still waiting.", token)
        self._woken |= not reply.calls
        return None

    async def _make(self, open_call: OpenCall) -> None:
        conversation, call = self.conversation, open_call.call
        first = [] if open_call.started else [Started()]
        if not await conversation.write(first, unless_told=not self._in_flight(open_call)):
            return
        if conversation.state == "stopped":
            return
        if first:
            self._display.calling(call)
        self._progress(Running(call.name, self._key(open_call)))
        # The key makes a repeat of this call, after any crash, pick up the first one rather than run again.
        async with conversation.client.calling(call.name, call.args, key=self._key(open_call)) as result:
            text, details = result["content"][0]["text"], result["details"]
            crash_point("result")
            if details["status"] == "parked":
                await conversation.write([Parked(details["token"], text)], "parked", awaiting=details["token"])
                self._woken = True
            elif details["status"] != "approval-pending":
                await conversation.write([Answered(text, _status(details))], answers=self._key(open_call))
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
        """Ask here, but give way if it is answered elsewhere, or the conversation moves on or is stopped."""
        client = self.conversation.client
        here = asyncio.ensure_future(self._display.ask(approval))
        elsewhere = asyncio.ensure_future(client.request("approval.wait", id=approval["id"]))
        spoken = asyncio.ensure_future(client.request("conversation.wait", id=self.conversation.id, block=True))
        try:
            await asyncio.wait([here, elsewhere, spoken], return_when=asyncio.FIRST_COMPLETED)
            answer = here.result() if here.done() else None
        finally:
            for waiting in (here, elsewhere, spoken):
                waiting.cancel()
            await asyncio.gather(here, elsewhere, spoken, return_exceptions=True)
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
        if own := next((wake for wake in wakes if wake.get("token") == parked.token), None):
            if await self.conversation.write([Answered(event(own["text"])), *held_back], taken=[own]):
                crash_point("resume")
                self._display.woke(own)
        elif parked.token in self.conversation.view["parks"]:
            await self._hear([Answered(wording.still_parked(parked.token)), *held_back], wakes)
        else:
            await self._hear(self._abandon_calls(), wakes)

    async def _hear(self, first: list[Entry], wakes: list[View]) -> None:
        """Events go before the user's words, so that those are the last thing that the model reads."""
        conversation, told = self.conversation, self.conversation.told
        events = [Woke(event(wake["text"])) for wake in wakes]
        words = [Said(message["text"]) for message in told]
        if await conversation.write([*first, *events, *words], taken=wakes, heard=told):
            for wake in wakes:
                self._display.woke(wake)
            for said in words:
                self._progress(Heard(said.text))
                self._woken = conversation.unattended

    async def _stop(self, reason: str) -> None:
        if await self.conversation.write([], "stopped", reason=reason, unless_told=True):
            self._display.notice(f"The agent stopped: {reason}.")

    def _abandon_calls(self) -> list[Entry]:
        """Every call must have an answer before anything else is said."""
        if not (call := history.open_call(self.conversation.entries)):
            return []
        begun = call.started and self.conversation.state != "approval"
        first = wording.CANCELLED if call.parked else wording.INTERRUPTED if begun else wording.NOT_RUN
        return [Answered(first), *[Answered(wording.NOT_RUN)] * call.later]

    def _key(self, call: OpenCall) -> str:
        return f"{self.conversation.id}:{call.place}"


def _status(details: View) -> str:
    return "refused" if details.keys() == {"status", "error"} else str(details["status"])
