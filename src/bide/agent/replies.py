"""Gets the model's next reply into the journal: within the caps, within its window, and through its failures."""

import asyncio
import importlib
import math
from typing import TYPE_CHECKING

from bide.agent import compaction, history, text_calls, wording
from bide.agent.conversation import HeldConversation
from bide.agent.display import Compacting, Display, OnProgress, Retrying, Spent, Thinking
from bide.agent.failures import ModelFailure, ModelUnreachable, Overflow, UsageLimit
from bide.agent.files.tools import project_guide
from bide.core.crash import crash_point
from bide.core.errors import Refusal
from bide.core.journal import Answered, Compacted, Parked, Replied, Said, Usage
from bide.core.times import span
from bide.protocol import conversation_ops
from bide.protocol.conversation_ops import ModelSetup

if TYPE_CHECKING:
    from bide.agent.model import Model

# In the middle of a task, a provider's outage is sat out for about a day, and a refusal gets a few more chances.
_TRIES_IF_TRANSIENT, _TRIES_IF_REFUSED = 150, 3
_TRIES_IF_WATCHED = 4  # somebody has just spoken, and would sooner be told
_PARK_FROM, _LONGEST_PARK = 10, 13 * 86400  # seconds
USAGE_LIMIT = "a usage limit"  # the reason of a conversation that bide has parked by itself


async def load_model(name: str) -> "Model":
    def load() -> "Model":
        model: Model = importlib.import_module("bide.agent.model").Model(name)
        return model

    return await asyncio.to_thread(load)


class Replies:
    def __init__(self, conversation: HeldConversation, display: Display, progress: OnProgress, model: "Model | None"):
        self._conversation = conversation
        self._display = display
        self._progress = progress
        self._model = model

    async def step(self) -> None:
        """Write a reply, or whatever must come first: a summary, a park, a later try or a stop."""
        conversation = self._conversation
        try:
            setup = await conversation.client.send(conversation_ops.setup(id=conversation.id))
            if reason := self._cap_reached(setup):
                if await conversation.write([], "stopped", reason=reason, cause="limit", unless_queued=True):
                    self._display.notice(f"The agent stopped: {reason}.")
                return
            self._progress(Thinking())
            if not self._model or self._model.name != conversation.view["model"]:
                self._model = await load_model(conversation.view["model"])
            await self._ask(self._model, setup)
        except (ModelFailure, Refusal) as error:
            failure = error if isinstance(error, ModelFailure) else ModelFailure(str(error), transient=False)
            if not (isinstance(failure, UsageLimit) and await self._park(failure)):
                await self._set_back(failure)

    async def compact_all(self, focus: str) -> None:
        conversation, entries = self._conversation, self._conversation.entries
        if not entries or isinstance(entries[-1], Compacted):
            raise Refusal("there is nothing to summarise: nothing has been said since the last summary.")
        if history.open_call(entries):
            raise Refusal("it was stopped in the middle of a call. Send it a message first.")
        setup = await conversation.client.send(conversation_ops.setup(id=conversation.id))
        model = await load_model(conversation.view["model"])
        window = await self._window(model, setup)
        entry = await compaction.compact(entries, len(entries), window, model, conversation.client, focus)
        await conversation.write([entry], conversation.state)

    def _cap_reached(self, setup: ModelSetup) -> str | None:
        entries, turns = self._conversation.entries, self._conversation.view["maxTurns"]
        if history.turns_used(entries) >= turns:
            return f"it used up its {turns} turns"
        if history.parks_in_a_row(entries) >= setup["maxParks"]:
            return f"it parked {setup['maxParks']} times in a row and did nothing else"
        if setup["maxTokens"] and history.tokens_used(entries) >= setup["maxTokens"]:
            return f"it used up its {setup['maxTokens']:,} tokens"
        return None

    async def _ask(self, model: "Model", setup: ModelSetup) -> None:
        conversation, entries, view = self._conversation, self._conversation.entries, self._conversation.view
        window = await self._window(model, setup)
        if upto := compaction.cut_if_full(entries, window):
            return await self._compact(upto, window, model)
        instructions = wording.instructions(view["cwd"], view["mode"], await project_guide(conversation.client))
        try:
            reply = await model.reply(
                instructions,
                compaction.sent(entries),
                setup["tools"],
                self._display.text,
                as_text=setup["textCalls"] or not setup["tools"],  # providers want tools wherever there are calls
                cache_key=f"bide-{conversation.id}" if setup["promptCache"] else None,
                effort=setup.get("reasoningEffort"),
            )
        except Overflow as overflow:
            if upto := compaction.cut_after_overflow(entries):
                return await self._compact(upto, window, model)
            raise Overflow(f"{overflow} There is nothing left to summarise.", transient=False) from None
        crash_point("reply")
        not_run = [Answered(wording.CUT_SHORT) for _ in reply.calls if reply.cut_short]
        await conversation.write([reply, *not_run], "running" if reply.calls else "idle")
        self._display.replied(reply.text)
        self._spent(reply.usage)
        if reply.cut_short:
            self._display.notice("The reply was cut short by the model's limit on output, or by a content filter.")
        elif not reply.text and not reply.calls:
            self._display.notice("The model ended its turn with an empty reply.")
        if setup["tools"] and not reply.calls and text_calls.looks_like_call(reply.text):
            self._display.notice(
                f'That call was written as text, and was not run. To run such calls, add "{model.name}" '
                "to agent.textCalls in config.toml."
            )
        if conversation.state == "parked" and (token := conversation.view["awaiting"]):
            self._display.parked(f"Back in park {token[:8]}, which is still waiting.", token)
        return None

    async def _window(self, model: "Model", setup: ModelSetup) -> int:
        return setup["contextTokens"] or await model.context_window(self._display.notice) or compaction.USUAL_WINDOW

    async def _compact(self, upto: int, window: int, model: "Model") -> None:
        conversation = self._conversation
        self._progress(Compacting())
        entry = await compaction.compact(conversation.entries, upto, window, model, conversation.client)
        await conversation.write([entry])
        self._spent(entry.usage)
        self._display.notice("The conversation was getting too long for the model, so its older part is now a summary.")

    async def _park(self, limit: UsageLimit) -> bool:
        """It is a park like any other: it is listed, takes notes, and can be resumed early or cancelled."""
        conversation = self._conversation
        if limit.wait is None or limit.wait < _PARK_FROM:
            return False
        seconds = min(math.ceil(limit.wait), _LONGEST_PARK)
        args = {"mode": "delay", "duration": seconds, "note": wording.LIMIT_NOTE}
        key = f"{conversation.id}:limit.{len(conversation.entries)}"
        async with conversation.client.calling("park", args, key=key) as result:
            if not (token := result["details"].get("token")):
                return False
            text = f"{limit} Parked for {span(seconds)}, until the limit resets. `bide resume {token[:8]}` tries now."
            await conversation.write([Parked(token, text)], "parked", awaiting=token, reason=USAGE_LIMIT)
        self._display.parked(text, token)
        return True

    async def _set_back(self, failure: ModelFailure) -> None:
        conversation, entries = self._conversation, self._conversation.entries
        if conversation.unattended or not isinstance(entries[-1], Said):
            tries = _TRIES_IF_TRANSIENT if failure.transient else _TRIES_IF_REFUSED
        elif isinstance(failure, ModelUnreachable) and not any(isinstance(entry, Replied) for entry in entries):
            tries = 1  # more likely a wrong address than an outage
        else:
            tries = _TRIES_IF_WATCHED if failure.transient else 1
        await conversation.set_back(str(failure), 1 if isinstance(failure, Overflow) else tries, failure.wait)
        if conversation.state == "running":
            self._progress(Retrying(str(failure), conversation.view["attempts"], conversation.view["retryAt"]))
        self._display.notice(f"{failure}{' It will be tried again.' * (conversation.state == 'running')}")

    def _spent(self, usage: Usage) -> None:
        self._progress(Spent(usage.input, usage.output, usage.cached))
