"""Operations that feed the prompt's display. None of them changes anything."""

from typing import Any

from bide.daemon.operations import Request, operation
from bide.sessions import report
from bide.system.locks import is_locked

View = dict[str, Any]

_MOST_JOBS = 200
_MOST_CONVERSATIONS = 30


@operation("prompt.overview")
async def overview(request: Request) -> View:
    """What the status line counts, and the latest conversations. It is asked often, so it reads a bounded amount."""
    app, scope = request.app, request.caller.scope
    pending = app.store.jobs.pending_count()
    newest = app.store.jobs.newest_pending(min(pending, _MOST_JOBS))
    parks = [job for job in newest if job.is_park and scope in (None, job.owner)]
    first = min((job.park for job in parks), key=lambda park: park.resume_at, default=None)
    rows = [session.row for session in app.sessions.active.values() if not session.row.ending]
    running = [row for row in rows if row.role in ("foreground", "background") and scope in (None, row.owner)]
    conversations = [
        app.conversations.view(found) | {"held": is_locked(app.paths.conversation_lock(found.id))}
        for found in app.store.conversations.recent(_MOST_CONVERSATIONS)
    ]
    return {
        "running": len(running),
        "parked": len(parks),
        "partial": pending > _MOST_JOBS,
        "nextWake": first and first.resume_at,
        "nextIsDeadline": any(job.park.mode not in ("delay", "until") for job in parks),
        "busyOwners": sorted({row.owner for row in running} | {job.owner for job in parks}),
        "conversations": conversations,
    }


@operation("prompt.glimpse")
async def glimpse(request: Request, call: str, size: int, lines: int) -> View | None:
    """The last lines of the command that a call started, once it has printed more than `size` bytes."""
    session = request.app.sessions.for_key(call)
    if not session or session.row.owner != request.caller.owner or session.row.ending:
        return None
    await session.output_after(size, None, lambda: session.row.ending)
    if session.row.ending:  # its folder may be gone
        return None
    return {"size": session.record["size"], "text": report.tail(session, lines)}


@operation("prompt.revived")
async def revived(request: Request, id: str) -> None:
    """Wait until a stopped conversation is set going again, from anywhere."""
    conversations = request.app.conversations
    await conversations.changes.until(id, lambda: conversations.find(id).state != "stopped", None)
