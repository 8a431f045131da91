"""The route into another agent's conversation.

A wake can arrive in five ways: with a tool's result, as an MCP task's result, through a hook that listens inside the
host, by the host's own command, or by reopening the conversation. Whichever starts first leases the wake, so that it
arrives once.
"""

import os
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from bide.core.caller import Place
from bide.core.errors import BideError
from bide.core.wakes import Route, Wake, as_events
from bide.delivery.base import DeliveryServices, Postponed, Sender, attempt_key
from bide.hosts.base import REOPENED
from bide.hosts.route import HostRoute
from bide.hosts.table import WAKEABLE
from bide.sessions import report
from bide.sessions.launch import Launch
from bide.sessions.session import Session
from bide.system import caller_paths, processes, programs
from bide.wakes.leases import Reader

_AT_ONCE = 10
_QUEUE_SECONDS, _TURN_SECONDS = 300.0, 12 * 3600.0
_REOPEN_TRIES = 3  # each may cost a model request
_OVERDUE_SECONDS = 600.0
_STALLED_SECONDS = 20.0
_TASK_SECONDS = 30.0  # how long a listener leaves a wake for the host to fetch as a task's result
_TASKS_KEPT = 200
_LOOK_AGAIN = 5.0  # nothing announces that a host has died


class HostSender(Sender):
    overlaps = False  # a conversation takes one turn at a time

    def __init__(self, services: DeliveryServices) -> None:
        super().__init__(services)
        self._store, self._inbox, self._clock = services.store, services.inbox, services.clock
        self._listeners: dict[str, Reader] = {}
        self._starting: set[str] = set()  # the wakes for which a host's command is about to start

    async def attach(self, owner: str, route: HostRoute) -> HostRoute | None:
        """Use this route, unless it leads nowhere or the owner has chosen another. Returns it as it is stored."""
        usable = await _is_open(route) and (route.program or not WAKEABLE[route.host].queueing(route, ""))
        if not usable or ((chosen := self._store.wakes.route(owner)) and chosen.kind != "host"):
            return None
        known = self._route(owner)
        return self._remember(owner, replace(route, tasks=known.tasks) if known else route)

    def present(self, owner: str, pid: int, attended: bool, mode: str | None, restricted: bool) -> None:
        """The conversation is running in this process. One that has never used bide is of no interest."""
        # A slow hook can outlast its host, and must not displace the next one.
        if (birth := processes.birth(pid)) is not None and (route := self._route(owner)):
            mode = mode or route.presence.mode
            presence = replace(route.presence, pid=pid, attended=attended, mode=mode, restricted=restricted)
            self._remember(owner, replace(route, presence=presence, birth=birth))

    def left(self, owner: str, pid: int) -> bool:
        """Returns whether that process had the conversation."""
        if not (route := self._route(owner)) or route.presence.pid != pid:
            return False
        self._remember(owner, replace(route, birth=None))
        return True

    def is_present(self, owner: str) -> bool:
        return bool((route := self._route(owner)) and route.is_present)

    def follow_as_task(self, owner: str, job_id: str) -> bool:
        if route := self._route(owner):
            self._remember(owner, replace(route, tasks=(*route.tasks, job_id)[-_TASKS_KEPT:]))
        return bool(route)

    def is_task(self, owner: str, job_id: str) -> bool:
        return bool((route := self._route(owner)) and job_id in route.tasks)

    def without_tasks(self, owner: str, wakes: list[Wake], since: float = 0) -> list[Wake]:
        """The host tells its model when a task ends, so any other way would wake it twice, unless it never asks."""
        tasks = route.tasks if wakes and (route := self._route(owner)) else ()
        now = self._clock.now()
        return [wake for wake in wakes if wake.job not in tasks or now > max(wake.at, since) + _TASK_SECONDS]

    def stalled(self) -> Iterator[tuple[str, Wake]]:
        """Each with its host's title. Those that have failed are listed elsewhere."""
        for owner in self._store.wakes.waiting_counts():
            if route := self._route(owner):
                for wake in self._inbox.ready(owner):
                    late = self._clock.now() - wake.at > _STALLED_SECONDS
                    if late and wake.kind == "park" and not wake.error and not self._attempt(wake):
                        yield WAKEABLE[route.host].title, wake

    def claim(self, wakes: list[Wake], reader: Reader) -> list[Wake]:
        """Those that are not already on their way. They are this reader's until it closes."""
        # The courier leases a wake each time that it looks at the host, though it seldom has anything to run.
        only_looking = bool(wakes and self._route(wakes[0].owner))
        free = self._inbox.leases.free(wakes, reader, despite_delivery=only_looking)
        free = [wake for wake in free if wake.id not in self._starting and not self._attempt(wake)]
        return self._inbox.leases.take(free[:_AT_ONCE], reader)

    async def listen(self, owner: str, reader: Reader, has_jobs: Callable[[], bool], parks_only: bool) -> list[Wake]:
        """Wait for wakes. There are none if a newer listener takes over, the host leaves, or none can come."""
        self._listeners[owner], began = reader, self._clock.now()
        self._inbox.changes.notify(owner)
        try:
            with self._inbox.changes.listen(owner) as changed:
                while self._listeners.get(owner) is reader and (route := self._route(owner)) and route.is_present:
                    if wakes := self.claim(self.without_tasks(owner, self._inbox.ready(owner), began), reader):
                        return wakes
                    has_sessions = not parks_only and self._has_sessions(owner)
                    if not (has_jobs() or has_sessions or self._store.wakes.waiting(owner, 1)):
                        break
                    again = self._clock.now() + _LOOK_AGAIN
                    await self._clock.wait(changed, min(again, self._inbox.next_release(owner) or again))
            return []
        finally:
            if self._listeners.get(owner) is reader:
                del self._listeners[owner]

    async def send(self, route: Route, wake: Wake) -> None:
        """The courier's part: it reaches the conversations that no listener does."""
        target = self._services.sealer.unseal(route.sealed, HostRoute)
        session, title = self._attempt(wake) or await self._start(target, wake), WAKEABLE[target.host].title
        await self._finish(session, title)
        reopened = session.row.timeout == _TURN_SECONDS
        if reopened and not self._store.jobs.pending_of(wake.owner, 1):
            text = (
                f"{title} was reopened by a wake, and has finished\nIn {target.place.cwd}\n{report.last_lines(session)}"
            )
            self._inbox.notifier.tell(f"{wake.id}-reopened", text, env=target.place.env, outcome="finished")

    async def _start(self, route: HostRoute, wake: Wake) -> Session:
        host = WAKEABLE[route.host]
        overdue = self._clock.now() - wake.at > _OVERDUE_SECONDS
        if route.is_present and not route.presence.attended:
            raise Postponed(
                f"a one-off run of {host.title} has the conversation, and has not ended" if overdue else None
            )
        if await _is_open(route):
            if words := host.queueing(route, as_events([wake]).replace("\0", "")):
                return await self._run(route, wake, words, _QUEUE_SECONDS)
            raise Postponed(f"{host.title} has not taken it yet, and will when a turn ends" if overdue else None)
        if wake.kind != "park":
            raise Postponed(None)
        if not route.reopens or not (words := host.reopening(route)):
            raise Postponed(f"the {host.title} conversation is closed. Resume it to deliver this. {_why_closed(route)}")
        if wake.attempts >= _REOPEN_TRIES:
            raise Postponed(wake.error)
        return await self._run(route, wake, words, _TURN_SECONDS)

    async def _run(self, route: HostRoute, wake: Wake, words: list[str], timeout: float) -> Session:
        env, cwd = WAKEABLE[route.host].environment(route), route.place.cwd
        if not await caller_paths.run(cwd, os.path.isdir, cwd):  # elsewhere it would take on that folder's permissions
            raise BideError(f"the conversation's folder, {cwd}, is gone")
        program = route.program or WAKEABLE[route.host].program
        command, variables = await caller_paths.run(program, programs.calling, program, words, env)
        launch = Launch(
            key=attempt_key(wake),
            owner=wake.owner,
            role="internal",
            site="gateway",  # the agent host has its own sandbox, and needs its home and the network
            command=command,
            env={REOPENED: "1", **variables},
            place=Place(cwd, env, route.place.umask, route.place.context),
            settings=self._services.settings.last_good(env),
            timeout=timeout,
            feed=as_events([wake]),
            cap=1 << 20,
        )
        if not self._is_unclaimed(wake):
            raise Postponed(None)
        self._starting.add(wake.id)
        try:
            return self._services.sessions.start(await self._services.sessions.prepare(launch))
        finally:
            self._starting.discard(wake.id)

    def _is_unclaimed(self, wake: Wake) -> bool:
        """A reader may have taken it while the courier was looking at the host."""
        latest = self._store.wakes.get(wake.id)
        return bool(latest and latest.state != "delivered" and self._inbox.leases.free([wake], despite_delivery=True))

    def _route(self, owner: str) -> HostRoute | None:
        route = self._store.wakes.route(owner)
        return self._services.sealer.unseal(route.sealed, HostRoute) if route and route.kind == "host" else None

    def _remember(self, owner: str, route: HostRoute) -> HostRoute:
        host = WAKEABLE[route.host]
        words = processes.command_line(route.presence.pid) if host.narrowing_options else []
        if any(word.partition("=")[0] in host.narrowing_options for word in words):
            route = replace(route, presence=replace(route.presence, restricted=True))
        if route != self._route(owner):
            shown = f"its {host.title} conversation"
            self._store.wakes.set_route(owner, Route("host", shown, self._services.sealer.seal(route)))
            self._inbox.changes.notify(owner)
        return route

    def _attempt(self, wake: Wake) -> Session | None:
        return self._services.sessions.for_key(attempt_key(wake))

    def _has_sessions(self, owner: str) -> bool:
        return any(s.row.owner == owner and s.row.role != "internal" for s in self._services.sessions.active.values())


async def _is_open(route: HostRoute) -> bool:
    """A host may tell by a file in its home."""
    return await caller_paths.run(route.place.env.get("HOME", "/"), WAKEABLE[route.host].is_open, route)


def _why_closed(route: HostRoute) -> str:
    if not WAKEABLE[route.host].reopening(route):
        return "bide cannot reopen it."
    if not route.reopen:
        return f"`bide setup {route.host} --reopen` lets bide do that for later parks."
    if route.presence.restricted:
        return "bide does not reopen one whose permissions were narrowed on the command line."
    return f"bide could not find the program: see `bide setup {route.host} --program`."
