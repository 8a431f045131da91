"""Operations on the person's addresses."""

import asyncio

from bide.core.errors import Refusal
from bide.daemon.operations import Request, handles
from bide.protocol import notify_ops
from bide.protocol.notify_ops import AddedAddress, AddressView


@handles(notify_ops.add)
async def add(request: Request, url: str, answers: bool = False) -> AddedAddress:
    book = request.app.addresses
    owner, warnings = await book.add(url.strip(), request.caller.place, answers=answers)
    return {**book.view(owner), "warnings": warnings}


@handles(notify_ops.addresses)
async def addresses(request: Request) -> list[AddressView]:
    return [request.app.addresses.view(owner) for owner in request.app.addresses.owners()]


@handles(notify_ops.remove)
async def remove(request: Request, address: str) -> AddressView:
    book = request.app.addresses
    owner = book.find(address.strip())
    view = book.view(owner)
    book.remove(owner)
    return view


@handles(notify_ops.test)
async def test(request: Request, address: str | None = None) -> list[AddressView]:
    book = request.app.addresses
    if not (owners := book.owners() if address is None else [book.find(address.strip())]):
        raise Refusal("there is no address to test. Add one with `bide notify add URL`.")
    errors = await asyncio.gather(*(book.test(owner, request.key) for owner in owners))
    return [book.view(owner) | {"error": error} for owner, error in zip(owners, errors, strict=True)]
