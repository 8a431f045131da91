"""Operations on the cluster."""

from typing import Any

from bide.daemon.operations import Request, operation


@operation("cluster.status")
async def status(request: Request) -> dict[str, Any]:
    """`outdated` says that the settings under `cluster` have changed since the daemon started."""
    backend = request.app.backend
    view = await backend.member.view() if backend.member else {"machine": None}
    return view | {"outdated": request.app.settings.last_good({}).cluster != backend.settings}
