"""Finds the daemon, and makes sure that it is one that this client should talk to."""

from bide.client.hello import greet, should_replace
from bide.core.errors import DaemonError
from bide.core.version import PROTOCOL
from bide.system import sockets
from bide.system.paths import Paths


def connect(paths: Paths) -> sockets.Connection:
    """Connect to the daemon, starting it if need be."""
    found = greet(paths)
    if not found or should_replace(found[1]):
        from bide.client.launch import start_daemon

        if found:
            found[0].close()
        found = start_daemon(paths)
    connection, hello = found
    if hello["protocol"] != PROTOCOL:
        connection.close()
        raise DaemonError(
            f"the running daemon is bide {hello['version']} from {hello['installation']}, which this bide cannot "
            "talk to. Use that one, or run `bide daemon start --take-over`."
        )
    return connection
