"""Operations that bring a park in from a ChatCLI snapshot, and write one out."""

from bide.chatcli import admission, export
from bide.core.journal import Entry
from bide.core.states import Mode
from bide.daemon.operations import Request, convert, handles
from bide.protocol import transfer_ops
from bide.protocol.conversation_ops import Entries
from bide.protocol.transfer_ops import Exported, ImportView, SnapshotPark


@handles(transfer_ops.check_import)
async def check(request: Request, *, park: SnapshotPark) -> ImportView:
    return await admission.check(request.tool_call(), park)


@handles(transfer_ops.add_import)
async def add(
    request: Request, *, park: SnapshotPark, entries: Entries, title: str, model: str, mode: Mode | None = None
) -> ImportView:
    journal = convert(entries, list[Entry])
    return await admission.add(request.tool_call(), request.app.conversations, park, journal, title, model, mode)


@handles(transfer_ops.export)
async def export_park(request: Request, *, token: str) -> Exported:
    return await export.export_park(request.tool_call(), request.app.conversations, token)
