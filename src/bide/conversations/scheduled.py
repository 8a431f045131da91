"""The conversations that schedules start."""

import os

from bide.conversations import deleting
from bide.conversations.manager import Conversations
from bide.core.caller import Place
from bide.core.journal import Replied, Said
from bide.schedule.jobs import Jobs
from bide.schedule.schedules import RunResult
from bide.system.paths import Paths


class ScheduledTasks:
    def __init__(self, conversations: Conversations, jobs: Jobs, paths: Paths) -> None:
        self._conversations = conversations
        self._jobs = jobs
        self._store = jobs.store
        self._table = jobs.store.conversations
        self._paths = paths

    def start_task(self, text: str, place: Place, model: str, yes: bool, owner: str) -> str:
        max_turns = self._jobs.settings.last_good(place.env).agent.max_turns
        conversation = self._conversations.create(
            os.urandom(4).hex(), text, place, model, yes, max_turns, starter=owner, scheduled=True
        )
        self._conversations.write(conversation, [Said(text)], "running")
        return conversation.id

    def stop_task(self, conversation_id: str) -> None:
        if self._table.get(conversation_id):
            self._conversations.stop(conversation_id, "its job was cancelled")

    def forget_task(self, conversation_id: str) -> None:
        """Delete a conversation that is over, unless somebody has it open or its work goes on."""
        conversation = self._table.get(conversation_id)
        if conversation and not deleting.in_use(conversation, self._store, self._paths):
            deleting.delete(conversation, self._store, self._jobs.inbox, self._paths)

    def task_result(self, conversation_id: str) -> RunResult | None:
        conversation = self._conversations.find(conversation_id)
        if conversation.state == "stopped":
            return RunResult("failed", f"stopped in conversation {conversation.id}: {conversation.reason}")
        if conversation.state != "idle":
            return None
        last = self._jobs.sealer.unseal(self._table.entries(conversation.id, conversation.length - 1, 1)[0], Replied)
        return RunResult("completed", f"finished in conversation {conversation.id}", last.text[-2000:])
