"""Deletes conversations that are over."""

import os
from contextlib import suppress

from bide.core.conversations import Conversation
from bide.store.store import Store
from bide.system.locks import is_locked
from bide.system.paths import Paths
from bide.wakes.inbox import Inbox


def in_use(conversation: Conversation, store: Store, paths: Paths) -> str:
    """Why it cannot be deleted, if it cannot."""
    if conversation.state not in ("idle", "stopped"):
        return f"its task is not over. `bide agent --stop {conversation.id}` stops it"
    if is_locked(paths.conversation_lock(conversation.id)):
        return "it is open in a terminal. Leave it there first"
    for session in filter(None, map(store.sessions.get, store.sessions.visible(conversation.owner))):
        if session.state == "running":
            return f"a command of its own is still running. `bide kill {session.id}` ends that"
    if store.jobs.repeating(conversation.owner):
        return f"it has a repeating park. `bide agent --stop {conversation.id}` ends that"
    return ""


def delete(conversation: Conversation, store: Store, inbox: Inbox, paths: Paths) -> None:
    """With its journal, its approvals and the wakes that it has not read."""
    with store.transaction(durable=False):
        inbox.acknowledge([wake.id for wake in store.wakes.waiting(conversation.owner)], "to nobody")
        store.approvals.delete_for(conversation.owner)
        store.conversations.delete(conversation.id)
    with suppress(FileNotFoundError):
        os.unlink(paths.conversation_lock(conversation.id))
