"""What a route's file has to say, and what it is given."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from bide.core.approvals import Subject
from bide.core.caller import Place
from bide.core.clock import Clock
from bide.core.errors import BideError, Refusal, TemporaryRefusal
from bide.core.settings import Settings
from bide.core.settings_file import SettingsFile
from bide.core.wakes import Route, RouteSecrets, Wake
from bide.policy.gate import refuse_if_denied
from bide.schedule.http import Http
from bide.secrets.sealing import Sealer
from bide.sessions import report
from bide.sessions.manager import Sessions
from bide.sessions.session import Session
from bide.store.store import Store
from bide.wakes.inbox import Inbox


class Postponed(Exception):
    """Nothing was sent, and that does not count as an attempt. `problem` is what a person should know, if anything."""

    def __init__(self, problem: str | None) -> None:
        self.problem = problem


@dataclass(frozen=True)
class DeliveryServices:
    store: Store
    inbox: Inbox
    clock: Clock
    sessions: Sessions
    http: Http
    sealer: Sealer
    settings: SettingsFile


class Sender(ABC):
    overlaps = True  # whether a new wake may set out while an earlier one is still on its way

    def __init__(self, services: DeliveryServices) -> None:
        self._services = services

    @abstractmethod
    async def send(self, route: Route, wake: Wake) -> None:
        """Raises Postponed, or a BideError that says why the wake did not arrive."""

    async def _finish(self, session: Session, subject: str) -> None:
        """Wait for a command that was given a wake, and raise unless it succeeds."""
        await session.until(lambda: session.row.ending, None)
        assert session.row.ending
        # Left to expire rather than discarded, since the command may have started something that should live.
        self._services.sessions.confirm(session, cursor=None, exit_seen=True, asked=None)
        if session.row.ending.code != 0 or session.status != "completed":
            raise BideError(f"{subject} {report.verdict(session)}: {report.tail(session, 1)[:200]}".rstrip(": "))


class ChosenSender(Sender):
    """For a route that is set with `bide route`."""

    @abstractmethod
    async def prepare(
        self, target: str, headers: dict[str, str], place: Place, settings: Settings
    ) -> tuple[Subject, RouteSecrets]:
        """Check the target. Returns what policy must allow, labelled as the route is shown, and what to seal."""

    async def _check(self, subject: Subject, settings: Settings) -> None:
        try:
            await refuse_if_denied(subject, settings)
        except TemporaryRefusal:
            raise
        except Refusal:
            raise BideError("a deny rule now covers this route") from None


def attempt_key(wake: Wake) -> str:
    """After a restart this finds the session of the attempt that was in flight, so that it is not made twice."""
    return f"wake:{wake.id}:{wake.attempts}"
