"""Finds the host's project, for a server that is started elsewhere, as an Agent Plugin's is in its own folder."""

import os
from contextlib import suppress
from urllib.parse import urlsplit
from urllib.request import url2pathname

import anyio
from mcp import types
from mcp.server.session import ServerSession
from mcp.shared.exceptions import MCPError

from bide.system import processes
from bide.system.starter import starter_pid

_ANSWER_SECONDS = 10.0


async def hosts_project(session: ServerSession) -> str | None:
    """Its first root that is a folder here, or else its working directory."""
    folders = []
    if session.client_capabilities and session.client_capabilities.roots is not None:
        with suppress(MCPError), anyio.move_on_after(_ANSWER_SECONDS):
            listed = await session.send_request(types.ListRootsRequest(), types.ListRootsResult)
            folders = [url2pathname(urlsplit(str(root.uri)).path) for root in listed.roots]
    folders.append(processes.working_directory(starter_pid()))
    return next((os.path.realpath(folder) for folder in folders if os.path.isdir(folder)), None)
