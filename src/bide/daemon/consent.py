"""Keeps a command that bide runs from speaking for the user.

Outside the sandbox this is best effort: such a command has all the user's rights, and can edit the store.
"""

from typing import Any

from msgspec.structs import replace

from bide.core.caller import Caller, Place
from bide.core.errors import Refusal
from bide.daemon.app import App
from bide.daemon.callers import require_own_conversation
from bide.daemon.server import Connection
from bide.protocol import STEERS, Op, UserOnly
from bide.system import processes


def checked(app: App, connection: Connection, caller: Caller, op: Op[..., Any], args: dict[str, Any]) -> Caller:
    """Refuse what only the user may do, unless the user is asking. Returns the caller as it is to be believed."""
    steers = STEERS in op.needs_user
    acts = [need.act for need in op.needs_user if isinstance(need, UserOnly) and (not need.when or args.get(need.when))]
    if steers and (context := caller.place.context) and context.confined:
        require_own_conversation(app, context, str(args.get("id")))
    if not (acts or steers or caller.yes) or not _run_by_bide(app, connection, caller):
        return caller
    if acts:
        raise Refusal(f"a command that bide runs cannot {acts[0]}. The user must do that, in a terminal of their own.")
    if steers:
        # `bide park … --then 'bide agent -p …'` has a conversation of its own, until a person takes it up.
        conversation = app.conversations.find(str(args.get("id")))
        if conversation.yes or not app.sealer.unseal(conversation.sealed, Place).is_bides_command:
            raise Refusal(
                f"a command that bide runs cannot speak in the user's conversation {conversation.id}. "
                "Use `bide signal`, or a terminal of your own."
            )
    return replace(caller, yes=False)


def _run_by_bide(app: App, connection: Connection, caller: Caller) -> bool:
    if caller.place.is_bides_command:
        return True
    peer = getattr(connection, "peer", None)  # a call within the daemon's process has none
    if not peer or not peer.pid:
        return False
    if connection.in_session is None:
        local = (s for s in app.sessions.active.values() if s.row.held)
        leaders = {s.record["pid"] for s in local} - {0}
        connection.in_session = processes.in_session(peer.pid, app.paths.sessions, leaders)
    return connection.in_session
