"""Users, by Windows' word and not their own."""

import ctypes
import os
import re
from typing import Any, NamedTuple

from bide.holder.windows import pipes, users
from bide.holder.windows.api import Bool, Dword, Pointer, Text, advapi32, declare, kernel32
from bide.system import powershell

_OWNER, _DACL = 1, 4
_TRUSTED_OWNERS = ("BA", "SY")  # the administrators own what an elevated process makes
_CROWDS = "WD|AU|BU|IU|BG|AN"  # everyone, and authenticated, local, interactive, guest and anonymous users
_WRITING = "FA|FW|GA|GW|0x1301bf"

_read_security = declare(advapi32, "GetFileSecurityW", Bool, Text, Dword, Pointer, Dword, Pointer)
_spell_security = declare(
    advapi32, "ConvertSecurityDescriptorToStringSecurityDescriptorW", Bool, Pointer, Dword, Dword, Pointer, Pointer
)
_owner_sid = declare(advapi32, "GetSecurityDescriptorOwner", Bool, Pointer, Pointer, Pointer)


class PeerIdentity(NamedTuple):
    user: users.User
    pid: int


def user() -> str:
    return users.own().sid


def is_root() -> bool:
    return False


def account_home() -> str:
    return os.path.expanduser("~")


def owns(path: str) -> bool:
    _owner_sid(descriptor := _security(path, _OWNER), ctypes.byref(owner := Pointer()), ctypes.byref(Bool()))
    return users.spell(owner) == users.own().sid or _spelt(descriptor, _OWNER).removeprefix("O:") in _TRUSTED_OWNERS


def is_planted(path: str) -> bool:
    return False  # no folder above a project is meant for all users' files, as /tmp is


def exposure(path: str, *, reading: bool) -> tuple[str, str] | None:
    rights = r"\w+" if reading else _WRITING
    if not re.search(rf"\(A;\w*;(?:{rights});;;(?:{_CROWDS})\)", _spelt(_security(path, _DACL), _DACL)):
        return None
    grant = f"*{users.own().sid}:{'(OI)(CI)F' if os.path.isdir(path) else 'F'}"
    return "has rights that let other users in", powershell.join(["icacls", path, "/inheritance:r", "/grant:r", grant])


def taking_over(path: str) -> str:
    return powershell.join(["takeown", "/r", "/f", path])


def peer(transport: Any) -> PeerIdentity:
    pid = pipes.client_pid(transport.get_extra_info("pipe").fileno())
    return PeerIdentity(users.of_process(pid), pid)


def objection(caller: PeerIdentity | None) -> str:
    if caller and users.may_command(caller.user):
        return ""
    if caller and caller.user.sid == users.own().sid:
        return "this daemon has more rights than this caller. Run `bide daemon stop` as administrator, and try again."
    return "this daemon serves only its own user. Use your own BIDE_HOME."


def _security(path: str, part: int) -> Any:
    descriptor = ctypes.create_string_buffer(1 << 16)
    _read_security(path, part, descriptor, len(descriptor), ctypes.byref(Dword()))
    return descriptor


def _spelt(descriptor: Any, part: int) -> str:
    _spell_security(descriptor, 1, part, ctypes.byref(text := Text()), None)
    try:
        return text.value or ""
    finally:
        kernel32.LocalFree(text)
