"""bide lets an AI agent wait for free."""

from bide.core.errors import BideError, DaemonError, Refusal
from bide.core.version import VERSION as __version__

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bide.client.aio import AsyncClient
    from bide.client.sync import Client

__all__ = ["AsyncClient", "BideError", "Client", "DaemonError", "Refusal", "__version__"]

_LAZY = {"Client": "bide.client.sync", "AsyncClient": "bide.client.aio"}


def __getattr__(name: str) -> object:
    """The clients load on first use, so that a command which needs only one does not pay for asyncio."""
    if name not in _LAZY:
        raise AttributeError(f"module 'bide' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(_LAZY[name]), name)
