"""One command as the daemon knows it: its stored row, its holder's latest word, and the link to that holder."""

import asyncio
import base64
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from bide.core.errors import Refusal
from bide.core.sessions import Ending, SessionRow
from bide.core.sites import is_remote
from bide.core.states import SessionStatus
from bide.core.tasks import Topics
from bide.holder.record import Record
from bide.holder.spec import Spec
from bide.secrets.masking import Masker
from bide.secrets.sealing import Sealer
from bide.sessions import secrets
from bide.sessions.link import Gone, Link, Unanswered
from bide.sessions.output import Output
from bide.sessions.rawlog import LineIndex, RawLog
from bide.sessions.starts import Attempts
from bide.system import signals
from bide.wakes.leases import Reader

if TYPE_CHECKING:
    from bide.sessions.sites.base import Site

T = TypeVar("T")
_QUICK_BYTES = 1 << 13  # reading this much costs less than going to a thread
_HOLDER_PATIENCE = 5.0


class Session:
    def __init__(self, row: SessionRow, folder: str, site: "Site", record: Record, sealer: Sealer) -> None:
        self.site = site
        self.row = row
        self.sealer = sealer
        self.id = row.id
        self.folder = folder
        self.record = record
        self.link: Link | None = None
        self.attempts: Attempts | None = None  # to start it, until it has started
        self.starting: asyncio.Task[None] | None = None  # an attempt that has yet to tell any holder
        self.unreachable = ""  # why its node is away, while it is
        self.draining = False  # it has ended on its node, and the last of its output is on the way
        self.killed = False  # a kill has been asked for, so it must not be started again
        self.waiters = 0
        self.people = 0  # who are attached
        self.labelled = False
        self.attendant: Reader | None = None  # the connection of a foreground session's caller
        self.attended_at = 0.0
        self._changes = Topics()
        self._index: LineIndex = [(0, 0)]
        self._index_lock = asyncio.Lock()
        self._watching: int | None = None

    @cached_property
    def masker(self) -> Masker:
        return secrets.recall(self.row, self.sealer)

    @property
    def remote(self) -> bool:
        return is_remote(self.row.site)

    @property
    def status(self) -> SessionStatus:
        return self.row.ending.status if self.row.ending else "running"

    @property
    def stdin_writable(self) -> bool:
        return not self.row.ending and not self.unreachable and self.record["stdin"]

    @property
    def blocked(self) -> bool:
        """Whether it is known to be waiting for input."""
        reading = self.record["reading"]
        asking = reading == "blocked" or (reading == "unknown" and self.record["secret"])
        return self.stdin_writable and asking

    @property
    def newly_blocked(self) -> bool:
        """Whether it is waiting for input, and its owner has not been told so since the last."""
        return self.blocked and self.row.asked < self.record["inputs"]

    @property
    def needs_human(self) -> bool:
        return self.blocked and self.record["secret"]

    @property
    def leftovers(self) -> int:
        return self.record["leftovers"] if self.row.held else 0

    @property
    def can_print(self) -> bool:
        return self.row.held and not self.record.get("outputClosed")

    def waiting_for_input(self, now: float, idle_ms: int) -> bool:
        idle = now - self.record["activeAt"] >= idle_ms / 1000
        return self.blocked or (self.stdin_writable and self.record["reading"] == "unknown" and idle)

    @contextmanager
    def awaited(self, counts: bool = True) -> Iterator[None]:
        """For the length of a call that will itself report the exit, if it comes."""
        self.waiters += counts
        try:
            yield
        finally:
            self.waiters -= counts

    def changed(self) -> None:
        self._changes.notify("")

    async def until(self, condition: Callable[[], object], seconds: float | None) -> bool:
        return bool(condition()) or await self._changes.until("", condition, seconds)

    async def output_after(
        self, offset: int, seconds: float | None, or_else: Callable[[], object] = lambda: False
    ) -> bool:
        """Wait until there is output past `offset`, or no more can come, or `or_else` holds."""

        def arrived() -> bool:
            if self.record["size"] > offset or not self.row.held or or_else():
                return True
            # A holder says nothing of output until it is asked, so a flood costs the daemon nothing.
            if self.link and (self._watching is None or self._watching < self.record["size"]):
                self._watching = self.record["size"]
                self.link.tell("watch", id=0, offset=self._watching)
            return False

        return await self.until(arrived, seconds)

    def order(self, spec: Spec, folder: str) -> Spec:
        """The spec as a holder is given it, for this attempt."""
        spec = spec | {"folder": folder, "synced": self.row.synced, "repeated": not self.row.launch}
        if token := self.record.get("unstarted"):
            spec["replaces"] = token
        return spec

    def attach(self, link: Link) -> None:
        self.link = link
        self._watching = None

    async def ask(self, op: str, **fields: Any) -> None:
        await self.until(lambda: self.link or self.unreachable or not self.row.held, _HOLDER_PATIENCE)
        if self.remote and self.row.held and (self.unreachable or not self.link):
            self.unreachable = self.unreachable or "ssh is still connecting"
            raise Gone(f"{self.site.label} is unreachable ({self.unreachable})")
        if not self.link:
            raise Gone("it has ended" if self.row.ending else "its holder does not answer")
        try:
            # Sent before anything else can run: a holder that has finished may be given another command.
            async with asyncio.timeout(_HOLDER_PATIENCE):
                await self.link.ask(op, **fields)
        except TimeoutError:
            if not self.remote:
                raise Gone("its holder does not answer; has it been stopped?") from None
            self.unreachable = "it does not answer"  # until the late answer comes
            self.changed()
        except Gone:
            if not self.unreachable:
                raise
        else:
            return
        raise Unanswered(f"{self.site.label} is unreachable ({self.unreachable})")

    async def until_reachable(self, seconds: float | None) -> bool:
        return await self.until(lambda: not self.row.held or (self.link and not self.unreachable), seconds)

    async def refresh(self) -> None:
        if self.row.held:
            with suppress(Gone):
                await self.ask("status")

    async def write(self, data: bytes, key: str, *, eof: bool = False, person: bool = False) -> None:
        def arrived() -> bool:
            """The input may be what ended the command, and the call a repeat whose first answer was lost."""
            return self.record.get("inputKey") == key[-64:]

        if arrived():
            return
        if self.row.ending:
            raise Refusal(f"session {self.id} has ended ({self.status}), so it takes no input.")
        try:
            await self.ask("write", data=base64.b64encode(data).decode(), eof=eof, key=key, person=person)
        except Unanswered as error:
            advice = "Look at its output once the node is back, before you send it again."
            raise Refusal(f"session {self.id} may or may not have had the input: {error}. {advice}") from None
        except (Gone, Refusal) as error:
            if arrived():
                return
            closed = "input is closed" in str(error) and not self.record["inputs"]
            fix = " To give a command input, start it with stdin: true." if closed else ""
            raise Refusal(f"nothing was sent to session {self.id}: {error}.{fix}") from None

    def read_now(self, reader: Callable[[Output], T]) -> T:
        """For readers that take little, however large the log is."""
        with self._open_log() as log:
            return reader(Output(log, not self.row.held, self.row.cols, self.masker))

    async def read(self, reader: Callable[[Output], T]) -> T:
        if not self.row.held and self.record["size"] <= _QUICK_BYTES:
            return self.read_now(reader)
        return await asyncio.to_thread(self.read_now, reader)

    async def read_lines(self, reader: Callable[[Output], T]) -> T:
        """For readers that go by line number. They share an index, so that lines are counted only once."""
        index, final = list(self._index), not self.row.held

        def work() -> T:
            with self._open_log(index) as log:
                return reader(Output(log, final, self.row.cols, self.masker))

        async with self._index_lock:  # one scan at a time, so that one session cannot take every thread
            result = await asyncio.to_thread(work)
        self._index = index
        return result

    def _open_log(self, index: LineIndex | None = None) -> RawLog:
        return RawLog(self.folder, index, 0 if self.remote else self.record["size"])  # a node's may be on its way


def ending_of(record: Record, now: float, lost: str = "") -> Ending:
    """How a command ended, by its holder's record."""
    exit_ = record["exit"]
    if not exit_:
        return Ending("lost", now, detail=lost or _why_lost(record))
    at, code, number, detail = exit_["at"], exit_["code"], exit_["signal"] or exit_.get("sent"), exit_.get("error", "")
    name = signal_name(number) if number else None
    match exit_["cause"]:
        case "kill":
            return Ending("killed", at, code, name)
        case "timeout":
            return Ending("failed", at, code, name, "timeout", detail)
        case "spawn":
            return Ending("failed", at, failure="spawn", detail=detail)
    if name:
        return Ending("failed", at, None, name, "signal", detail)
    if code in (126, 127):
        return Ending("failed", at, code, None, "not-found" if code == 127 else "not-executable", detail)
    return Ending("completed", at, code, detail=detail)


def _why_lost(record: Record) -> str:
    cause = f"Its holder broke ({record['trouble']})" if "trouble" in record else ""
    if record["pid"]:
        return f"{cause or 'Its holder died or the machine restarted'}, so its exit status is unknown."
    return f"{cause or 'Its holder died, or its record is gone'}. It may have run, so check what it did."


def signal_name(number: int) -> str:
    try:
        return signals.Signal(number).name
    except ValueError:
        return f"SIG{number}"
