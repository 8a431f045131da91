"""What a tool is given, and what it gives back."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct

from bide.core.arguments import check_text
from bide.core.caller import Caller
from bide.core.clock import Clock
from bide.core.errors import Refusal, shown
from bide.core.settings import Settings
from bide.policy.approvals import Approvals
from bide.policy.gate import Gate
from bide.schedule.scheduler import Scheduler
from bide.sessions.manager import Sessions
from bide.store.store import Store
from bide.system import caller_paths
from bide.system.paths import Paths, comparable, home_in
from bide.system.sandbox import within
from bide.wakes.leases import Reader

_T = TypeVar("_T")


@dataclass(frozen=True)
class Services:
    paths: Paths
    store: Store
    clock: Clock
    gate: Gate
    approvals: Approvals
    sessions: Sessions
    scheduler: Scheduler


@dataclass(frozen=True)
class ToolCall:
    services: Services
    caller: Caller
    settings: Settings
    key: str  # the same when a call is repeated because its reply was lost
    connection: Reader
    waits_only: bool = False  # its host asked nobody, since it was approved for waiting alone

    def now(self) -> float:
        return self.services.clock.now()

    @property
    def text_room(self) -> int:
        """How much output fits in a result's text, beside what bide says about it."""
        limit = self.settings.tools.exec.pending_max_output_chars
        return limit - min(400, limit // 4)

    async def touch(self, name: str | None, function: Callable[[], _T]) -> _T:
        """Run what touches the caller's directory, and any path that the call names, in the pool for such paths."""
        cwd = self.caller.place.cwd
        return await caller_paths.run(f"{cwd}/{name}" if name else cwd, function)

    async def own_directory(self) -> str:
        return await self.touch(None, lambda: self.directory(None))

    def directory(self, workdir: str | None) -> str:
        """This and `path` belong inside `touch`."""
        check_text(workdir or "", "workdir")
        if not workdir and not self.caller.place.cwd:
            raise Refusal("the current directory has been deleted. Change to another, or give workdir.")
        path = self.path(workdir or ".")
        if not os.path.isdir(path):
            raise Refusal(f"workdir {shown(path, 500)} is not a directory. Create it, or give another.")
        return path

    def path(self, name: str) -> str:
        """As the caller would read it."""
        place = self.caller.place
        if within(name, "~") and (home := home_in(place.env)):
            name = home + name[1:]
        path = os.path.join(place.cwd or "/", name)
        return os.path.realpath(path) if ".." in comparable(path).split("/") else os.path.normpath(path)


class Receipt(Struct, frozen=True, omit_defaults=True):
    """What a result showed of a session. The caller hands it back once the result is safely with it."""

    session: str
    cursor: int | None = None
    exit_seen: bool = False
    asked: int | None = None
    discard: bool = False


class Result(NamedTuple):
    text: str
    details: dict[str, Any]
    receipt: Receipt | None = None

    def public(self) -> dict[str, Any]:
        return {"content": [{"type": "text", "text": self.text}], "details": self.details}


def paragraphs(*parts: object) -> str:
    return "\n".join(part.removesuffix("\n") for part in parts if isinstance(part, str) and part)


def check_size(cols: int, rows: int) -> None:
    for name, value in (("cols", cols), ("rows", rows)):
        if not 2 <= value <= 1000:
            raise Refusal(f"{name} is {value}. Give a size from 2 to 1000.")
