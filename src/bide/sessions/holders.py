"""Gets holders: new ones from the zygote, and old ones by their folders."""

import glob
import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress

from bide.core.paths import short_path
from bide.core.version import installation
from bide.holder import record as records
from bide.sessions.link import Link

# Loads the holder as a package of its own, so that nothing else of bide is imported.
_BOOT = "import sys; sys.path.append(sys.argv.pop(1)); from holder.zygote import main; main()"
_SPARES = 2


class HolderPool:
    def __init__(self, file_limit: int, state: str) -> None:
        self._rehearsals = os.path.join(state, "rehearsal-")
        self._file_limit = file_limit
        self._zygote: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._idle: list[Link] = []
        self._forked: socket.socket | None = None

    async def take(self) -> Link:
        while self._idle:
            if (link := self._idle.pop()).open:
                return link
        connection, self._forked = self._forked or self._fork(), None
        self.prepare()
        return await Link.over(connection)

    def prepare(self) -> None:
        """Have the next holder forked before it is needed."""
        with suppress(OSError):
            self._forked = self._forked or self._fork()

    def give_back(self, link: Link) -> None:
        link.on_state = link.on_lost = None
        if len(self._idle) < _SPARES:
            self._idle.append(link)
        else:
            link.close()

    def close(self) -> None:
        """The zygote and idle holders exit when their sockets close. Those with a command stay."""
        while self._idle:
            self._idle.pop().close()
        if self._forked:
            self._forked.close()
        self._forked = None
        self._stop_zygote()

    def _fork(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                socket.send_fds(self._control(), [b"f"], [theirs.fileno()])
            except OSError:
                self._stop_zygote()
                socket.send_fds(self._control(), [b"f"], [theirs.fileno()])
        return ours

    def _control(self) -> socket.socket:
        if not self._zygote:
            for folder in glob.glob(glob.escape(self._rehearsals) + "*"):  # of one that was killed as it started
                shutil.rmtree(folder, ignore_errors=True)
            ours, theirs = socket.socketpair()
            ours.settimeout(1)  # a zygote that was stopped is replaced, like one that died
            argv = [sys.executable, "-I", "-S", "-X", "utf8", "-c", _BOOT, installation()]
            argv += [str(theirs.fileno()), str(self._file_limit), self._rehearsals]
            argv += ["--portable"] if os.environ.get("BIDE_TEST_PORTABLE") else []
            with theirs:
                process = subprocess.Popen(
                    argv, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()], cwd="/", start_new_session=True
                )
            self._zygote = (process, ours)
        return self._zygote[1]

    def _stop_zygote(self) -> None:
        if self._zygote:
            process, control = self._zygote
            self._zygote = None
            control.close()
            process.kill()
            process.wait()


async def connect(folder: str) -> Link | None:
    connection = socket.socket(socket.AF_UNIX)
    connection.setblocking(False)
    try:
        with short_path(os.path.join(folder, records.SOCKET)) as path:
            connection.connect(path)
    except OSError:
        connection.close()
        return None
    return await Link.over(connection)


def untouched(folder: str) -> bool:
    """Whether no holder got as far as writing a record, let alone starting the command."""
    try:
        return not os.stat(os.path.join(folder, records.STATUS)).st_size
    except FileNotFoundError:
        return True
