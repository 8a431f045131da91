"""Works inside a folder that was reached without following any link.

Windows cannot open a name relative to a handle. But a folder cannot be renamed or deleted while it is held open, so
holding each one on the way keeps the whole path as it was checked.
"""

import ctypes
import errno
import msvcrt
import os
import re
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import PurePath

from bide.holder.windows.api import Bool, Dword, Handle, Pointer, Text, advapi32, closing, declare, kernel32
from bide.holder.windows.disk import create_file
from bide.system.windows import files

_LIST, _SHARE_ALL_BUT_DELETE, _OPEN_EXISTING = 1, 3, 3
_FOLDER_ITSELF = 0x02200000  # FILE_FLAG_BACKUP_SEMANTICS and FILE_FLAG_OPEN_REPARSE_POINT
_ATTRIBUTE_TAG_INFO, _DACL = 9, 4
_NAME_SURROGATE = 0x20000000  # in the tag of a link or a junction, and not of a file that is kept in the cloud

_DEVICE = re.compile(r"(?:CON|PRN|AUX|NUL|CON(?:IN|OUT)\$|(?:COM|LPT)[\d\xb9\xb2\xb3]) *(?:\..*)?", re.IGNORECASE)

_describe = declare(kernel32, "GetFileInformationByHandleEx", Bool, Handle, Dword, Pointer, Dword)
_final_path = declare(kernel32, "GetFinalPathNameByHandleW", Dword, Handle, Pointer, Dword, Dword)
_get_security = declare(advapi32, "GetFileSecurityW", Bool, Text, Dword, Pointer, Dword, Pointer)
_set_security = declare(advapi32, "SetFileSecurityW", Bool, Text, Dword, Pointer)


class Folder:
    def __init__(self, path: str) -> None:
        self._path = path

    def entries(self) -> Iterator[tuple[str, bool, str | None]]:
        with os.scandir(self._path) as entries:
            for entry in entries:
                link = os.readlink(entry.path) if _is_link(entry.stat(follow_symlinks=False)) else None
                yield entry.name, not link and entry.is_dir(follow_symlinks=False), link

    def mode(self, name: str) -> int:
        info = os.lstat(self._at(name))
        return stat.S_IFLNK if _is_link(info) else info.st_mode

    def is_writable(self, name: str) -> bool:
        return os.access(self._at(name), os.W_OK)

    def open(self, name: str, flags: int, mode: int = 0o600) -> int:
        fd = files.open_fd(path := self._at(name), flags)
        if not os.path.samestat(os.fstat(fd), os.lstat(path)):
            os.close(fd)
            raise _link_error(path)
        return fd

    def remove(self, name: str) -> None:
        os.unlink(self._at(name))

    def replace(self, draft: str, name: str) -> None:
        files.replace(self._at(draft), self._at(name))

    def _at(self, name: str) -> str:
        return os.path.join(self._path, name)


@contextmanager
def enter(path: str, *, create: bool = False, listing: bool = False) -> Iterator[Folder]:
    with ExitStack() as held:
        for folder in map(str, [*reversed(PurePath(path).parents), path][1:]):
            if create and not os.path.lexists(folder):
                with suppress(FileExistsError):
                    os.mkdir(folder)
            handle = create_file(folder, _LIST, _SHARE_ALL_BUT_DELETE, None, _OPEN_EXISTING, _FOLDER_ITSELF, None)
            held.enter_context(closing(handle))
            _describe(handle, _ATTRIBUTE_TAG_INFO, facts := (Dword * 2)(), ctypes.sizeof(facts))
            attributes, tag = facts
            if attributes & stat.FILE_ATTRIBUTE_REPARSE_POINT and tag & _NAME_SURROGATE:
                raise _link_error(folder)
            if not attributes & stat.FILE_ATTRIBUTE_DIRECTORY:
                raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), folder)
        yield Folder(path)


def copy_attributes(source: int, target: int) -> None:
    descriptor = ctypes.create_string_buffer(1 << 16)
    with suppress(OSError):  # not every file system keeps rights
        _get_security(_path_of(source), _DACL, descriptor, len(descriptor), ctypes.byref(Dword()))
        _set_security(_path_of(target), _DACL, descriptor)


def objection(path: str, cwd: str) -> str:
    drive, rest = os.path.splitdrive(os.path.normpath(os.path.join(cwd, path)))
    if len(drive) > 2 and drive.lower() != os.path.splitdrive(cwd)[0].lower():
        return "is a device or on another machine. Give a path with a drive letter"  # even a look would log in there
    for name in rest.split(os.sep):
        if ":" in name or name != name.rstrip(". ") or _DEVICE.fullmatch(name):
            return "is a name that Windows takes for a device, a stream or another file. Give the file's plain name"
    return ""


def _path_of(fd: int) -> str:
    _final_path(msvcrt.get_osfhandle(fd), path := ctypes.create_unicode_buffer(1 << 15), len(path), 0)
    return str(path.value)


def _is_link(info: os.stat_result) -> bool:
    return bool(info.st_reparse_tag & _NAME_SURROGATE)


def _link_error(path: str) -> OSError:
    return OSError(errno.ELOOP, "it has become a link", path)
