"""The daemon's end of the zygote, the process that holders are forked from."""

import asyncio
import glob
import os
import shutil
import socket
import subprocess
import sys
from collections import deque

from bide.core.version import installation
from bide.system.posix import detaching
from bide.system.posix.sockets import Connection
from bide.system.services import scopes

# Loads the holder as a package of its own, so that nothing else of bide is imported.
_BOOT = "import sys; sys.path.append(sys.argv.pop(1)); from holder.zygote import main; main()"


class Zygote:
    def __init__(self, file_limit: int, state: str) -> None:
        self._rehearsals = os.path.join(state, "rehearsal-")
        self._file_limit = file_limit
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._in_flight: deque[socket.socket] = deque()  # macOS discards one if it is closed before it arrives

    def new_holder(self) -> Connection:
        ours, theirs = socket.socketpair()
        try:
            try:
                socket.send_fds(self._control(), [b"f"], [theirs.fileno()])
            except OSError:
                self.stop()
                socket.send_fds(self._control(), [b"f"], [theirs.fileno()])
        except OSError:
            ours.close()
            theirs.close()
            raise
        self._in_flight.append(theirs)
        return ours

    def stop(self) -> None:
        if self._running:
            process, control = self._running
            self._running = None
            asyncio.get_running_loop().remove_reader(control)
            control.close()
            process.kill()
            process.wait()
        while self._in_flight:
            self._in_flight.pop().close()

    def _hear(self, control: socket.socket) -> None:
        """The zygote sends a byte for each socket that has arrived."""
        try:
            arrived = control.recv(4096)
        except OSError:
            arrived = b""
        for _ in arrived:
            self._in_flight.popleft().close()
        if not arrived:
            self.stop()

    def _control(self) -> socket.socket:
        if not self._running:
            for folder in glob.glob(glob.escape(self._rehearsals) + "*"):  # of one that was killed as it started
                shutil.rmtree(folder, ignore_errors=True)
            ours, theirs = socket.socketpair()
            ours.settimeout(1)  # a zygote that was stopped is replaced, like one that died
            argv = [sys.executable, "-I", "-S", "-X", "utf8", "-c", _BOOT, installation()]
            argv += [str(theirs.fileno()), str(self._file_limit), self._rehearsals]
            argv += ["--portable"] if os.environ.get("BIDE_TEST_PORTABLE") else []
            with theirs:
                self._running = (detaching.start(argv, pass_fds=[theirs.fileno()]), ours)
            scopes.separate(self._running[0].pid, "commands")  # before it forks any holder
            asyncio.get_running_loop().add_reader(ours, self._hear, ours)
        return self._running[1]
