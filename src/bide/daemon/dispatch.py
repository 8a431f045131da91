"""Takes a request to its operation."""

import os
from contextlib import suppress
from importlib import import_module
from typing import Any

import msgspec

from bide.core.caller import Caller
from bide.core.errors import Refusal, shown
from bide.core.version import PROTOCOL, VERSION, build, installation
from bide.daemon import consent
from bide.daemon.app import App
from bide.daemon.operations import OPERATIONS, Request, arguments, operation
from bide.daemon.secrecy import masked_reply
from bide.daemon.server import Connection
from bide.store.database import TransientError
from bide.tools.call import Result

_AREAS = ("agent", "cluster", "hosts", "jobs", "nodes", "policy", "prompt", "sessions", "transfer", "wakes")
_REGISTERED = [import_module(f"bide.daemon.ops.{area}") for area in _AREAS]
_IDENTITY = {"protocol": PROTOCOL, "version": VERSION, "build": build(), "installation": installation()}


class _Envelope(msgspec.Struct):
    op: str
    key: str
    caller: Caller
    args: dict[str, Any] = {}


async def dispatch(app: App, message: Any, connection: Connection) -> dict[str, Any]:
    # This never changes shape, so that any version can recognise any other.
    if message == {"op": "hello"}:
        return {"result": _IDENTITY | {"pid": os.getpid()}}
    try:
        envelope = msgspec.convert(message, _Envelope)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Refusal(f"the request is malformed: {error}.") from None
    owner = envelope.caller.owner
    if not owner or len(owner) > 500 or not owner.isprintable():
        raise Refusal(f"owner {shown(owner)} must be one line of 1 to 500 characters.")
    if not (function := OPERATIONS.get(envelope.op)):
        raise Refusal(f"the daemon (bide {VERSION}) cannot do {shown(envelope.op)}. Run `bide daemon stop` first.")
    caller = consent.checked(app, connection, envelope.caller, envelope.op, envelope.args)
    request = Request(app, caller, envelope.key, connection)
    result = await app.store.with_retry(lambda: function(request, **arguments(function, envelope.args)))
    if isinstance(result, Result):
        return {"result": result.public(), "receipt": result.receipt}
    return {"result": masked_reply(envelope.op, caller, result)}


@operation("status")
async def status(request: Request) -> dict[str, Any]:
    app = request.app
    pending, waiting = None, {}
    with suppress(TransientError):  # the daemon is running, whatever has become of its cluster's database
        pending, waiting = app.store.jobs.pending_count(), app.store.wakes.waiting_counts()
    return {
        "running": True,
        "pid": os.getpid(),
        "version": VERSION,
        "busy": app.sessions.busy(),
        "pendingJobs": pending,
        "waitingWakes": waiting,
        "installation": installation(),
    }


@operation("drain")
async def drain(request: Request, seconds: float | None = None) -> int:
    await request.app.sessions.drain(seconds)
    return request.app.sessions.busy()
