"""Opens a connection to the running daemon, which says what it is."""

from __future__ import annotations

import json

from bide.core.errors import DaemonError
from bide.core.version import build, installation
from bide.system import sockets, standing
from bide.system.paths import Paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SLOW_SECONDS, _HELLO_SECONDS = 2.0, 28.0


def read_line(connection: sockets.Connection) -> bytes:
    """Only one reply is ever in flight, so a line end can only come last."""
    pieces = [connection.recv(1 << 16)]
    while pieces[-1] and not pieces[-1].endswith(b"\n"):
        pieces.append(connection.recv(1 << 20))
    if not pieces[-1]:
        raise ConnectionResetError
    return b"".join(pieces)


def greet(paths: Paths) -> tuple[sockets.Connection, dict[str, Any]] | None:
    """A connection to the running daemon, and what it says of itself. None if there is none."""
    connection = None
    try:
        connection = sockets.connect(paths.socket)
        connection.settimeout(_SLOW_SECONDS)
        connection.sendall(b'{"op":"hello"}\n')
        try:
            line = read_line(connection)
        except TimeoutError:
            from bide.client import remains

            if remains.clear(paths):
                raise ConnectionResetError from None
            connection.settimeout(_HELLO_SECONDS)
            line = read_line(connection)
        hello = json.loads(line)["result"]
        connection.settimeout(None)
    except (OSError, ValueError, LookupError, TypeError) as error:
        if connection:
            connection.close()
        if isinstance(error, FileNotFoundError | NotADirectoryError | ConnectionError):
            return None
        fix = "`bide daemon stop` ends it." if isinstance(error, TimeoutError) else "Check BIDE_HOME."
        raise DaemonError(f"the daemon at {paths.socket} does not answer: {error}. {fix}") from None
    return connection, hello


def should_replace(hello: dict[str, Any]) -> bool:
    """Whether this client starts another in its place: it is outdated, or was started by a more confined client."""
    if hello["installation"] != installation():
        return False
    return outdated(hello) or ("standing" in hello and standing.is_freer_than(hello["standing"]))


def outdated(hello: dict[str, Any]) -> bool:
    """Whether it is an older daemon of this same installation, which a client replaces by itself."""
    return bool(hello["installation"] == installation() and hello["build"] < build())
