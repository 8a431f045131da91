"""A hook's connection to the daemon, on behalf of one conversation."""

from bide.client.sync import Client
from bide.protocol import host_ops


class Link:
    def __init__(self, owner: str) -> None:
        self._client = Client(owner, actor="mcp")
        self._taken: list[str] = []

    def present(self, pid: int, attended: bool, mode: str) -> None:
        self._client.send(host_ops.present(pid=pid, attended=attended, mode=mode, restricted=False))

    def left(self, pid: int) -> None:
        self._client.send(host_ops.left(pid=pid))

    def listen(self, *, parks_only: bool = False) -> str:
        batch = self._client.send(host_ops.listen(parks_only=True) if parks_only else host_ops.listen())
        self._taken = [wake["id"] for wake in batch["wakes"]]
        return batch["text"]

    def delivered(self) -> None:
        self._client.ack(*self._taken)
