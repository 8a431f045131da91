"""What input a holder refuses, on any system."""

_BACKLOG = 16 << 20


class Unsendable(Exception):
    pass


def check_room(is_open: bool, pending: bytearray, data: bytes) -> None:
    if not is_open:
        raise Unsendable("its input is closed")
    if len(pending) + len(data) > _BACKLOG:
        raise Unsendable(f"it has not read the last {len(pending)} bytes, and the limit is 16 MiB")
