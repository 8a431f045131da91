"""Whose a process is, and how to make an object that only this user can use."""

import ctypes
from functools import cache
from typing import NamedTuple

from .api import Bool, Dword, Handle, Pointer, Text, advapi32, closing, declare, kernel32, open_process

_TOKEN_QUERY, _TOKEN_USER, _TOKEN_INTEGRITY_LEVEL = 8, 1, 25

_open_token = declare(advapi32, "OpenProcessToken", Bool, Handle, Dword, Pointer)
_read_token = declare(advapi32, "GetTokenInformation", Bool, Handle, Dword, Pointer, Dword, Pointer)
_spell_sid = declare(advapi32, "ConvertSidToStringSidW", Bool, Pointer, Pointer)
_parse_descriptor = declare(
    advapi32, "ConvertStringSecurityDescriptorToSecurityDescriptorW", Bool, Text, Dword, Pointer, Pointer
)


class User(NamedTuple):
    sid: str
    integrity: int  # higher when run as administrator, and lower in a sandbox


class _Attributes(ctypes.Structure):
    _fields_ = (("size", Dword), ("descriptor", Pointer), ("inherit", Bool))


def of_process(pid: int) -> User:
    token = Handle()
    with closing(open_process(pid)) as process:
        _open_token(process, _TOKEN_QUERY, ctypes.byref(token))
    with closing(token.value or 0):
        level = _token_sid(token, _TOKEN_INTEGRITY_LEVEL)
        return User(_token_sid(token, _TOKEN_USER), int(level.rpartition("-")[2]))


@cache
def own() -> User:
    return of_process(kernel32.GetCurrentProcessId())


def may_command(peer: User) -> bool:
    """Whether running commands for this peer gives it no right that it lacks."""
    return peer.sid == own().sid and peer.integrity >= own().integrity


def private() -> int:
    """The address of SECURITY_ATTRIBUTES that let in this user alone, also to what is made inside a folder."""
    return ctypes.addressof(_private_attributes())


def spell(sid: Pointer) -> str:
    text = Text()
    _spell_sid(sid, ctypes.byref(text))
    try:
        return text.value or ""
    finally:
        kernel32.LocalFree(text)


@cache
def _private_attributes() -> _Attributes:
    descriptor = Pointer()
    _parse_descriptor(f"D:P(A;OICI;GA;;;{own().sid})", 1, ctypes.byref(descriptor), None)
    return _Attributes(ctypes.sizeof(_Attributes), descriptor, False)


def _token_sid(token: Handle, kind: int) -> str:
    answer = ctypes.create_string_buffer(256)  # it starts with a pointer to the SID, which follows
    _read_token(token, kind, answer, len(answer), ctypes.byref(Dword()))
    return spell(Pointer.from_buffer(answer))
