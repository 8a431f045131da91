"""Operations on conversations."""

from typing import Any

from bide.core.errors import Refusal
from bide.core.journal import Entry, Said
from bide.core.states import ConversationState
from bide.daemon.operations import Request, operation

View = dict[str, Any]


@operation("agent.settings")
async def agent_settings(request: Request, model: str | None = None) -> View:
    settings = request.settings()
    view = {"maxTurns": settings.agent.max_turns, "bell": settings.notify.bell}
    try:
        return view | {"model": request.app.conversations.choose_model(model, request.caller.place, settings)}
    except Refusal as advice:
        return view | {"model": None, "advice": str(advice)}


@operation("conversation.create")
async def create(request: Request, id: str, title: str, model: str, yes: bool, max_turns: int) -> View:
    conversations = request.app.conversations
    request.tool_call().directory(None)
    found = request.app.store.conversations.get(id)
    return conversations.view(found or conversations.create(id, title, request.caller.place, model, yes, max_turns))


@operation("conversation.list")
async def recent(request: Request, limit: int = 200) -> list[View]:
    return [request.app.conversations.view(found) for found in request.app.store.conversations.recent(limit)]


@operation("conversation.read")
async def read(request: Request, id: str, start: int = 0) -> View:
    conversations = request.app.conversations
    found = conversations.find(id)
    return {"conversation": conversations.view(found), "entries": conversations.entries(found, start)}


@operation("conversation.adopt")
async def adopt(request: Request, id: str, model: str | None, yes: bool) -> View:
    """A person has taken it up again, so later headless runs use their environment, with its key."""
    app = request.app
    found = app.conversations.find(id)
    found.sealed = app.sealer.seal(request.caller.place)
    found.model, found.yes = model or found.model, yes or found.yes
    found.attempts, found.retry_at = 0, 0.0
    app.store.conversations.put(found)
    return app.conversations.view(found)


@operation("conversation.write")
async def write(
    request: Request,
    id: str,
    seq: int,
    entries: list[Entry],
    state: ConversationState,
    awaiting: str | None = None,
    reason: str = "",
    taken: tuple[str, ...] = (),
    answers: str | None = None,
    unattended: bool = False,
) -> View:
    app = request.app
    found = app.conversations.find(id)
    if found.length == seq:
        if found.state == "stopped" and not any(isinstance(entry, Said) for entry in entries):
            # It was stopped under its runner. What was done is recorded, but only the user sets it going again.
            state, awaiting, reason, unattended = "stopped", None, found.reason, False
        app.conversations.write(found, entries, state, awaiting=awaiting, reason=reason, taken=taken)
        # Now, in case the runner dies before it confirms: an unclaimed session would wake the agent with old news.
        if answers and (session := app.sessions.for_key(answers)) and session.row.role == "foreground":
            app.sessions.discard(session)
        if unattended and state in ("approval", "stopped"):
            app.runners.call_for_person(found)
    elif found.length != seq + len(entries):
        raise Refusal(f"conversation {found.id} has gone on elsewhere. Open it again.")
    return app.conversations.view(found)


@operation("conversation.stop")
async def stop(request: Request, id: str) -> View:
    conversations = request.app.conversations
    return conversations.view(conversations.stop(id, "the user stopped it"))


@operation("conversation.set_back")
async def set_back(request: Request, id: str, reason: str, tries: int, unattended: bool = False) -> View:
    app = request.app
    found = app.conversations.find(id)
    app.conversations.set_back(found, reason, tries)
    if unattended and found.state == "stopped":
        app.runners.call_for_person(found)
    return app.conversations.view(found)


@operation("conversation.wait")
async def wait(request: Request, id: str, block: bool) -> View:
    """Whether it has something to do, and its wakes. With `block`, wait until it has, or until it stops."""
    app = request.app
    found = app.conversations.find(id)
    with app.conversations.changes.listen(found.id) as changed:
        while True:
            found = app.conversations.find(found.id)
            due = app.conversations.ready_at(found)
            ready = due is not None and due <= app.clock.now()
            if ready or not block or found.state == "stopped":
                wakes = [wake.public() for wake in app.conversations.wakes(found)]
                return {"conversation": app.conversations.view(found), "ready": ready, "wakes": wakes}
            await app.clock.wait(changed, due)
