"""Finds the daemon, and makes sure that it is one that this client should talk to."""

from __future__ import annotations

import json
import socket

from bide.core.errors import DaemonError
from bide.core.paths import Paths, short_path
from bide.core.version import PROTOCOL, build, installation

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_HELLO_SECONDS = 30.0


def read_line(connection: socket.socket) -> bytes:
    """Only one reply is ever in flight, so a line end can only come last."""
    pieces = [connection.recv(1 << 16)]
    while pieces[-1] and not pieces[-1].endswith(b"\n"):
        pieces.append(connection.recv(1 << 20))
    if not pieces[-1]:
        raise ConnectionResetError
    return b"".join(pieces)


def greet(paths: Paths) -> tuple[socket.socket, dict[str, Any]] | None:
    """A connection to the running daemon, and what it says of itself. None if there is none."""
    connection = socket.socket(socket.AF_UNIX)
    try:
        with short_path(paths.socket) as path:
            connection.connect(path)
        connection.settimeout(_HELLO_SECONDS)
        connection.sendall(b'{"op":"hello"}\n')
        hello = json.loads(read_line(connection))["result"]
        connection.settimeout(None)
    except (FileNotFoundError, NotADirectoryError, ConnectionError):
        connection.close()
        return None
    except (OSError, ValueError, LookupError, TypeError) as error:
        connection.close()
        fix = "`bide daemon stop` ends it." if isinstance(error, TimeoutError) else "Check BIDE_HOME."
        raise DaemonError(f"the daemon at {paths.socket} does not answer: {error}. {fix}") from None
    return connection, hello


def outdated(hello: dict[str, Any]) -> bool:
    """Whether it is an older daemon of this same installation, which a client replaces by itself."""
    return bool(hello["installation"] == installation() and hello["build"] < build())


def connect(paths: Paths) -> socket.socket:
    """Connect to the daemon, starting it if need be."""
    found = greet(paths)
    if not found or outdated(found[1]):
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
