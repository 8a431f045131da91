"""Named events, which only this user's processes can reach, from any logon."""

from contextlib import suppress

from bide.holder.windows import users
from bide.holder.windows.api import Bool, Dword, Handle, Pointer, Text, closing, declare, kernel32

_MODIFY_STATE = 2
_create = declare(kernel32, "CreateEventW", Handle, Pointer, Bool, Bool, Text)
_open = declare(kernel32, "OpenEventW", Handle, Dword, Bool, Text)
_set = declare(kernel32, "SetEvent", Bool, Handle)


def create(name: str) -> int:
    return int(_create(users.private(), True, False, _full(name)))


def signal(name: str) -> bool:
    """Returns whether there is such an event."""
    with suppress(OSError), closing(_open(_MODIFY_STATE, False, _full(name))) as event:
        _set(event)
        return True
    return False


def _full(name: str) -> str:
    return f"Global\\bide-{users.own().sid}-{name}"
