"""For those who only look, and must not start the daemon: that would set overdue parks going."""

from bide.client.hello import greet, outdated
from bide.client.sync import Client
from bide.core.errors import DaemonError
from bide.core.version import PROTOCOL
from bide.system import sockets
from bide.system.paths import Paths


class NotRunning(DaemonError):
    pass


def connect_if_running(paths: Paths) -> sockets.Connection:
    if found := greet(paths):
        connection, hello = found
        if hello["protocol"] == PROTOCOL and not outdated(hello):
            return connection
        connection.close()
        raise NotRunning("the daemon is another version of bide")
    raise NotRunning("the daemon is not running")


class PassiveClient(Client):
    def _connect(self) -> sockets.Connection:
        return connect_if_running(self.paths)
