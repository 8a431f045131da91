"""The holder's side of a sandbox: bubblewrap, and within it sandbox_init.py, which starts the command.

bubblewrap reports a death by a signal as an exit code, and dies of signals meant for the command. So both
are kept out of the command's session, and the command's pid and wait status come over a socket.
"""

import fcntl
import marshal
import os
import signal
import socket
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import cast

from . import program
from .spec import Limits, Sandbox

_START_SECONDS = 30.0
_BOOT = "import marshal; order = marshal.load(open(0, 'rb', closefd=False)); exec(order['init']); main(order)"
_CREDENTIALS = struct.Struct("iII")


class Enclosure:
    def __init__(self, sandbox: Sandbox, spec: Mapping[str, object], streams: Sequence[int], terminal: int) -> None:
        """Returns once the command has started, on these three streams."""
        self.pid = 0
        self.status: int | None = None
        self.frame: set[int] = set()  # bubblewrap and the first process, which are no part of the command
        self.open = True
        self._complaint = b""
        self._reports, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._reports.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)  # pids then arrive as this side knows them
        self._reports.settimeout(_START_SECONDS)
        try:
            with theirs:
                self.frame.add(_start(sandbox, spec, streams, terminal, theirs.fileno()))
            while self.open and not self.pid:
                self._receive()
            if not self.pid:
                said = self._complaint.decode(errors="replace").strip().rpartition("\n")[2][:180]
                raise OSError(said or "bwrap ended without a word")
        except OSError as error:
            self._abandon()
            raise OSError(f"the sandbox cannot be set up ({error}). See `bide doctor`") from None
        self._reports.setblocking(False)

    def fileno(self) -> int:
        return self._reports.fileno()

    def listen(self) -> None:
        with suppress(BlockingIOError):
            while self.open:
                self._receive()

    def close(self) -> None:
        self._reports.close()

    def _receive(self) -> None:
        data, extras, _, _ = self._reports.recvmsg(4096, socket.CMSG_SPACE(_CREDENTIALS.size))
        if not data:
            self.open = False
            # The kernel kills everything in a sandbox whose first process has died.
            self.status = signal.SIGKILL if self.status is None else self.status
        elif data == b"\0init":
            self.frame.add(_CREDENTIALS.unpack(extras[0][2])[0])
        elif data == b"\0command":
            self.pid = _CREDENTIALS.unpack(extras[0][2])[0]
        elif data.startswith(b"\0exit "):
            self.status = int(data[6:])
        elif not self.pid:
            self._complaint += data

    def _abandon(self) -> None:
        self.close()
        for pid in self.frame:
            with suppress(OSError):
                os.killpg(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def _start(sandbox: Sandbox, spec: Mapping[str, object], streams: Sequence[int], terminal: int, reports: int) -> int:
    passed = [fcntl.fcntl(fd, fcntl.F_DUPFD, 3) for fd in streams]  # unlike the originals, these are inherited
    # The command's environment travels by this, so that nothing in it can act on bubblewrap or on Python.
    source, sink = os.pipe()
    try:
        # bubblewrap gives a terminal on its standard output a name in the sandbox's /dev.
        moves = [(max(terminal, 0), 1), (source, 0), (reports, 2)]
        argv = [*sandbox["argv"], "-I", "-S", "-X", "utf8", "-c", _BOOT]
        pid = program.run(argv, {}, moves, cast("Limits | None", spec.get("limits")))
    except BaseException:
        os.close(sink)
        raise
    finally:
        for fd in (source, *passed):
            os.close(fd)
    command = {name: spec[name] for name in ("argv", "env", "umask")}
    with suppress(BrokenPipeError), open(sink, "wb") as order:  # bubblewrap says why it ended
        order.write(marshal.dumps({**sandbox, **command, "streams": passed, "terminal": terminal >= 0}))
    return pid
