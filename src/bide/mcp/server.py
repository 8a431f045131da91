"""The MCP server, on stdio. It takes over from `opening.py`."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import anyio
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel.server import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

from bide.core.errors import BideError
from bide.core.version import VERSION
from bide.hosts.guidance import INSTRUCTIONS
from bide.mcp import listing
from bide.mcp.callers import ServerOptions, identify, what_is_shown
from bide.mcp.calls import HostCall, Settling
from bide.mcp.opening import REPLAYED, TASKS
from bide.mcp.project import hosts_project
from bide.mcp.results import answer
from bide.mcp.tasks import ParkTasks, TaskParams, declares_tasks


class Front:
    def __init__(self, options: ServerOptions) -> None:
        self._options = options
        self._settling = Settling()
        self._tasks = ParkTasks(options, self._settling)

    async def serve(self, unread: list[bytes]) -> None:
        """`unread` are lines that have been taken from stdin already."""
        server: Server[Any] = Server("bide", version=VERSION, instructions=INSTRUCTIONS, on_list_tools=self._list)
        server.extensions[TASKS] = {}
        server.add_request_handler("tools/call", types.CallToolRequestParams, self._call)
        server.add_request_handler("tasks/get", TaskParams, self._tasks.get)
        server.add_request_handler("tasks/update", TaskParams, self._tasks.update)
        server.add_request_handler("tasks/cancel", TaskParams, self._tasks.cancel)
        try:
            async with stdio_server(cast(Any, _lines(unread)), cast(Any, _Output())) as (reader, writer):
                await server.run(reader, writer, server.create_initialization_options(extensions={}))
        finally:
            await self._tasks.close()
            await self._settling.wait()

    async def _list(self, context: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        try:
            definitions = await asyncio.to_thread(listing.fetch, self._options.project)
        except BideError as error:
            raise MCPError(types.INTERNAL_ERROR, f"bide: {error}") from None
        tools = listing.tools(definitions, self._options.waits_only)
        return types.ListToolsResult(tools=[types.Tool.model_validate(tool) for tool in tools])

    async def _call(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult | dict[str, Any]:
        await self._settling.wait()
        await self._tasks.carry_out_cancellations()
        args, hello = dict(params.arguments or {}), context.session.client_params
        options, meta = self._options, context.meta or {}
        if options.roots:
            options = replace(options, project=await hosts_project(context.session) or options.project)
        conversation = identify(options, hello.client_info.name if hello else "", meta, args)
        call = HostCall(options, conversation, context.session.report_progress, declares_tasks(context))
        with self._settling.of(call):
            result = await call.run(params.name.removeprefix("@"), args)
            if call.is_task:
                with suppress(MCPError):  # the park is made, and its wake finds another way
                    return await self._tasks.create(result["details"]["token"])
        return answer(result, what_is_shown(options, conversation.host, meta))


async def _lines(unread: list[bytes]) -> AsyncIterator[str]:
    for line in unread:
        yield line.decode(errors="replace")
    async for line in anyio.wrap_file(sys.stdin.buffer):
        yield line.decode(errors="replace")


class _Output:
    """Stdout, without the second answer to a request that was replayed."""

    def __init__(self) -> None:
        self._stream = anyio.wrap_file(sys.stdout.buffer)

    async def write(self, line: str) -> None:
        if f'"id":"{REPLAYED}"' not in line[:60]:
            await self._stream.write(line.encode())

    async def flush(self) -> None:
        await self._stream.flush()
