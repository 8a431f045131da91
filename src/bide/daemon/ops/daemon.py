"""Operations on the daemon itself, and on its cluster."""

import os
from contextlib import suppress

from bide.core.version import VERSION, installation
from bide.daemon.operations import Request, handles
from bide.protocol import daemon_ops
from bide.protocol.daemon_ops import ClusterStatus, DaemonStatus
from bide.store.database import TransientError


@handles(daemon_ops.status)
async def status(request: Request) -> DaemonStatus:
    app = request.app
    pending, waiting = None, {}
    with suppress(TransientError):  # the daemon is running, whatever has become of its cluster's database
        pending, waiting = app.store.jobs.pending_count(), app.store.wakes.waiting_counts()
    return {
        "running": True,
        "pid": os.getpid(),
        "version": VERSION,
        "busy": app.sessions.busy(),
        "pendingJobs": pending,
        "waitingWakes": waiting,
        "installation": installation(),
    }


@handles(daemon_ops.drain)
async def drain(request: Request, seconds: float | None = None) -> int:
    await request.app.sessions.drain(seconds)
    return request.app.sessions.busy()


@handles(daemon_ops.cluster_status)
async def cluster_status(request: Request) -> ClusterStatus:
    return await request.app.backend.status(request.app.settings.last_good({}).cluster)
