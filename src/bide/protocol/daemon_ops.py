"""Operations on the daemon itself, and on its cluster."""

from typing import NotRequired, TypedDict

from bide.protocol import op


class DaemonStatus(TypedDict):
    running: bool
    pid: int | None
    version: str
    busy: int
    pendingJobs: NotRequired[int | None]
    waitingWakes: NotRequired[dict[str, int]]  # by owner
    installation: NotRequired[str]


class MachineView(TypedDict):
    name: str
    gone: bool
    seenAt: str
    version: str
    jobs: int
    conversations: int


class ClusterStatus(TypedDict, total=False):
    machine: str | None  # None outside a cluster
    temporal: str  # "ok", or what is wrong
    database: str
    machines: list[MachineView]
    outdated: bool  # the settings under `cluster` have changed since the daemon started


@op("status", masked=False, needs_user=False, reach="none")
def status() -> DaemonStatus: ...


@op("drain", masked=False, needs_user=False, reach="none")
def drain(*, seconds: float | None = ...) -> int:
    """Wait until no session is busy. Returns how many still are."""


@op("cluster.status", masked=False, needs_user=False, reach="none")
def cluster_status() -> ClusterStatus: ...
