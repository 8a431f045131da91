"""Windows cannot fork, so each holder is a Python of its own, started one ahead of need."""

import _winapi
import msvcrt
import os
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
            os.set_handle_inheritable(log := msvcrt.get_osfhandle(2), True)
            startup = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [theirs, log]})
            argv = [*detaching.holder_command("main"), str(theirs), str(log)]
            # Its streams must be its own console's, or a command in a pseudoconsole would be given them.
            holder = detaching.start(argv, startupinfo=startup, stdin=None, stdout=None, stderr=None)
            holder.returncode = 0  # or Popen would warn that nobody waits for it, which Windows does not need
        except OSError:
            _winapi.CloseHandle(ours)
            raise
        finally:
            _winapi.CloseHandle(theirs)
        return Connection(ours)

    def stop(self) -> None:
        pass
