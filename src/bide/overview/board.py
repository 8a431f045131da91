"""Gathers the items. It reads a bounded amount, however many rows the store has."""

import asyncio
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from bide.conversations.manager import Conversations
from bide.core.caller import AGENT_PREFIX
from bide.core.conversations import Conversation
from bide.core.jobs import NEEDS_YOU
from bide.core.wakes import Wake
from bide.overview import items
from bide.protocol.status_ops import MOST_ITEMS, SECTIONS, Item, Overview, Section
from bide.sessions.session import Session
from bide.tools.call import Services

RECENT_CONVERSATIONS = 200
_WAITING_READ = 100  # of the newest and of the next due. Of these, those that end first are shown.
_THIS_DAEMON = os.urandom(4).hex()


class Board:
    def __init__(self, services: Services, conversations: Conversations) -> None:
        self._services = services
        self._store = services.store
        jobs = services.scheduler.jobs
        # In a cluster, the last four are where news of other machines arrives.
        self._topics = [*self._store.changes, jobs.changes, jobs.inbox.changes, services.approvals.answers]
        self._topics += [conversations.changes]

    async def changes(self, after: str, seconds: float | None) -> str:
        with ExitStack() as listening, suppress(TimeoutError):
            changed = asyncio.Event()
            for topics in self._topics:
                listening.enter_context(topics.listen(None, changed))
            if after == self._revision():
                await asyncio.wait_for(changed.wait(), seconds)
        return self._revision()

    def _revision(self) -> str:
        return f"{_THIS_DAEMON}-{sum(topics.count for topics in self._topics)}"

    def overview(self, owner: str | None, limit: int) -> Overview:
        counts: Counter[Section] = Counter()
        found: dict[Section, list[Item]] = {section: [] for section in SECTIONS}
        for gather in (self._approvals, self._sessions, self._jobs, self._conversations, self._wakes):
            for item in gather(owner, limit, counts):
                found[item["section"]].append(item)
        found["needsYou"].sort(key=_time)
        found["waiting"].sort(key=lambda item: (item["state"] != "failing", _time(item)))
        for section in ("running", "finished"):
            found[section].sort(key=_time, reverse=True)
        return Overview(
            needsYou=found["needsYou"][:limit],
            running=found["running"][:limit],
            waiting=found["waiting"][:limit],
            finished=found["finished"][:limit],
            counts={section: counts[section] for section in SECTIONS},
        )

    # Each of these yields enough items of its kind, and counts them all.

    def _approvals(self, owner: str | None, limit: int, counts: Counter[Section]) -> Iterator[Item]:
        approvals = self._services.approvals
        approvals.expire()
        pending = self._store.approvals.pending(owner)
        counts["needsYou"] += len(pending)
        return (items.of_approval(approvals.view(approval)) for approval in pending[:limit])

    def _sessions(self, owner: str | None, limit: int, counts: Counter[Section]) -> Iterator[Item]:
        sessions, store, now = self._services.sessions, self._store, self._services.clock.now()
        live = [s for s in sessions.active.values() if is_listed(s) and owner in (None, s.row.owner)]
        taken: Counter[Section] = Counter()
        for session in sorted(live, key=lambda session: session.row.started_at, reverse=True):
            taken[section := items.session_section(session, store)] += 1
            if taken[section] <= limit:
                yield items.of_session(session, store, now)
        counts.update(taken)
        counts["finished"] += store.sessions.finished_count(owner)
        for session_id in store.sessions.finished(owner, limit) - sessions.active.keys():
            if finished := sessions.get(session_id):
                yield items.of_session(finished, store, now)

    def _jobs(self, owner: str | None, limit: int, counts: Counter[Section]) -> Iterator[Item]:
        table = self._store.jobs
        pending, over = table.counts(owner)
        counts.update({"waiting": pending, "finished": over})
        wanted = min(max(limit, _WAITING_READ), pending) if limit else 0
        jobs = table.pending_of(owner, wanted) + (table.soonest(owner, wanted) if wanted < pending else [])
        jobs += table.running_schedules(owner, MOST_ITEMS) + table.last_ended(owner, limit)
        stuck = filter(None, map(table.get, table.waiting_for(NEEDS_YOU)[:MOST_ITEMS]))
        jobs += [job for job in stuck if owner in (None, job.owner)]
        for job in {job.id: job for job in jobs}.values():
            yield (item := items.of_job(job, self._store))
            if job.pending:
                counts["waiting"] -= 1
                counts[item["section"]] += 1

    def _conversations(self, owner: str | None, limit: int, counts: Counter[Section]) -> Iterator[Item]:
        found, now = self.recent_conversations(owner), self._services.clock.now()
        repeating = self._store.jobs.repeating_owners(AGENT_PREFIX)
        counts.update(items.conversation_section(conversation, now, repeating) for conversation in found)
        if owner is None:
            counts["finished"] += self._store.conversations.count() - len(found)
        return (items.of_conversation(conversation, now, repeating) for conversation in found)

    def recent_conversations(self, owner: str | None) -> list[Conversation]:
        """The latest, and older ones that are still under way."""
        table = self._store.conversations
        found = {conversation.id: conversation for conversation in table.recent(RECENT_CONVERSATIONS)}
        older = filter(None, map(table.get, sorted(set(table.unfinished()) - found.keys())[:MOST_ITEMS]))
        return [conversation for conversation in (*found.values(), *older) if owner in (None, conversation.owner)]

    def _wakes(self, owner: str | None, limit: int, counts: Counter[Section]) -> Iterator[Item]:
        by_owner: dict[str, list[Wake]] = {}
        for wake in self._store.wakes.failing(owner):
            by_owner.setdefault(wake.owner, []).append(wake)
        counts["needsYou"] += len(by_owner)
        return map(items.of_failing_wakes, by_owner.values())


def is_listed(session: Session) -> bool:
    """A foreground command's end is its caller's to report."""
    row = session.row
    return not row.removed and (row.role == "background" or (row.role == "foreground" and not row.ending))


def _time(item: Item) -> str:
    return item["at"] or "~"
