"""Operations that treat every kind of work alike."""

from bide.daemon.operations import Request, handles
from bide.overview.board import Board
from bide.overview.finding import Finder
from bide.protocol import status_ops
from bide.protocol.status_ops import MOST_ITEMS, Item, ItemKind, Overview


@handles(status_ops.overview)
async def overview(request: Request, limit: int) -> Overview:
    return _board(request).overview(request.caller.scope, min(max(limit, 0), MOST_ITEMS))


@handles(status_ops.find)
async def find(request: Request, name: str, kinds: list[ItemKind] | None = None) -> list[Item]:
    return Finder(request.app.services, request.caller.scope).find(name, kinds)


@handles(status_ops.changes)
async def changes(request: Request, after: str = "", seconds: float | None = None) -> str:
    return await _board(request).changes(after, seconds)


def _board(request: Request) -> Board:
    return Board(request.app.services, request.app.conversations)
