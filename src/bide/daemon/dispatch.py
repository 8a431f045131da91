"""Takes a request to its operation."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import msgspec

from bide.core.caller import Caller
from bide.core.errors import Refusal, shown
from bide.core.version import VERSION
from bide.daemon import callers, consent, ops
from bide.daemon.app import App
from bide.daemon.operations import OPERATIONS, Request
from bide.daemon.server import Connection
from bide.secrets.masking import Masker
from bide.tools.call import Result

for _area in iter_modules(ops.__path__):  # importing them fills OPERATIONS
    import_module(f"{ops.__name__}.{_area.name}")


class _Envelope(msgspec.Struct):
    op: str
    key: str
    caller: Caller
    args: dict[str, Any] = {}


async def dispatch(app: App, message: Any, connection: Connection) -> dict[str, Any]:
    try:
        envelope = msgspec.convert(message, _Envelope)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Refusal(f"the request is malformed: {error}.") from None
    owner = envelope.caller.owner
    if not owner or len(owner) > 500 or not owner.isprintable():
        raise Refusal(f"owner {shown(owner)} must be one line of 1 to 500 characters.")
    if not (operation := OPERATIONS.get(envelope.op)):
        raise Refusal(f"the daemon (bide {VERSION}) cannot do {shown(envelope.op)}. Run `bide daemon stop` first.")
    caller = callers.with_context(app, connection, envelope.caller, operation.declared, envelope.args)
    caller = consent.checked(app, connection, caller, operation.declared, envelope.args)
    request = Request(app, caller, envelope.key, connection)
    result = await app.store.with_retry(lambda: operation.handler(request, **operation.arguments(envelope.args)))
    if isinstance(result, Result):
        return {"result": result.public(), "receipt": result.receipt}
    return {"result": Masker.of(caller.place.env).data(result) if operation.declared.masked else result}
