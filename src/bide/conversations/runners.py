"""Starts a headless runner for any conversation that has something to do and nobody to do it."""

import asyncio
import os
import sys
from contextlib import suppress

from bide.conversations.announcer import Announcer
from bide.conversations.manager import Conversations
from bide.core.caller import Place
from bide.core.conversations import Conversation
from bide.core.errors import BideError
from bide.core.tasks import Tasks
from bide.policy.approvals import Approvals
from bide.schedule.jobs import Jobs
from bide.store.database import StoreError, TransientError
from bide.system import contexts
from bide.system.locks import is_locked
from bide.system.paths import Paths

_LOOK_AGAIN = 0.5  # nothing announces that a lock has been freed
_CRASHES = 10


class Runners:
    def __init__(self, paths: Paths, conversations: Conversations, jobs: Jobs, approvals: Approvals) -> None:
        self._paths = paths
        self._conversations = conversations
        self._jobs = jobs
        self._tended: set[str] = set()
        self.tasks = Tasks()
        self.announcer = Announcer(paths, jobs, approvals, self.tasks)

    def recover(self) -> None:
        for conversation_id in self._jobs.store.conversations.unfinished():
            self.tend(conversation_id)
        for owner in self._jobs.store.wakes.waiting_counts():
            self._conversations.poke(owner)

    def tend(self, conversation_id: str) -> None:
        self.announcer.watch(conversation_id)
        if conversation_id not in self._tended:
            self._tended.add(conversation_id)
            self.tasks.spawn(self._tend(conversation_id))

    async def _tend(self, conversation_id: str) -> None:
        """This ends if a shared store is lost. When that is back, every conversation with work is poked."""
        clock, table, here = self._jobs.clock, self._jobs.store.conversations, self._jobs.store.peers.here
        try:
            with self._conversations.changes.listen(conversation_id) as changed, suppress(TransientError):
                while (conversation := table.get(conversation_id)) and here(conversation.machine):
                    try:
                        if (due := self._conversations.ready_at(conversation)) is None:
                            return
                        if due <= clock.now() and not is_locked(self._paths.conversation_lock(conversation_id)):
                            await self._run(conversation)
                    except StoreError:
                        due = clock.now() + 5
                    await clock.wait(changed, max(due or 0, clock.now() + _LOOK_AGAIN))
        finally:
            self._tended.discard(conversation_id)

    async def _run(self, conversation: Conversation) -> None:
        try:
            place = self._jobs.sealer.unseal(conversation.sealed, Place)
            # The caller's environment may point at other state: bide's own folders must be these.
            own = {k: v for k, v in os.environ.items() if k == "BIDE_HOME" or k.startswith("XDG_")}
            argv = [sys.executable, "-P", "-m", "bide", "agent", "--headless", conversation.id]
            placing = self._jobs.sessions.contexts.placing(place.context)
            runner = await asyncio.to_thread(contexts.start_program, argv, place.env | own, place.umask, placing)
        except (BideError, OSError, ValueError) as error:
            failure = f"its runner cannot start: {error}"
        else:
            while (status := runner.poll()) is None:  # asyncio's subprocess would kill it when the loop closes
                await asyncio.sleep(_LOOK_AGAIN)
            if not status:
                return
            failure = f"its runner died (status {status}); see {self._paths.log}"
        conversation = self._conversations.find(conversation.id)
        if not self._jobs.store.peers.here(conversation.machine):
            return
        with self._jobs.store.transaction():
            self._conversations.set_back(conversation, failure, _CRASHES, "crash")
            if conversation.state == "stopped":
                self.announcer.step(conversation)
