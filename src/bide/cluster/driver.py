"""The driver whose timers are Temporal's."""

import asyncio
import time
from contextlib import suppress
from datetime import timedelta
from weakref import WeakValueDictionary

from temporalio import activity
from temporalio.client import Client
from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from bide.cluster.store import ClusterStore
from bide.cluster.temporal import Temporal, TemporalError
from bide.cluster.workflow import TICK, Alarm, JobWorkflow
from bide.core.clock import Clock
from bide.core.crash import crash_point
from bide.core.tasks import Tasks, log
from bide.schedule.driver import Tick
from bide.store.database import StoreError, TransientError

TICKS_AT_ONCE, CACHED_RUNS = 512, 1000
_BATCH = 50
_SWEEP_SECONDS = 2.0
_RETRY_SECONDS, _LONGEST_RETRY = 1.0, 60.0
_CALL_TIMEOUT = timedelta(seconds=5)
_STOP_SECONDS = 3.0


class TemporalDriver:
    def __init__(self, store: ClusterStore, clock: Clock) -> None:
        self._store = store
        self._clock = clock
        self._temporal = Temporal(store.config)
        self._patience = store.config.gone_after / 4
        self._armed = asyncio.Event()
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._failing_since: float | None = None
        self._client: Client | None = None
        self._tried = asyncio.Event()
        self._trouble: str | None = None

    def arm(self, job_id: str, due: float) -> None:
        self._store.jobs.arm(job_id, due)
        self.sweep()  # it runs once the transaction is over, since that cannot await

    def poke(self, job_id: str) -> None:
        with self._store.shared.transaction(durable=False):
            self.arm(job_id, 0)
            self._store.jobs.announce(job_id)

    def sweep(self) -> None:
        """Tell Temporal now of whatever has been armed."""
        self._armed.set()

    async def run(self, tick: Tick) -> None:
        while not self._store.cluster_id:
            await asyncio.sleep(0.1)
        while True:
            try:
                await self._work(await self._temporal.connect(), tick)
            except TemporalError as error:
                self._note(str(error))
            await asyncio.sleep(_RETRY_SECONDS)

    async def trouble(self) -> str | None:
        """What keeps this machine from working for Temporal now, if anything."""
        if not self._store.cluster_id:
            return "not tried until the database answers."
        await self._tried.wait()
        if self._client:
            try:
                await self._client.service_client.check_health(timeout=_CALL_TIMEOUT)
                self._note(None)
            except RPCError as error:
                self._note(self._temporal.trouble(error))
        return self._trouble

    def _note(self, trouble: str | None) -> None:
        if bool(trouble) != bool(self._trouble) or not self._tried.is_set():
            log.info("%s", trouble or f"connected to {self._temporal}")
        self._trouble = trouble
        self._tried.set()

    def _queue(self, machine: str | None = None) -> str:
        return f"bide-{self._store.cluster_id}" + (f"-{machine}" if machine else "")

    async def _work(self, client: Client, tick: Tick) -> None:
        @activity.defn(name=TICK)
        async def run_tick(job_id: str) -> Alarm | None:
            return await self._tick(tick, job_id)

        workers = [
            Worker(
                client,
                task_queue=self._queue(machine),
                workflows=[] if machine else [JobWorkflow],
                activities=[run_tick],
                workflow_runner=UnsandboxedWorkflowRunner(),
                debug_mode=True,  # all that this does here is to stop a busy daemon being taken for a deadlock
                max_cached_workflows=CACHED_RUNS,
                max_concurrent_activities=TICKS_AT_ONCE,
                sticky_queue_schedule_to_start_timeout=timedelta(seconds=min(self._patience, 5)),
                max_heartbeat_throttle_interval=timedelta(seconds=self._patience / 4),
            )
            for machine in (None, self._store.peers.machine)
        ]
        self._client = client
        self._note(None)
        running = [asyncio.create_task(worker.run()) for worker in workers]
        tasks = Tasks()
        try:
            done, _ = await asyncio.wait([*running, tasks.spawn(self._relay(client))], return_when="FIRST_COMPLETED")
            raise TemporalError(self._temporal.trouble(done.pop().exception() or RuntimeError("its worker stopped")))
        finally:
            self._client = None
            for worker in workers:
                tasks.spawn(worker.shutdown())
            # A worker says goodbye to the server, and would wait for ever for one that is down.
            await asyncio.wait(running, timeout=_STOP_SECONDS)
            await tasks.stop()
            for task in running:
                task.add_done_callback(lambda task: task.cancelled() or task.exception())

    # From the store to Temporal

    async def _relay(self, client: Client) -> None:
        """Any machine may tell Temporal of any job, so one that dies just after a commit strands nothing."""
        while True:
            self._armed.clear()
            with suppress(StoreError):
                while due := self._store.jobs.untold(now := self._clock.now(), _BATCH):
                    crash_point("before-signal")
                    alarms = {job_id: self._alarm(job_id, at) for job_id, at in due}
                    heard = await asyncio.gather(*(self._signal(client, *item) for item in alarms.items()))
                    self._store.jobs.told([job_id for job_id, ok in zip(alarms, heard, strict=True) if ok], now)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._armed.wait(), _SWEEP_SECONDS)

    async def _signal(self, client: Client, job_id: str, alarm: Alarm) -> bool:
        try:
            await client.start_workflow(
                JobWorkflow.run,
                args=[job_id, None],
                id=f"bide-{job_id}",
                task_queue=self._queue(),
                start_signal="arm",
                start_signal_args=[alarm],
                rpc_timeout=_CALL_TIMEOUT,
            )
        except RPCError as error:
            self._note(self._temporal.trouble(error))
            return False
        self._note(None)
        return True

    def _alarm(self, job_id: str, due: float) -> Alarm:
        job = self._store.jobs.get(job_id)
        machine = job.needs if job else None
        queue = self._queue(machine) if machine and not self._store.peers.absence(machine) else ""
        after = due - self._clock.now()
        return self._after(after + 0.002 if after > 0 else 0, queue)  # never a moment early

    def _after(self, seconds: float, queue: str) -> Alarm:
        return Alarm(round(time.time() + seconds, 3), round(seconds, 3), self._patience, queue)

    # From Temporal to the scheduler

    async def _tick(self, tick: Tick, job_id: str) -> Alarm | None:
        """This never raises. Temporal would keep the error, and its message could quote a secret."""
        beating = asyncio.create_task(self._heartbeat())
        table = self._store.jobs
        try:
            # Temporal may have given up on a tick that is still running here.
            async with self._turns.setdefault(job_id, asyncio.Lock()):
                table.begin_tick(job_id, self._clock.now())
                due = await tick(job_id)
                crash_point("after-tick")
                table.end_tick(job_id, due, self._clock.now())
                self._failing_since = None
                return None if due is None else self._alarm(job_id, due)
        except asyncio.CancelledError:
            pause = 0.0  # this worker is stopping, and another can take over at once
        except Exception as error:
            if not isinstance(error, TransientError):
                log.exception("job %s could not be ticked, and will be tried again", job_id)
            self._failing_since = self._failing_since or time.monotonic()
            pause = min(max((time.monotonic() - self._failing_since) / 4, _RETRY_SECONDS), _LONGEST_RETRY)
        finally:
            beating.cancel()
        queue = activity.info().task_queue
        return self._after(pause, "" if queue == self._queue() else queue)

    async def _heartbeat(self) -> None:
        # The patience is that of whichever machine set the alarm.
        pause = (activity.info().heartbeat_timeout or timedelta(seconds=self._patience)).total_seconds() / 4
        while True:
            await asyncio.sleep(pause)
            activity.heartbeat()
