"""The first process in a sandbox. It starts the command, reports its end, and stays while anything else does.

This file is sent there as text, and run on its own. Its standard error is the socket of enclosure.py.
"""

import ctypes
import os
import signal
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PR_SET_DUMPABLE = 4
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # Landlock's calls
_REFER, _RESOLVE_UNIX, _SCOPE_ABSTRACT_UNIX = 1 << 13, 1 << 16, 1
_libc = ctypes.CDLL(None, use_errno=True)


def main(order: "dict[str, Any]") -> None:
    # With no handler, the first process of a namespace gets no signal from within it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)  # or the command could take over this process, and forge its reports
    _shut_out_sockets(order["sockets"])
    os.write(2, b"\0init")
    command = os.fork()
    if not command:
        _become(order)
    for fd in (0, 1, *order["streams"]):
        os.close(fd)
    while True:
        try:
            pid, status = os.wait()
            os.write(2, b"\0exit %d" % status if pid == command else b"\0reaped")
        except ChildProcessError:
            os._exit(0)
        except OSError:
            pass  # the holder has died


def _become(order: "dict[str, Any]") -> None:
    try:
        reports, streams = os.dup(2), order["streams"]
        if order["terminal"]:
            os.login_tty(os.dup(streams[1]))
        else:
            os.setsid()
        for number, fd in enumerate(streams):
            os.dup2(fd, number)
            os.close(fd)
        os.umask(order["umask"])
        os.write(reports, b"\0command")
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execve(order["argv"][0], order["argv"], order["env"])
    except (OSError, ValueError) as error:
        os.write(2, f"{error}\n".encode(errors="replace"))
    finally:
        os._exit(126)


def _shut_out_sockets(granted: list[str]) -> None:
    """Mounts cannot hide an abstract socket on a shared network, or one made later. A recent Landlock can."""
    version = _libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1)
    if version < 6:
        return
    # Once any access to files is restricted, so is moving them between folders, unless a rule allows it.
    files = _RESOLVE_UNIX | _REFER if version >= 9 else 0
    attributes = struct.pack("QQQ", files, 0, _SCOPE_ABSTRACT_UNIX)
    rules = _call(_CREATE_RULESET, attributes, ctypes.c_size_t(len(attributes)), 0)
    for path, access in [("/", _REFER), *((path, _RESOLVE_UNIX) for path in granted)] if files else []:
        fd = os.open(path, os.O_PATH)
        _call(_ADD_RULE, rules, 1, struct.pack("=Qi", access, fd), 0)
        os.close(fd)
    _call(_RESTRICT_SELF, rules, 0)
    os.close(rules)


def _call(*arguments: object) -> int:
    result: int = _libc.syscall(*arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), "Landlock refused its rules")
    return result
