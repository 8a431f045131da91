"""Windows cannot fork, so each holder is a Python of its own, started one ahead of need."""

import _winapi
import subprocess

from bide.holder.windows import pipes
from bide.system.windows import detaching
from bide.system.windows.sockets import Connection


class Zygote:
    def __init__(self, file_limit: int, state: str) -> None:
        pass

    def new_holder(self) -> Connection:
        ours, theirs = pipes.pair(overlapped=True)
        try:
            startup = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [theirs]})
            detaching.start([*detaching.holder_command("main"), str(theirs)], startupinfo=startup)
        except OSError:
            _winapi.CloseHandle(ours)
            raise
        finally:
            _winapi.CloseHandle(theirs)
        return Connection(ours)

    def stop(self) -> None:
        pass
