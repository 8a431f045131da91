"""Looks after sessions that nobody is asking about: abandoned ones, expired ones and large logs."""

import asyncio
import os
from contextlib import suppress

from bide.sessions import labels
from bide.sessions.manager import Sessions
from bide.sessions.rawlog import trim
from bide.store.store import Store
from bide.system.paths import Paths

ABANDONED_AFTER = 4.0  # long enough for a caller whose connection broke to come back


def adopt_abandoned(sessions: Sessions, now: float) -> None:
    """A foreground command whose caller died goes to the background, so that its owner still hears of it."""
    for session in list(sessions.unsaved):
        sessions.save(session)
    for session in list(sessions.active.values()):
        if not session.labelled and session.record["pid"]:
            session.labelled = True
            labels.ensure(session.folder, session.row)
            sessions.save(session)  # that it has started, in case its folder is deleted
        if session.row.role != "foreground" or session.row.removed:
            continue
        if (session.attendant and session.attendant.open) or not session.attended_at:
            session.attended_at = now
        elif abs(now - session.attended_at) >= ABANDONED_AFTER:
            sessions.promote(session, told=False)


def mend_folders(sessions: Sessions) -> None:
    """A holder that is asked for its status makes its folder again, if somebody has deleted that."""
    for session in sessions.active.values():
        if session.link and session.record["pid"] and not session.remote and not os.path.isdir(session.folder):
            session.link.tell("status", id=0)
            session.labelled = False


def expire(sessions: Sessions, store: Store, now: float) -> None:
    for session_id in store.sessions.expired(now):
        if session := sessions.get(session_id):
            sessions.discard(session, keep_wake=True)


async def trim_logs(sessions: Sessions, store: Store, most_bytes: int) -> None:
    finished = store.sessions.log_sizes()
    live = (min(_disk_use(s.folder), s.row.cap) for s in sessions.active.values() if s.row.held)
    total = sum(size for _, size in finished) + (sum(live) if finished else 0)
    for session_id, size in finished:
        if total <= most_bytes:
            return
        if session := sessions.get(session_id):
            with suppress(OSError):
                await asyncio.to_thread(trim, session.folder)
                session.row.log_bytes = 0
                sessions.save(session)
                total -= size


def sweep_folders(paths: Paths, store: Store) -> None:
    labels.reconcile(paths, store)


def _disk_use(folder: str) -> int:
    try:
        with os.scandir(folder) as entries:
            return sum(entry.stat().st_size for entry in entries)
    except OSError:
        return 0
