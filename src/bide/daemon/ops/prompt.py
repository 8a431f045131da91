"""Operations that feed the prompt's display. None of them changes anything."""

from bide.daemon.operations import Request, handles
from bide.protocol import prompt_ops
from bide.protocol.prompt_ops import Glimpse, PromptOverview, RecentConversation
from bide.sessions import report
from bide.system.locks import is_locked

_MOST_JOBS = 200
_MOST_CONVERSATIONS = 30


@handles(prompt_ops.overview)
async def overview(request: Request) -> PromptOverview:
    app, scope = request.app, request.caller.scope
    pending = app.store.jobs.pending_count()
    newest = app.store.jobs.newest_pending(min(pending, _MOST_JOBS))
    parks = [job for job in newest if job.is_park and scope in (None, job.owner)]
    first = min((job.park for job in parks), key=lambda park: park.resume_at, default=None)
    rows = [session.row for session in app.sessions.active.values() if not session.row.ending]
    running = [row for row in rows if row.role in ("foreground", "background") and scope in (None, row.owner)]
    conversations = [
        RecentConversation(**app.conversations.view(found), held=is_locked(app.paths.conversation_lock(found.id)))
        for found in app.store.conversations.recent(_MOST_CONVERSATIONS)
    ]
    return {
        "running": len(running),
        "parked": len(parks),
        "partial": pending > _MOST_JOBS,
        "nextWake": first.resume_at if first else None,
        "nextIsDeadline": any(job.park.mode not in ("delay", "until") for job in parks),
        "busyOwners": sorted({row.owner for row in running} | {job.owner for job in parks}),
        "conversations": conversations,
    }


@handles(prompt_ops.glimpse)
async def glimpse(request: Request, call: str, size: int, lines: int) -> Glimpse | None:
    session = request.app.sessions.for_key(call)
    if not session or session.row.owner != request.caller.owner or session.row.ending:
        return None
    await session.output_after(size, None, lambda: session.row.ending)
    if session.row.ending:  # its folder may be gone
        return None
    return {"size": session.record["size"], "text": report.tail(session, lines)}


@handles(prompt_ops.revived)
async def revived(request: Request, id: str) -> None:
    conversations = request.app.conversations
    await conversations.changes.until(id, lambda: conversations.find(id).state != "stopped", None)
