"""Learns each caller's context from the kernel, and keeps a confined one from reaching past it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from bide.core.caller import AGENT_PREFIX, Caller, Context, Place
from bide.core.errors import BideError, Refusal
from bide.daemon.app import App
from bide.daemon.server import Connection
from bide.protocol import Op, job_ops, policy_ops, session_ops, tool_ops
from bide.sessions.contexts import require_inside

_LOOK_SECONDS = 2.0


def with_context(app: App, connection: Connection, caller: Caller, op: Op[..., Any], args: dict[str, Any]) -> Caller:
    peer, contexts = getattr(connection, "peer", None), app.sessions.contexts
    context = None  # for a call within the daemon's process, and for the quickest operation
    if peer and op is not tool_ops.confirm:
        try:
            context = contexts.of(peer.pid, connection.name, caller.resources)
        except ProcessLookupError:  # it has left its connection to a child, which nothing names
            context = contexts.of(0, connection.name, caller.resources)
        if context.confined and peer.pid and _reaches_outside(op, args):
            raise Refusal("this caller is confined, and that would reach outside. Do it from an ordinary terminal.")
        if context.confined:
            _require_own(app, context, caller, op, args)
        if op.reach != "none" and not (op is tool_ops.call and args.get("name") == "process"):
            contexts.require_spawner(context, peer.pid)
    return replace(caller, place=replace(caller.place, context=context))


def _reaches_outside(op: Op[..., Any], args: dict[str, Any]) -> bool:
    """An answer that stands from now on changes policy for every caller."""
    return op.reach == "everyone" or (op is policy_ops.answer and bool(args.get("always") or args.get("rule")))


def _require_own(app: App, context: Context, caller: Caller, op: Op[..., Any], args: dict[str, Any]) -> None:
    """These operations decide what runs in the place of some earlier caller."""
    if op is session_ops.give_input:
        require_inside(context, app.sessions.find(str(args.get("session")), None).row.space, "session")
    elif op is job_ops.edit and (job := app.scheduler.jobs.find(str(args.get("job")), caller.scope)).sealed:
        theirs = app.scheduler.jobs.secrets(job).place.context
        require_inside(context, theirs.space if theirs else "", "job")
    elif op is policy_ops.answer and args.get("approve"):
        owner = app.approvals.find(str(args.get("id")).strip().lower()).owner
        if owner.startswith(AGENT_PREFIX):
            require_own_conversation(app, context, owner)
    elif op is policy_ops.give and args.get("id"):
        require_own_conversation(app, context, str(args["id"]))


def require_own_conversation(app: App, context: Context, name: str) -> None:
    theirs = app.sealer.unseal(app.conversations.find(name).sealed, Place).context
    require_inside(context, theirs.space if theirs else "", "conversation")


class SpawnerUpkeep:
    """Dismisses each spawner once nothing that is stored may need it."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._jobs: dict[str, str] = {}  # for each spawner a job that needs it, to save looking through them all

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            with suppress(BideError):  # the store is away or damaged, which others report
                await self._sweep()

    async def _sweep(self) -> None:
        app, contexts = self._app, self._app.sessions.contexts
        self._jobs = {name: id_ for name, id_ in self._jobs.items() if (job := app.store.jobs.get(id_)) and job.sealed}
        if not (unused := set(contexts.unused()) - self._jobs.keys()):
            return
        async for job_id, sealed in self._sealed():
            with suppress(BideError):
                text = repr(app.sealer.unseal(sealed, object))
                for name in [name for name in unused if name in text]:
                    unused.remove(name)
                    self._jobs |= {name: job_id} if job_id else {}
            if not unused:
                return
        for name in unused.intersection(contexts.unused()):  # a caller may have come meanwhile
            contexts.dismiss(name)

    async def _sealed(self) -> AsyncIterator[tuple[str, str]]:
        """Whatever may hold a caller's place, with its job's id if it is a job's."""
        app, store = self._app, self._app.store
        for sealed in store.wakes.sealed_routes():
            yield "", sealed
        for conversation in filter(None, map(store.conversations.get, self._wakeable_conversations())):
            if conversation.state != "stopped":
                yield "", conversation.sealed
        async for job in app.scheduler.each(None):
            if job.sealed:
                yield job.id, job.sealed
        for session in list(app.sessions.active.values()):  # last, since a job hands its command on to one
            if session.row.launch:
                yield "", session.row.launch

    def _wakeable_conversations(self) -> set[str]:
        """One that has replied goes on when its command ends, or its repeating park has news."""
        store = self._app.store
        owners = store.jobs.repeating_owners(AGENT_PREFIX) | store.wakes.waiting_counts().keys()
        owners |= {session.row.owner for session in self._app.sessions.active.values()}
        idle = {owner.removeprefix(AGENT_PREFIX) for owner in owners if owner.startswith(AGENT_PREFIX)}
        return {*store.conversations.unfinished(), *idle}
