"""What every place to run commands provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, Protocol

from bide.core.approvals import Subject
from bide.core.caller import Caller
from bide.core.settings import Settings
from bide.holder.record import Record
from bide.sessions.launch import Launch
from bide.sessions.link import Link

if TYPE_CHECKING:
    from bide.sessions.session import Session


class Call(Protocol):
    """The request that asks for a command."""

    @property
    def caller(self) -> Caller: ...

    @property
    def settings(self) -> Settings: ...

    def path(self, name: str) -> str: ...

    def directory(self, workdir: str | None) -> str: ...


class Folders(NamedTuple):
    cwd: str
    project: str = ""  # what the command may write, at a site that limits that


class LastWord(NamedTuple):
    """What is known of a session whose holder is gone."""

    record: Record
    lost: str = ""  # why it has no exit, if the site knows better than the record


class Site(ABC):
    name: str  # see `core/sites.py`
    label = ""  # names another machine in a sentence, as in "on node build"

    @abstractmethod
    def folders(self, call: Call, workdir: str | None) -> Folders:
        """Where the call's command would run. Refuses if it cannot."""

    @abstractmethod
    async def start(self, session: "Session", launch: Launch) -> Link:
        """Tell a holder to run it. If this raises, no holder has been told anything."""

    @abstractmethod
    async def find(self, session: "Session") -> Link | LastWord:
        """Reconnect to its holder, however long that takes, or learn how it ended."""

    @abstractmethod
    async def kill_strays(self, session: "Session") -> int:
        """Kill and count what a holder that died has left."""

    def prepare(self, launch: Launch) -> Launch:
        """Do all that touches the caller's paths, in the pool for those. Refuses a launch that cannot work."""
        return launch

    def retire(self, link: Link, record: Record) -> None:
        """Let go of a holder whose command is over."""
        link.close()

    def release(self, session: "Session") -> None:
        """Free what the site keeps of a session, once its end is stored."""
        return

    def fields(self) -> dict[str, str]:
        """How results name it."""
        return {"host": self.name}

    def failure_hint(self, session: "Session", output: str) -> str:
        """Advice for a command that failed, if the site may be the cause."""
        return ""

    def fails_for_good(self, error: str) -> bool:
        """Whether a command that could not start, with this error, would fare no better later."""
        return False

    # Only a site on another machine can be away.

    async def reach(self) -> None:
        """Raises `NodeUnreachable` if it is away."""
        return

    async def check_directory(self, cwd: str, env: Mapping[str, str]) -> None:
        """Refuse a directory that `folders` could not check from here."""
        return

    def hurry(self, env: Mapping[str, str]) -> None:
        """Somebody with this environment is asking after it, so if it is away, try it again soon."""
        return


class Destination(NamedTuple):
    site: Site
    cwd: str
    project: str = ""  # what the sandbox lets it write
    elevated: bool = False  # it leaves an enabled sandbox

    def subject(self, command: str, env: Mapping[str, str], *, repeats: bool = False) -> Subject:
        return Subject(
            kind="command",
            text=command,
            cwd=self.cwd,
            env=dict(env),
            site=self.site.name,
            repeats=repeats,
            elevated=self.elevated,
        )
