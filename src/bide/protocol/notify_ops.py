"""Operations on the addresses at which the person is told things. An `address` is its URL, or the start of its id."""

from typing import TypedDict

from bide.protocol import UserOnly, op


class AddressView(TypedDict):
    id: str
    service: str
    answers: bool
    waiting: int  # notifications that have yet to be sent
    error: str | None


class AddedAddress(AddressView):
    warnings: list[str]


@op("notify.add", masked=False, needs_user=[UserOnly("add an address")], reach="everyone")
def add(*, url: str, answers: bool = ...) -> AddedAddress: ...


@op("notify.list", masked=True, needs_user=False, reach="none")
def addresses() -> list[AddressView]: ...


@op("notify.remove", masked=False, needs_user=[UserOnly("remove an address")])
def remove(*, address: str) -> AddressView: ...


@op("notify.test", masked=True, needs_user=False)
def test(*, address: str | None = ...) -> list[AddressView]:
    """Send a message to it, or to each. `error` is this try's."""
