"""One tool call on behalf of a host's model. Nothing counts as read until `settle`."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec

from bide.client.aio import AsyncClient
from bide.client.wire import refused
from bide.core.errors import BideError, Refusal, fold
from bide.core.wakes import event
from bide.mcp.callers import HostConversation, ServerOptions, find_program
from bide.mcp.listing import PARK_CMD
from bide.protocol import host_ops, job_ops, tool_ops, wake_ops
from bide.protocol.job_ops import JobView
from bide.protocol.views import Details, ToolResult, WakeView

Json = dict[str, Any]
Progress = Callable[[float, float, str], Awaitable[None]]

_PROGRESS_SECONDS, _SETTLE_SECONDS = 10.0, 5.0
_END_TURN = "End your turn now, and do not poll. The result will come as a <bide-event> message"
_GO_ON = "Go on with other work, or end your turn. Do not poll: each event will come as a <bide-event> message."
_ASK_FOR_EVENTS = (
    "Nothing can wake you here if you end your turn. Any call to bide brings the events so far. "
    'To wait for the next, call park with {{"mode": "wait", "token": "{token}"}}.'
)


class HostCall:
    def __init__(
        self,
        options: ServerOptions,
        conversation: HostConversation,
        progress: Progress | None = None,
        has_tasks: bool = False,
    ) -> None:
        self.is_task = False  # it has made a park that the host should follow as an MCP task
        self._has_tasks = has_tasks
        self._options = options
        self._conversation = conversation
        self._progress = progress
        # Its own connection, because closing that is what gives up the wakes that this call has claimed.
        self._client = AsyncClient(conversation.owner, cwd=options.project, actor="mcp")
        self._receipt: object = None
        self._wakes: list[WakeView] = []
        self._awaited: str | None = None

    async def run(self, name: str, args: Json) -> ToolResult:
        """The tool's result, with any waiting wakes after its text and under `details.wakes`."""
        try:
            promise = await self._promise()
            if fold(name) == "park" or name == PARK_CMD:
                result = await self._park(args, promise, self._options.waits_only and name != PARK_CMD)
            else:
                message = tool_ops.call(name=name, args=self._within_patience(args))
                reply = await self._client.exchange(message.op, message.args)
                result, self._receipt = reply["result"], reply.get("receipt")
        except BideError as error:
            return refused(error)
        if not self.is_task:  # which has no text for them to ride on
            with suppress(BideError):  # they stay in the inbox, and must not cost the result
                await self._add_wakes(result)
        return result

    async def outcome(self, park: JobView) -> ToolResult:
        """The result of a task whose park has ended."""
        result = _result("", Details(status="completed", outcome=park["outcome"]))
        self._awaited = park["job"]
        await self._add_wakes(result)
        told = next((wake for wake in self._wakes if wake.get("job") == park["job"]), None)
        again = f"Park {park['token']} ended earlier, and its wake has come another way. There is nothing more to do."
        result["content"][0]["text"] = (event(told["text"]) if told else again) + result["content"][0]["text"]
        return result

    async def settle(self) -> None:
        """The result is with the host. At worst, failing here tells it something twice."""
        with suppress(BideError):
            if self._receipt:
                await self._client.send(tool_ops.confirm(receipt=self._receipt))
            if self._wakes:
                await self._client.ack(*(wake["id"] for wake in self._wakes))
        self.close()

    def close(self) -> None:
        self._client.close()

    async def _promise(self) -> str | None:
        """Tell the daemon how to reach this conversation. Returns what a park may promise, if anything."""
        conversation, options = self._conversation, self._options
        if conversation.presence and conversation.id:
            reach = await self._client.send(
                host_ops.attach(
                    host=conversation.host,
                    conversation=conversation.id,
                    presence=msgspec.to_builtins(conversation.presence),
                    program=find_program(options, conversation.host, conversation.presence.pid),
                    reopen=options.reopen,
                )
            )
            if reach["closed"]:
                return f"{_END_TURN}, even if this conversation is closed by then."
            if reach["open"]:
                return f"{_END_TURN}. If this conversation is closed by then, it waits until the user resumes it."
        route = await self._client.send(wake_ops.show_route())
        if route["kind"] in ("cmd", "url"):
            return f"End your turn now, and do not poll. The wake will go to {route['target']}."
        return None

    async def _park(self, args: Json, promise: str | None, waits_only: bool) -> ToolResult:
        inner = args.get("args")
        flat = {fold(name): value for name, value in (args | (inner if isinstance(inner, dict) else {})).items()}
        if fold(str(flat.get("mode") or flat.get("cmd"))) == "wait":
            if not isinstance(flat.get("token"), str):
                raise Refusal('park: token is required for wait. Mode "list" shows the parks.')
            view = await self._client.send(host_ops.find_park(token=flat["token"]))
            details = Details(status="parked", token=view["token"], job=view["job"], resumeAt=view["resumeAt"])
            details |= {"mode": view["mode"], "note": view["note"]}
            text = f"Park {view['token']} is waiting on {view['summary']}."
            promise = None if view["endedAt"] else promise
            if view["repeat"] and not promise:
                unread = bool(view["delivery"] and view["delivery"]["state"] != "delivered")
                return await self._block(text, details, view["wakes"] - unread)
        else:
            message = (
                tool_ops.park(args=args, attended=True, waits_only=True)
                if waits_only
                else tool_ops.park(args=args, attended=True)
            )
            result = await self._client.send(message)
            text, details = result["content"][0]["text"], result["details"]
            if details["status"] != "parked":
                return result
            if details.get("repeat"):
                return _result(
                    f"{text}\n{_GO_ON if promise else _ASK_FOR_EVENTS.format(token=details['token'])}", details
                )
            if self._has_tasks and promise and (presence := self._conversation.presence) and presence.attended:
                self.is_task = await self._client.send(host_ops.follow_as_task(job=details["job"]))
        return _result(f"{text}\n{promise}", details) if promise else await self._block(text, details)

    async def _block(self, announcement: str, details: Details, after: int | None = None) -> ToolResult:
        """With `after`, a repeating park's next wake ends the wait too."""
        token, patience, began = details["token"], self._options.patience, time.monotonic()
        while True:
            left = patience - (time.monotonic() - began)
            seconds = max(min(left, _PROGRESS_SECONDS), 0)
            view = await self._client.send(job_ops.wait_for_park(job=details["job"], seconds=seconds, after=after))
            if not view or view["status"] == "cancelled":
                return _result(f"Park {token} was cancelled.", details | {"status": "cancelled"})
            if after is not None and view["wakes"] > after:  # its wakes follow this text, the last one too
                return _result(f"Park {token} has news.", details | {"status": "completed"})
            if view["endedAt"]:
                self._awaited = details["job"]
                ended = Details(status="completed", outcome=view["outcome"])
                return _result(view["wake"]["text"] if view["wake"] else f"Park {token} has ended.", details | ended)
            if left <= _PROGRESS_SECONDS:
                advice = (
                    "It is still waiting, and nothing can wake you here if you end your turn. "
                    f'To keep waiting, call park with {{"mode": "wait", "token": "{token}"}}. Do not park again. '
                    "Once it has ended, any call to bide also brings its result."
                )
                return _result(f"{announcement}\n{advice}", details)
            if self._progress:
                await self._progress(time.monotonic() - began, patience, f"Waiting on {view['summary']}")

    async def _add_wakes(self, result: ToolResult) -> None:
        batch = await self._client.send(host_ops.collect(job=self._awaited, receipt=self._receipt))
        self._wakes = batch["wakes"] + batch["told"]
        if batch["wakes"]:
            result["content"][0]["text"] += f"\n\n{batch['text']}"
            result["details"]["wakes"] = batch["wakes"]

    def _within_patience(self, args: Json) -> Json:
        """A host that gave up on the call would never learn the session's id."""
        most = self._options.patience * 1000
        named = {fold(name): value for name, value in args.items()}
        if str(named.get("awaitresults")).lower() == "true" and not named.get("background"):
            rest = {name: value for name, value in args.items() if fold(name) not in ("awaitresults", "yieldms")}
            closed = {} if "stdin" in named or named.get("pty") else {"stdin": False}  # yieldMs would open it
            return rest | closed | {"yieldMs": most}
        for name, value in args.items():
            with suppress(TypeError, ValueError, OverflowError):
                if fold(name) == "yieldms" and float(value) > most:
                    return args | {name: most}
        return args


class Settling:
    """The calls whose results have been returned, and are being counted as read."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    @contextmanager
    def of(self, call: HostCall) -> Iterator[None]:
        try:
            yield
        except BaseException:
            call.close()
            raise
        # Not awaited: a cancellation that came meanwhile would drop a result that had been counted as read.
        task = asyncio.create_task(call.settle())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def wait(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_SETTLE_SECONDS)


def _result(text: str, details: Details) -> ToolResult:
    return {"content": [{"type": "text", "text": text}], "details": details}
