"""What a conversation is waiting for: its parks, and the wakes that are due to it."""

import hashlib
from collections.abc import Mapping

from bide.core import wake_ids
from bide.core.conversations import Conversation
from bide.core.jobs import Job
from bide.core.wakes import Wake
from bide.store.store import Store
from bide.wakes.inbox import Inbox


def digest(wake: Wake) -> str:
    return hashlib.sha256(wake.text.encode(errors="replace")).hexdigest()[:16]


def _is_pressing(wake: Wake) -> bool:
    if wake.kind == "park":  # one that follows a command takes the place of that command's own wake
        return wake.outcome in ("failed", "error")
    failed = wake.kind == "exec" and (wake.outcome != "completed" or bool(wake.exit_code))
    return failed or wake.outcome == "input"


class Agenda:
    def __init__(self, store: Store, inbox: Inbox) -> None:
        self._store = store
        self._inbox = inbox

    def changed(self, taken: Mapping[str, str]) -> bool:
        """Whether any of these wakes has gained a note since a runner was given it, with its `digest`."""
        wakes = (self._store.wakes.get(wake_id) for wake_id in taken)
        return any(wake and digest(wake) != taken[wake.id] for wake in wakes)

    def park(self, token: str | None) -> Job | None:
        return next(iter(self._store.jobs.by_token(token, None)), None) if token else None

    def awaits(self, token: str) -> bool:
        """Whether a park's wake is still to come, or to be read."""
        if not (job := self.park(token)):
            return False
        wake = self._store.wakes.get(wake_ids.park(job.id))
        return job.pending or bool(wake and wake.state != "delivered")

    def wakes(self, conversation: Conversation) -> list[Wake]:
        """Those that should reach it now. In a park, other news waits, unless it is a question or a failure."""
        ready = self._inbox.ready(conversation.owner)
        if conversation.state != "parked":
            return ready
        own = [wake for wake in ready if wake.token == conversation.awaiting]
        job = None if own else self.park(conversation.awaiting)
        if job and (wake := self._store.wakes.get(wake_ids.park(job.id))):
            own.append(wake)  # somebody emptied its inbox by hand
        return own or [wake for wake in ready if _is_pressing(wake)]

    def has_work(self, conversation: Conversation) -> bool:
        """Whether it was waiting, and now has a wake or a message that no runner has taken up yet."""
        return conversation.state in ("idle", "parked") and bool(conversation.queued or self.wakes(conversation))
