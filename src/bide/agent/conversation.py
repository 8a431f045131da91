"""A conversation that this process holds: its lock, and its journal in the daemon's store."""

import asyncio
import os
from collections.abc import Sequence
from typing import Self

import msgspec

from bide.client.aio import AsyncClient
from bide.core.caller import AGENT_PREFIX
from bide.core.errors import Refusal
from bide.core.journal import Entry
from bide.core.states import ConversationState, Mode, StopCause
from bide.protocol import conversation_ops
from bide.protocol.conversation_ops import ConversationView, DueWake, MessageView
from bide.system.locks import try_lock


class HeldElsewhere(Refusal):
    pass


async def find(client: AsyncClient, prefix: str) -> ConversationView:
    return (await client.send(conversation_ops.read(id=prefix, start=1 << 40)))["conversation"]  # with no entries


async def read(client: AsyncClient, prefix: str, *, masked: bool = False) -> tuple[ConversationView, list[Entry]]:
    """Masked entries are for showing. A runner needs them as they are."""
    entries: list[Entry] = []
    while True:
        page = await client.send(conversation_ops.read(id=prefix, start=len(entries), masked=masked))
        entries += msgspec.convert(page["entries"], list[Entry])
        if len(entries) >= page["conversation"]["length"]:
            return page["conversation"], entries


class HeldConversation:
    def __init__(self, view: ConversationView, entries: list[Entry], lock: int, *, unattended: bool) -> None:
        self.view = view
        self.entries = entries
        self.id = view["id"]
        self.client = AsyncClient(view["owner"], cwd=view["cwd"], actor="agent", yes=view["yes"])
        self._lock = lock
        self.unattended = unattended
        self.queued: list[MessageView] = []  # the user's messages that were waiting at the last look
        self._writing: asyncio.Future[bool] | None = None

    @classmethod
    async def begin(
        cls, title: str, model: str, *, yes: bool, max_turns: int, mode: Mode | None = None, starter: str | None = None
    ) -> Self:
        conversation_id = os.urandom(4).hex()
        async with AsyncClient(AGENT_PREFIX + conversation_id) as client:
            view = await client.send(
                conversation_ops.create(
                    id=conversation_id,
                    title=title[:1000],
                    model=model,
                    yes=yes,
                    max_turns=max_turns,
                    mode=mode,
                    starter=starter,
                )
            )
            return cls(view, [], await _lock(client, conversation_id), unattended=False)

    @classmethod
    async def open(cls, prefix: str, *, unattended: bool = False, model: str | None = None, yes: bool = False) -> Self:
        async with AsyncClient() as client:
            conversation_id = (await find(client, prefix))["id"]
            lock = await _lock(client, conversation_id)
            try:
                if not unattended:
                    await client.send(conversation_ops.adopt(id=conversation_id, model=model, yes=yes))
                return cls(*await read(client, conversation_id), lock, unattended=unattended)
            except BaseException:
                os.close(lock)
                raise

    @property
    def state(self) -> ConversationState:
        return self.view["state"]

    async def write(
        self,
        entries: Sequence[Entry],
        state: ConversationState = "running",
        *,
        awaiting: str | None = None,
        reason: str = "",
        cause: StopCause = "user",
        taken: Sequence[DueWake] = (),
        heard: Sequence[MessageView] = (),
        unless_queued: bool = False,
        answers: str | None = None,
    ) -> bool:
        """One durable step. An interrupt does not cut it short, so `entries` always matches the store.

        `taken` are the wakes that the entries hold, `heard` the messages, and `answers` the key of the call whose
        result they hold. Returns False, with nothing written, if a wake has changed since the last look, or if
        the user has spoken and the step is `unless_queued`.
        """

        async def write() -> bool:
            self.view = await self.client.send(
                conversation_ops.write(
                    id=self.id,
                    seq=len(self.entries),
                    entries=msgspec.to_builtins(entries),
                    state=state,
                    awaiting=awaiting,
                    reason=reason,
                    cause=cause,
                    taken={wake["id"]: wake["digest"] for wake in taken},
                    heard=[message["id"] for message in heard],
                    unless_told=unless_queued,
                    answers=answers,
                    unattended=self.unattended,
                )
            )
            if self.view["length"] == len(self.entries):
                return not entries and not (unless_queued and self.view["queued"])
            self.entries += entries
            return True

        await self.settled()
        self._writing = asyncio.ensure_future(write())
        return await asyncio.shield(self._writing)

    async def tell(self, text: str) -> None:
        """Safe to call at any moment, also while a runner is advancing."""
        await self.client.send(conversation_ops.tell(id=self.id, text=text))

    async def configure(
        self,
        *,
        mode: Mode | None = None,
        model: str | None = None,
        max_turns: int | None = None,
        max_tokens: int | None = None,
    ) -> None:
        self.view = await self.client.send(
            conversation_ops.configure(id=self.id, mode=mode, model=model, max_turns=max_turns, max_tokens=max_tokens)
        )

    async def settled(self) -> None:
        if self._writing:
            await asyncio.wait([self._writing])

    async def set_back(self, reason: str, tries: int, wait: float | None = None) -> None:
        self.view = await self.client.send(
            conversation_ops.set_back(id=self.id, reason=reason, tries=tries, wait=wait, unattended=self.unattended)
        )

    async def look(self, *, block: bool = False) -> tuple[bool, list[DueWake]]:
        """Whether it has something to do, and the wakes that are due to it."""
        found = await self.client.send(conversation_ops.wait(id=self.id, block=block))
        self.view, self.queued = found["conversation"], found["told"]
        return found["ready"], found["wakes"]

    def close(self) -> None:
        """From now on the daemon looks after it."""
        self.client.close()
        os.close(self._lock)


async def _lock(client: AsyncClient, conversation_id: str) -> int:
    for _ in range(20):
        if (lock := try_lock(client.paths.conversation_lock(conversation_id))) is not None:
            return lock
        await asyncio.sleep(0.01)
    raise HeldElsewhere(
        f"conversation {conversation_id} is open in another terminal, or running by itself. "
        f"`bide agent --show {conversation_id}` prints it."
    )
