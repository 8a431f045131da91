"""Named pipes that only this user can use.

Where other systems have a socket in a private folder, Windows has a file there with a pipe's random name. So no other
user can take the name first. Each end also checks the other, in case one takes it after its server has died.
"""

import _winapi
import ctypes
import errno
import os

from . import disk, users
from .api import Bool, Dword, Handle, Pointer, declare, kernel32

_PREFIX = "\\\\.\\pipe\\bide-"
_BUFFER = 1 << 16
_REJECT_REMOTE_CLIENTS = 8
_IDENTIFICATION_ONLY = 0x00110000  # SECURITY_SQOS_PRESENT and SECURITY_IDENTIFICATION: the server cannot act as us
_ERROR_IO_INCOMPLETE = 996

_client_pid = declare(kernel32, "GetNamedPipeClientProcessId", Bool, Handle, Pointer)
_server_pid = declare(kernel32, "GetNamedPipeServerProcessId", Bool, Handle, Pointer)


def new_name() -> str:
    return _PREFIX + os.urandom(16).hex()


def create(name: str, *, first: bool) -> int:
    """The server's end of one connection."""
    mode = _winapi.PIPE_ACCESS_DUPLEX | _winapi.FILE_FLAG_OVERLAPPED
    mode |= _winapi.FILE_FLAG_FIRST_PIPE_INSTANCE if first else 0
    instances = _winapi.PIPE_UNLIMITED_INSTANCES
    return _winapi.CreateNamedPipe(name, mode, _REJECT_REMOTE_CLIENTS, instances, _BUFFER, _BUFFER, 0, users.private())


def publish(name: str, path: str) -> None:
    with open(disk.open_fd(path, os.O_WRONLY | os.O_CREAT), "wb") as file:
        file.write(name.removeprefix(_PREFIX).encode())  # over any earlier name, which is as long


def connect(path: str, *, wait: bool) -> int:
    """To the pipe that is published there. `wait` is for a server that is busy with another's arrival."""
    while True:
        with open(disk.open_fd(path, os.O_RDONLY), "rb") as file:
            name = _PREFIX + _letters(file.read(64))
        try:
            handle = _open(name, _winapi.FILE_FLAG_OVERLAPPED)
            break
        except OSError as error:
            if error.winerror != _winapi.ERROR_PIPE_BUSY or not wait:
                raise
        try:
            _winapi.WaitNamedPipe(name, 30_000)
        except OSError as error:
            raise TimeoutError("timed out") if error.winerror == _winapi.ERROR_SEM_TIMEOUT else error from None
    try:
        _check_server(handle)
    except OSError:
        _winapi.CloseHandle(handle)
        raise
    return handle


def pair(*, overlapped: bool = False) -> tuple[int, int]:
    """Both ends of a new connection. The second can be inherited, and programs can use it unless it is `overlapped`."""
    ours = create(name := new_name(), first=True)
    theirs = _open(name, _winapi.FILE_FLAG_OVERLAPPED if overlapped else 0)
    os.set_handle_inheritable(theirs, True)
    return ours, theirs


def client_pid(handle: int) -> int:
    _client_pid(handle, ctypes.byref(pid := Dword()))
    return pid.value


def finished(operation: _winapi.Overlapped) -> int | None:
    """How many bytes a read or a write moved, or None if it is still under way."""
    count, state = operation.GetOverlappedResult(False)
    return None if state == _ERROR_IO_INCOMPLETE else count


def _letters(text: bytes) -> str:
    return text.decode() if text.isalnum() else ""


def _open(name: str, flags: int) -> int:
    access = _winapi.GENERIC_READ | _winapi.GENERIC_WRITE
    return _winapi.CreateFile(name, access, 0, 0, _winapi.OPEN_EXISTING, flags | _IDENTIFICATION_ONLY, 0)


def _check_server(handle: int) -> None:
    try:
        _server_pid(handle, ctypes.byref(pid := Dword()))
        ours = users.of_process(pid.value).sid == users.own().sid
    except PermissionError:
        ours = False
    except OSError as error:  # it has just died
        raise ConnectionResetError(errno.ECONNRESET, error.strerror) from None
    if not ours:
        raise PermissionError(errno.EACCES, "its pipe is served by another user's process")
