"""Shows a conversation as JSON lines, or not at all."""

import json
from typing import IO, Any

import msgspec

from bide.agent.display import Answer, Compacting, Progress, Retrying, Spent
from bide.core.journal import Call
from bide.protocol.views import ApprovalView, Details, WakeView

_DETAILS = ("exitCode", "sessionId", "error", "path", "diff")


class Events:
    """Each event as one JSON line, or as nothing."""

    def __init__(self, stream: IO[str] | None) -> None:
        self._stream = stream

    def emit(self, kind: str, **fields: Any) -> None:
        if self._stream:
            print(json.dumps({"type": kind, **fields}), file=self._stream, flush=True)

    def progress(self, news: Progress) -> None:
        if isinstance(news, Spent | Compacting | Retrying):
            fields = msgspec.to_builtins(news)
            self.emit(fields.pop("type"), **fields)

    def text(self, piece: str) -> None:
        pass

    def replied(self, text: str) -> None:
        if text:
            self.emit("text", text=text)

    def calling(self, call: Call) -> None:
        self.emit("call", name=call.name, arguments=call.args)

    def answered(self, text: str, details: Details) -> None:
        self.emit("result", text=text, status=details["status"], **{k: v for k, v in details.items() if k in _DETAILS})

    def parked(self, text: str, token: str) -> None:
        self.emit("parked", text=text, token=token)

    def woke(self, wake: WakeView) -> None:
        self.emit("wake", wake=wake)

    def notice(self, text: str) -> None:
        self.emit("notice", text=text)

    async def ask(self, approval: ApprovalView) -> Answer | None:
        self.emit("approval", approval=approval)
        return None
