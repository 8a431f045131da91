"""A holder's life: it waits for one command, holds it, and exits."""

import _winapi
import os
import sys
import time
from contextlib import suppress

from .. import record as records
from ..holding import claim, note_failed_start
from ..spec import Spec
from . import console, spawn
from .hold import Hold, wait
from .streams import Listener, Peer

_FAREWELL_SECONDS = 2.0


def main() -> None:
    """Arguments: the handles of its connection to the daemon, and of the daemon's log."""
    handle, log = map(int, sys.argv[1:])
    for inherited in (handle, log):
        os.set_handle_inheritable(inherited, False)
    console.prepare()
    home = Peer(handle)
    try:
        while True:
            home.receive()
            while home.messages:
                if (request := home.messages.popleft()).get("op") == "start":
                    _hold(request["spec"], home)
                    return
            if home.closed:
                return
            wait(home.events(), None)
    except Exception as error:
        _winapi.WriteFile(log, f"holder {os.getpid()} broke: {error!r}\n".encode(errors="replace"))
    finally:
        os._exit(0)


def _hold(spec: Spec, home: Peer) -> None:
    record = records.blank(time.time())
    peers = [home]
    status = -1
    try:
        status = records.open_status(spec["folder"])
        claim(status, spec, home)
        listener = Listener(os.path.join(spec["folder"], records.SOCKET))
        records.write(status, record)
        if spec.get("synced"):
            records.sync(status, spec["folder"])
        child = spawn.start(spec)
    except Exception as error:
        note_failed_start(status, record, spec, error)
    else:
        try:
            peers = Hold(spec, child, status, record, home).run(listener)
        except Exception as error:
            record["trouble"] = repr(error)[:300]
            records.write(status, record)
            raise
    with suppress(OSError):
        os.close(status)
    for peer in peers:
        peer.send({"state": record, "done": True})
        if peer.pending:
            wait(peer.events(), _FAREWELL_SECONDS)
