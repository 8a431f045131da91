"""Connections to the daemon and to holders, over Unix sockets. Every command imports this."""

from __future__ import annotations

import _socket
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from socket import socket as Connection
else:

    class Connection(_socket.socket):
        """Importing `socket` for its subclass would add a tenth to the time of a command."""

        def __enter__(self):
            return self

        def __exit__(self, *_):
            self.close()


__all__ = ["Connection", "bind", "connect"]

_PATH_LIMIT = 100


def connect(path: str, timeout: float | None = None) -> Connection:
    connection = Connection(_socket.AF_UNIX)
    try:
        connection.settimeout(timeout)
        _by_short_name(path, connection.connect)
    except BaseException:
        connection.close()
        raise
    return connection


def bind(path: str) -> Connection:
    """In the place of any socket that is there."""
    if os.path.lexists(path):
        os.unlink(path)
    listener = Connection(_socket.AF_UNIX)
    _by_short_name(path, listener.bind)
    os.chmod(path, 0o600)
    return listener


def _by_short_name(path: str, use: Callable[[str], None]) -> None:
    """Call `use` with a name for `path` that fits in a socket's address, however deep the folder is."""
    if len(os.fsencode(path)) <= _PATH_LIMIT:
        use(path)
        return
    folder, name = os.path.split(path)
    link = f"/tmp/bide-{os.urandom(12).hex()}"  # not TMPDIR, which can be long as well
    os.symlink(folder, link)
    try:
        use(os.path.join(link, name))
    finally:
        os.unlink(link)
