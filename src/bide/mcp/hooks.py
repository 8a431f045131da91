"""`bide mcp --hook`, which hosts run at every turn, so this imports little."""

import sys

from bide.client.sync import Client
from bide.core.errors import BideError
from bide.hosts.base import WakeableHost, owner_of
from bide.protocol import host_ops


def run(host: WakeableHost) -> int:
    """Never exits 2 for a fault, since that would wake Claude Code, or block its call."""
    try:
        return host.hook(lambda conversation: _Link(owner_of(host.name, conversation)))
    except BideError as error:
        print(f"bide: {error}", file=sys.stderr)
    except (ValueError, LookupError, TypeError) as error:
        print(f"bide: --hook is for {host.name} to run, and its input was not as expected: {error!r}.", file=sys.stderr)
    return 1


class _Link:
    def __init__(self, owner: str) -> None:
        self._client = Client(owner, actor="mcp")
        self._taken: list[str] = []

    def present(self, pid: int, attended: bool, mode: str) -> None:
        self._client.send(host_ops.present(pid=pid, attended=attended, mode=mode, restricted=False))

    def left(self, pid: int) -> None:
        self._client.send(host_ops.left(pid=pid))

    def listen(self) -> str:
        batch = self._client.send(host_ops.listen())
        self._taken = [wake["id"] for wake in batch["wakes"]]
        return batch["text"]

    def delivered(self) -> None:
        self._client.ack(*self._taken)
