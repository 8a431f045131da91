"""Finds what a person means by an id, the start of one, or a title."""

import re
from collections.abc import Collection

from bide.core.caller import AGENT_PREFIX
from bide.core.conversations import Conversation
from bide.core.jobs import Job
from bide.overview import items
from bide.overview.board import RECENT_CONVERSATIONS
from bide.protocol.status_ops import Item, ItemKind
from bide.tools.call import Services

_CANDIDATES = 10


class Finder:
    def __init__(self, services: Services, owner: str | None) -> None:
        self._services = services
        self._store = services.store
        self._owner = owner
        self._now = services.clock.now()

    def find(self, name: str, kinds: Collection[ItemKind] | None) -> list[Item]:
        """A whole id comes first, then a title, then the start of an id. Of a title, only those under way count."""
        prefix = _without_wrapping(name.strip().lower())
        if not prefix:
            return []

        def wanted(found: list[Item]) -> list[Item]:
            return list({item["id"]: item for item in found if not kinds or item["kind"] in kinds}.values())

        by_id = wanted(self._by_id(prefix))
        if whole := [item for item in by_id if prefix in (item["id"], item.get("job"))]:
            return whole
        titled = wanted(self._by_title(name))
        return ([item for item in titled if item["section"] != "finished"] or titled or by_id)[:_CANDIDATES]

    def _by_id(self, prefix: str) -> list[Item]:
        store, owner = self._store, self._owner
        approvals = [one for one in store.approvals.matching(prefix) if owner in (None, one.owner)]
        return [
            *self._sessions(store.sessions.matching(prefix, owner)),
            *self._jobs([*store.jobs.by_token(prefix, owner), *store.jobs.by_id(prefix, owner)]),
            *self._conversations(store.conversations.matching(prefix)),
            *(items.of_approval(self._services.approvals.view(approval)) for approval in approvals),
        ]

    def _by_title(self, title: str) -> list[Item]:
        store, owner = self._store, self._owner
        schedules = sorted(store.jobs.by_name(title, owner), key=lambda job: not job.pending)[:_CANDIDATES]
        sessions = self._sessions(store.sessions.titled(title, owner, _CANDIDATES))
        return [
            *([item for item in sessions if item["title"] == title] or sessions),
            *self._jobs([*schedules, *store.jobs.by_note(title, owner, _CANDIDATES)]),
            *self._conversations([c for c in store.conversations.recent(RECENT_CONVERSATIONS) if c.title == title]),
        ]

    def _sessions(self, ids: list[str]) -> list[Item]:
        found = filter(None, map(self._services.sessions.get, ids))
        return [items.of_session(session, self._store, self._now) for session in found]

    def _jobs(self, jobs: list[Job]) -> list[Item]:
        return [items.of_job(job, self._store) for job in jobs]

    def _conversations(self, conversations: list[Conversation]) -> list[Item]:
        own = [one for one in conversations if self._owner in (None, one.owner)]
        repeating = self._store.jobs.repeating_owners(AGENT_PREFIX) if own else set()
        return [items.of_conversation(one, self._now, repeating) for one in own]


def _without_wrapping(name: str) -> str:
    """A wake's id and an agent's name as an owner each hold the id of what they are about."""
    wake = re.fullmatch(r"(?:park|notes|exec|job|agent)-([0-9a-f]{8,})(?:-.*)?", name)
    return wake[1] if wake else name.removeprefix(AGENT_PREFIX)
