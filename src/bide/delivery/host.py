"""Gets wakes into the conversations of other agents.

A wake can arrive in four ways: with a tool's result, through a hook that listens inside the host, by `codex queue`,
or by reopening the conversation. Whichever starts first claims the wake, so that it arrives once.
"""

import os
from collections.abc import Callable

from bide.core.caller import Place
from bide.core.clock import Clock
from bide.core.errors import BideError
from bide.core.settings_file import SettingsFile
from bide.core.tasks import Topics
from bide.core.wakes import Route, Wake, as_events
from bide.delivery.courier import Postponed
from bide.hosts import commands
from bide.hosts.route import TITLES, HostRoute
from bide.secrets.sealing import Sealer
from bide.sessions import report
from bide.sessions.launch import Launch
from bide.sessions.manager import Sessions
from bide.sessions.session import Session
from bide.store.store import Store
from bide.wakes.inbox import Inbox, Reader

_AT_ONCE = 10
_QUEUE_SECONDS, _TURN_SECONDS = 120.0, 12 * 3600.0
_REOPEN_TRIES = 3  # each may cost a model request
_OVERDUE_SECONDS = 600.0
_LOOK_AGAIN = 5.0  # nothing announces that a host has died


class HostWakes:
    def __init__(
        self, store: Store, inbox: Inbox, clock: Clock, sessions: Sessions, sealer: Sealer, settings: SettingsFile
    ) -> None:
        self._store = store
        self._inbox = inbox
        self._clock = clock
        self._sessions = sessions
        self._sealer = sealer
        self._settings = settings
        self._claims: dict[str, Reader] = {}
        self._listeners: dict[str, Reader] = {}
        self._changes = Topics()

    def poke(self, owner: str) -> None:
        self._changes.notify(owner)

    def route(self, owner: str) -> HostRoute | None:
        route = self._store.wakes.route(owner)
        return self._sealer.unseal(route.sealed, HostRoute) if route and route.kind == "host" else None

    def remember(self, owner: str, route: HostRoute) -> None:
        if route != self.route(owner):
            shown = f"its {TITLES[route.host]} conversation"
            self._store.wakes.set_route(owner, Route("host", shown, self._sealer.seal(route)))
            self.poke(owner)

    def claim(self, wakes: list[Wake], reader: Reader) -> list[Wake]:
        """Those that are not already on their way. They are this reader's until it closes."""
        free = [wake for wake in wakes if not self._claimed(wake, reader) and not self._attempt(wake)][:_AT_ONCE]
        self._claims.update((wake.id, reader) for wake in free)
        return free

    async def listen(self, owner: str, reader: Reader, expecting: Callable[[], bool]) -> list[Wake]:
        """Wait for wakes. There are none if a newer listener takes over, the host leaves, or none can come."""
        self._listeners[owner] = reader
        self.poke(owner)
        try:
            with self._changes.listen(owner) as changed:
                while self._listeners.get(owner) is reader:
                    if not (route := self.route(owner)) or not commands.is_present(route):
                        break
                    if wakes := self.claim(self._inbox.ready(owner), reader):
                        return wakes
                    if not expecting():
                        break
                    again = self._clock.now() + _LOOK_AGAIN
                    await self._clock.wait(changed, min(again, self._inbox.next_release(owner) or again))
            return []
        finally:
            if self._listeners.get(owner) is reader:
                del self._listeners[owner]

    async def send(self, sealed: Route, wake: Wake) -> None:
        """The courier's part: it reaches the conversations that no listener does."""
        route = self._sealer.unseal(sealed.sealed, HostRoute)
        # After a restart this finds the attempt that was in flight, so that it is not made twice.
        session = self._attempt(wake) or self._start(route, wake)
        await session.until(lambda: session.row.ending, None)
        assert session.row.ending
        self._sessions.confirm(session, cursor=None, exit_seen=True, asked=None)
        if session.row.ending.code != 0 or session.status != "completed":
            failure = f"{TITLES[route.host]} {report.verdict(session)}: {report.tail(session, 1)[:200]}"
            raise BideError(failure.rstrip(": "))

    def _start(self, route: HostRoute, wake: Wake) -> Session:
        title, present = TITLES[route.host], commands.is_present(route)
        if self._claimed(wake, None) or (present and not route.presence.attended):
            raise Postponed(None)
        if route.host == "codex" and commands.codex_has_it_loaded(route):
            return self._run(route, wake, commands.codex_queue(route), _QUEUE_SECONDS)
        if route.host != "codex" and present:
            overdue = self._clock.now() - wake.at > _OVERDUE_SECONDS
            raise Postponed(f"{title} has not taken it yet, and will when a turn ends" if overdue else None)
        if wake.kind != "park":
            raise Postponed(None)
        if not route.reopens:
            raise Postponed(f"the {title} conversation is closed. Resume it to deliver this. {_why_closed(route)}")
        if wake.attempts >= _REOPEN_TRIES:
            raise Postponed(wake.error)
        return self._run(route, wake, commands.reopening(route), _TURN_SECONDS)

    def _run(self, route: HostRoute, wake: Wake, command: str, timeout: float) -> Session:
        env = commands.environment(route)
        if not os.path.isdir(route.place.cwd):  # anywhere else, the host would take on that folder's permissions
            raise BideError(f"the conversation's folder, {route.place.cwd}, is gone")
        launch = Launch(
            key=_key(wake),
            owner=wake.owner,
            role="internal",
            host="gateway",  # the agent host has its own sandbox, and needs its home and the network
            command=command,
            place=Place(route.place.cwd, env, route.place.umask),
            settings=self._settings.last_good(env),
            timeout=timeout,
            feed=as_events([wake]),
            cap=1 << 20,
        )
        return self._sessions.start(launch)

    def _attempt(self, wake: Wake) -> Session | None:
        return self._sessions.for_key(_key(wake))

    def _claimed(self, wake: Wake, asker: Reader | None) -> bool:
        self._claims = {wake_id: reader for wake_id, reader in self._claims.items() if reader.open}
        return self._claims.get(wake.id, asker) is not asker


def _key(wake: Wake) -> str:
    return f"wake:{wake.id}:{wake.attempts}"


def _why_closed(route: HostRoute) -> str:
    if not route.reopen:
        return f"`bide setup {route.host} --reopen` lets bide do that for later parks."
    if route.presence.restricted:
        return "bide does not reopen one whose permissions were narrowed on the command line."
    return f"bide could not find the program: see `bide setup {route.host} --program`."
