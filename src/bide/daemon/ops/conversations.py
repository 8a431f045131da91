"""Operations on conversations."""

import asyncio
from collections.abc import Sequence
from fnmatch import fnmatchcase

from bide.conversations import deleting
from bide.conversations.agenda import digest
from bide.conversations.views import journal_view, message_views
from bide.core.errors import Refusal
from bide.core.journal import Entry
from bide.core.models import choose_model, chosen_model
from bide.core.states import ConversationState, Mode, StopCause
from bide.core.times import parse_duration
from bide.daemon.operations import Request, handles
from bide.protocol import conversation_ops
from bide.protocol.conversation_ops import AgentDefaults, ConversationView, DueWake, JournalPage, ModelSetup, Work
from bide.tools import files, registry
from bide.wakes.views import wake_view

_PAGE = 200


@handles(conversation_ops.defaults)
async def agent_settings(request: Request, model: str | None = None) -> AgentDefaults:
    settings, env = request.settings(), request.caller.place.env
    view = AgentDefaults(
        mode=settings.agent.mode,
        maxTurns=settings.agent.max_turns,
        bell=settings.notify.bell,
        guessed=not chosen_model(model, env, settings.agent.model),
        model=None,
    )
    try:
        return view | {"model": choose_model(model, env, settings.agent.model)}
    except Refusal as advice:
        return view | {"advice": str(advice)}


@handles(conversation_ops.setup)
async def setup(request: Request, id: str) -> ModelSetup:
    found, settings = request.app.conversations.find(id), request.settings()
    tools = [] if found.mode == "chat" else registry.definitions(settings, for_agent=True)
    names = (found.model, found.model.partition(":")[2])
    return {
        "tools": tools + (files.definitions(settings) if found.mode == "coder" else []),
        "textCalls": any(fnmatchcase(name, pattern) for name in names for pattern in settings.agent.text_calls),
        "promptCache": settings.agent.prompt_cache,
        "contextTokens": settings.agent.context_tokens,
        "maxTokens": found.max_tokens or settings.agent.max_tokens,
        "maxParks": settings.agent.max_parks,
        "reasoningEffort": settings.agent.reasoning_effort,
    }


@handles(conversation_ops.create)
async def create(
    request: Request,
    id: str,
    title: str,
    model: str,
    yes: bool,
    max_turns: int,
    mode: Mode | None = None,
    starter: str | None = None,
) -> ConversationView:
    conversations = request.app.conversations
    await request.tool_call().own_directory()
    found = request.app.store.conversations.get(id)
    place = request.caller.place
    starter = starter or place.env.get("BIDE_OWNER") or "cli"
    found = found or conversations.create(id, title, place, model, yes, max_turns, mode, starter=starter)
    return conversations.view(found)


@handles(conversation_ops.recent)
async def recent(request: Request, limit: int = 200) -> list[ConversationView]:
    return [request.app.conversations.view(found) for found in request.app.store.conversations.recent(limit)]


@handles(conversation_ops.read)
async def read(request: Request, id: str, start: int = 0, masked: bool = False) -> JournalPage:
    app = request.app
    found = app.conversations.find(id)
    sealed = app.store.conversations.entries(found.id, start, _PAGE)
    entries = journal_view(found, sealed, app.sealer, request.caller.place if masked else None)
    return {"conversation": app.conversations.view(found), "entries": entries}


@handles(conversation_ops.adopt)
async def adopt(request: Request, id: str, model: str | None, yes: bool) -> ConversationView:
    app = request.app
    found = app.conversations.find(id)
    app.conversations.adopt(found, request.caller.place, model, yes)
    return app.conversations.view(found)


@handles(conversation_ops.configure)
async def configure(
    request: Request,
    id: str,
    mode: Mode | None = None,
    model: str | None = None,
    max_turns: int | None = None,
    max_tokens: int | None = None,
) -> ConversationView:
    app = request.app
    found = app.conversations.find(id)
    found.mode, found.model, found.max_turns = mode or found.mode, model or found.model, max_turns or found.max_turns
    found.max_tokens = max_tokens or found.max_tokens
    app.store.conversations.put(found)
    return app.conversations.view(found)


@handles(conversation_ops.tell)
async def tell(request: Request, id: str, text: str) -> ConversationView:
    conversations = request.app.conversations
    if not text.strip():
        raise Refusal("the message is empty.")
    found = conversations.find(id)
    conversations.tell(found, text, request.key)
    return conversations.view(found)


@handles(conversation_ops.seen)
async def seen(request: Request, id: str, length: int) -> ConversationView:
    app = request.app
    found = app.conversations.find(id)
    found.seen = max(found.seen, min(length, found.length))
    app.store.conversations.put(found)
    return app.conversations.view(found)


@handles(conversation_ops.write)
async def write(
    request: Request,
    id: str,
    seq: int,
    entries: list[Entry],
    state: ConversationState,
    awaiting: str | None = None,
    reason: str = "",
    cause: StopCause = "user",
    taken: dict[str, str] | None = None,
    heard: Sequence[str] = (),
    unless_told: bool = False,
    answers: str | None = None,
    unattended: bool = False,
) -> ConversationView:
    app = request.app
    found = app.conversations.find_here(id)
    if found.length == seq:
        if (unless_told and found.queued) or app.conversations.agenda.changed(taken or {}):
            return app.conversations.view(found)
        if was_stopped := found.state == "stopped":
            # It was stopped under its runner. What was done is recorded, but only the user sets it going again.
            for job in app.store.jobs.by_token(awaiting, None) if state == "parked" and awaiting else ():
                app.scheduler.cancel(job)
            state, awaiting, reason, cause = "stopped", None, found.reason, found.cause or "user"
        if not unattended and found.seen == found.length:
            found.seen += len(entries)
        moved = bool(entries) or state != found.state
        with app.store.transaction():
            app.conversations.write(
                found, entries, state, awaiting=awaiting, reason=reason, cause=cause, taken=taken or (), heard=heard
            )
            if unattended and moved and not was_stopped:
                app.runners.announcer.step(found)
        # Now, in case the runner dies before it confirms: an unclaimed session would wake the agent with old news.
        if answers and (session := app.sessions.for_key(answers)) and session.row.role == "foreground":
            app.sessions.discard(session)
    elif found.length != seq + len(entries):
        raise Refusal(f"conversation {found.id} has gone on elsewhere. Open it again.")
    return app.conversations.view(found)


@handles(conversation_ops.stop)
async def stop(request: Request, id: str) -> ConversationView:
    conversations = request.app.conversations
    return conversations.view(conversations.stop(id, "the user stopped it"))


@handles(conversation_ops.delete)
async def delete(request: Request, id: str) -> ConversationView:
    app = request.app
    found = app.conversations.find(id)
    if reason := deleting.in_use(found, app.store, app.paths):
        raise Refusal(f"conversation {found.id} was not deleted: {reason}.")
    view = app.conversations.view(found)
    deleting.delete(found, app.store, app.inbox, app.paths)
    return view


@handles(conversation_ops.prune)
async def prune(request: Request, age: str) -> list[str]:
    app, deleted = request.app, []
    for conversation_id in app.store.conversations.older(app.clock.now() - parse_duration(age, "--prune")):
        found = app.store.conversations.get(conversation_id)
        if found and not deleting.in_use(found, app.store, app.paths):
            deleting.delete(found, app.store, app.inbox, app.paths)
            deleted.append(conversation_id)
        await asyncio.sleep(0)  # there may be thousands
    return deleted


@handles(conversation_ops.set_back)
async def set_back(
    request: Request, id: str, reason: str, tries: int, wait: float | None = None, unattended: bool = False
) -> ConversationView:
    app = request.app
    found = app.conversations.find_here(id)
    with app.store.transaction():
        app.conversations.set_back(found, reason, tries, "model", wait)
        if unattended and found.state == "stopped":
            app.runners.announcer.step(found)
    return app.conversations.view(found)


@handles(conversation_ops.ask_elsewhere)
async def ask_elsewhere(request: Request, id: str) -> None:
    request.app.runners.announcer.questions(request.app.conversations.find_here(id))


@handles(conversation_ops.wait)
async def wait(request: Request, id: str, block: bool) -> Work:
    app = request.app
    found = app.conversations.find(id)
    with app.conversations.changes.listen(found.id) as changed:
        while True:
            found = app.conversations.find(found.id)
            due = app.conversations.ready_at(found)
            ready = due is not None and due <= app.clock.now()
            if ready or not block or found.state == "stopped":
                due_wakes = app.conversations.agenda.wakes(found)
                return {
                    "conversation": app.conversations.view(found),
                    "ready": ready,
                    "wakes": [DueWake(**wake_view(wake), digest=digest(wake)) for wake in due_wakes],
                    "told": message_views(found, app.sealer),
                }
            await app.clock.wait(changed, due)
