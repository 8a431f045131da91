"""A park as a task of MCP's Tasks extension, which the host shows, polls and can cancel. Its id is the park's token."""

import asyncio
from contextlib import suppress
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError

from bide.client.aio import AsyncClient
from bide.core.errors import BideError, Refusal
from bide.core.tasks import Tasks
from bide.mcp.callers import HostConversation, ServerOptions
from bide.mcp.calls import HostCall, Settling
from bide.mcp.opening import TASKS
from bide.mcp.results import answer
from bide.protocol import host_ops
from bide.protocol.job_ops import JobView

Json = dict[str, Any]

_POLL_MS = 2000
_MISSING_CAPABILITY = -32021
_EXIT_SECONDS = 20.0


class TaskParams(types.RequestParams):
    task_id: str


def declares_tasks(context: ServerRequestContext[Any]) -> bool:
    meta: Json = dict(context.meta or {})
    return TASKS in (meta.get("io.modelcontextprotocol/clientCapabilities", {}).get("extensions") or {})


class ParkTasks:
    def __init__(self, options: ServerOptions, settling: Settling) -> None:
        self._options = options
        self._settling = settling
        self._ended: dict[str, Json] = {}  # a task that has ended must go on saying the same
        self._cancelling: set[str] = set()
        self._timers = Tasks()

    async def create(self, token: str) -> Json:
        return _task(await self._find(token), "working") | {"resultType": "task"}

    async def get(self, context: ServerRequestContext[Any], params: TaskParams) -> Json:
        _require_tasks(context)
        await self._carry_out(params.task_id)  # and no other: the host may be part of the way through its exit
        if params.task_id in self._ended:
            return self._ended[params.task_id]
        view = await self._find(params.task_id)
        if not view["endedAt"]:
            return _task(view, "working")
        if view["status"] == "cancelled":
            return _task(view, "cancelled")
        call = HostCall(self._options, HostConversation(self._options.host or "", view["owner"]))
        with self._settling.of(call):
            try:
                result = await call.outcome(view)
            except BideError as error:
                raise MCPError(types.INTERNAL_ERROR, f"bide: {error}") from None
        shown = answer(result, "both").model_dump(by_alias=True, exclude_none=True, mode="json")
        return self._ended.setdefault(params.task_id, _task(view, "completed") | {"result": shown})

    async def update(self, context: ServerRequestContext[Any], params: TaskParams) -> Json:
        """A park asks for no input, so there is none to take."""
        _require_tasks(context)
        await self._find(params.task_id)
        return {}

    async def cancel(self, context: ServerRequestContext[Any], params: TaskParams) -> Json:
        """A host also cancels its tasks as it exits, which a park must outlive. So this waits to see that it stays."""
        _require_tasks(context)
        await self._find(params.task_id)
        self._cancelling.add(params.task_id)
        self._timers.spawn(self._cancel_later(params.task_id))
        return {}

    async def carry_out_cancellations(self) -> None:
        for token in list(self._cancelling):
            await self._carry_out(token)

    async def close(self) -> None:
        await self._timers.stop()

    async def _cancel_later(self, token: str) -> None:
        await asyncio.sleep(_EXIT_SECONDS)
        await self._carry_out(token)

    async def _carry_out(self, token: str) -> None:
        if token in self._cancelling:
            with suppress(BideError):
                async with AsyncClient(cwd=self._options.project, actor="mcp") as client:
                    await client.send(host_ops.cancel_task(token=token))
            self._cancelling.discard(token)

    async def _find(self, token: str) -> JobView:
        try:
            async with AsyncClient(cwd=self._options.project, actor="mcp") as client:
                return await client.send(host_ops.find_task(token=token))
        except BideError as error:
            code = types.INVALID_PARAMS if isinstance(error, Refusal) else types.INTERNAL_ERROR
            raise MCPError(code, f"bide: {error}") from None


def _require_tasks(context: ServerRequestContext[Any]) -> None:
    if not declares_tasks(context):
        needed: Json = {"requiredCapabilities": {"extensions": {TASKS: {}}}}
        raise MCPError(_MISSING_CAPABILITY, f"declare the extension {TASKS} to use this method", needed)


def _task(view: JobView, status: str) -> Json:
    doing = {"working": "Waiting on", "cancelled": "No longer waiting on", "completed": "Waited on"}[status]
    return {
        "taskId": view["token"],
        "status": status,
        "statusMessage": f"{doing} {view['summary']}".encode(errors="backslashreplace").decode(),
        "createdAt": view["createdAt"],
        "lastUpdatedAt": view["endedAt"] or view["createdAt"],
        "ttlMs": None,
        "pollIntervalMs": _POLL_MS,
    }
