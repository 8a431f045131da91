"""The process that starts the daemon again if it dies: a bare Python, blocked on a pipe that only the daemon holds."""

import _winapi
import subprocess

from bide.holder.windows import pipes
from bide.system.windows import detaching, streams
from bide.system.windows.sockets import Connection


class Watcher:
    def __init__(self, marker: str, argv: list[str], file_limit: int) -> None:
        ours, theirs = pipes.pair()
        self._pipe = Connection(ours)
        try:
            startup = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [theirs]})
            command = [*detaching.holder_command("watch"), "bide-watcher", str(theirs), marker, *argv]
            self._process = detaching.start(command, startupinfo=startup)
        finally:
            _winapi.CloseHandle(theirs)

    async def died(self) -> None:
        await streams.receive(self._pipe, 1)
        self._pipe.close()
        self._process.wait()
