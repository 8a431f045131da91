"""Wires the services together, recovers what a crash left, and keeps house."""

import asyncio
from collections.abc import Awaitable, Callable

from bide.conversations.manager import Conversations
from bide.conversations.runners import Runners
from bide.conversations.scheduled import ScheduledTasks
from bide.core.clock import Clock
from bide.core.errors import BideError
from bide.core.settings_file import SettingsFile
from bide.core.tasks import Tasks, log
from bide.core.wakes import Wake
from bide.daemon.backend import open_backend
from bide.daemon.secrecy import Wiping
from bide.delivery.addresses import Addresses
from bide.delivery.base import DeliveryServices
from bide.delivery.courier import Courier
from bide.delivery.routes import Routes
from bide.policy.approvals import Approvals
from bide.policy.audit import AuditLog
from bide.policy.gate import Gate
from bide.schedule.http import Http
from bide.schedule.jobs import Jobs
from bide.sessions import upkeep
from bide.sessions.manager import Sessions
from bide.system import files
from bide.system.paths import Paths, make_private
from bide.tools.call import Services
from bide.wakes.inbox import Inbox

_RECOVERY_PATIENCE = 2.0


class App:
    def __init__(self, paths: Paths, clock: Clock, *, file_limit: int | None = None, take_over: bool = False) -> None:
        """`file_limit` is the open-file limit that commands get, where the daemon has raised its own."""
        make_private(paths.sessions)
        make_private(paths.conversations)
        self.paths, self.clock = paths, clock
        self.stopping = asyncio.Event()
        self.settings = SettingsFile(paths.config)
        self.backend = open_backend(paths, self.settings, clock, take_over=take_over)
        self.store = store = self.backend.store
        self.sealer = self.backend.sealer
        self.inbox = Inbox(store, clock, on_change=self._wakes_changed, on_delivered=self._wake_delivered)
        self._audit = AuditLog(paths.state, clock)
        self._wiping = Wiping(store, self.sealer)
        self.approvals = Approvals(store, clock, self.sealer, self.inbox.notifier.tell, self._approval_answered)
        self.gate = Gate(store, clock, self.sealer, self.approvals)
        file_limit = file_limit or files.open_limit()
        self.sessions = Sessions(paths, store, self.inbox, clock, file_limit, on_exit=self._session_ended)
        self.http = Http()
        jobs = Jobs(store, self.backend.driver, clock, self.inbox, self.sessions, self.sealer, self.settings, self.http)
        self.conversations = Conversations(jobs, self.approvals, on_change=self._conversation_changed)
        agents = ScheduledTasks(self.conversations, jobs, paths)
        self.scheduler = self.backend.scheduler(jobs, agents, on_cancel=self.conversations.park_cancelled)
        self.runners = Runners(paths, self.conversations, jobs, self.approvals)
        delivering = DeliveryServices(store, self.inbox, clock, self.sessions, self.http, self.sealer, self.settings)
        self.routes = Routes(delivering, self.gate)
        self.courier = Courier(store, self.inbox, clock, self.routes.senders)
        self.addresses = Addresses(delivering, self.approvals, self.courier)
        self.services = Services(paths, store, clock, self.gate, self.approvals, self.sessions, self.scheduler)
        self._tasks = Tasks()

    async def start(self) -> None:
        """Reconcile the store with what really happened while no daemon was running, and carry on."""
        upkeep.sweep_folders(self.paths, self.store)
        if finding := self.sessions.recover():
            await asyncio.wait(finding, timeout=_RECOVERY_PATIENCE)
        self._tasks.spawn(self.scheduler.run())
        self.addresses.listen()
        if member := self.backend.member:  # it recovers the same, each time that it connects
            topics = [
                self.scheduler.jobs.changes,
                self.inbox.changes,
                self.approvals.answers,
                self.conversations.changes,
            ]
            self._tasks.spawn(member.run(self.inbox, topics))
        else:
            self.courier.recover()
            self.runners.recover()

    async def keep_house(self) -> None:
        now = self.clock.now()

        async def trim() -> None:
            most = self.settings.last_good({}).tools.exec.max_total_log_bytes
            await upkeep.trim_logs(self.sessions, self.store, most)

        chores: list[Callable[[], Awaitable[None] | None]] = [
            lambda: upkeep.adopt_abandoned(self.sessions, now),
            lambda: upkeep.mend_folders(self.sessions),
            lambda: upkeep.expire(self.sessions, self.store, now),
            trim,
            self.addresses.listen,
            self.approvals.expire,
            self.scheduler.expire,
            self.store.wiper.shrink,
            lambda: self._wiping.run(now),
        ]
        for chore in chores:
            try:
                if (work := chore()) is not None:
                    await work
            except BideError:
                pass  # a full disk or a bad settings file: callers are being told, and the chore comes round again
            except Exception:
                log.exception("a chore broke")

    async def stop(self) -> None:
        """Holders and headless runners are left running."""
        for tasks in (self._tasks, self.courier.tasks, self.runners.tasks, self.addresses.answers.tasks):
            await tasks.stop()
        await self.sessions.close()
        await self.http.close()
        self.store.close()
        self._audit.close()

    # What one service tells those that are built after it

    def _wakes_changed(self, owner: str) -> None:
        self.courier.poke(owner)
        self.conversations.poke(owner)

    def _wake_delivered(self, wake: Wake) -> None:
        if wake.job and wake.count:  # its repeating park may have been holding events back
            self.scheduler.jobs.poke(wake.job)

    def _approval_answered(self, owner: str) -> None:
        self.conversations.poke(owner)

    def _session_ended(self, session_id: str) -> None:
        self.scheduler.jobs.poke_waiting(f"exit:{session_id}")

    def _conversation_changed(self, conversation_id: str) -> None:
        self.runners.tend(conversation_id)
