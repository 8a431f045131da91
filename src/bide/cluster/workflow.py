"""The one workflow: wait, tick, and again. It knows a job's id, a time and a queue, and nothing else.

Every waiting park replays this code, so the order of its steps can never change. A recorded history tests that.
"""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

TICK = "bide-tick"
# A worker that has not got a run cached replays all of it, and starting a run costs the server. This suits both.
TICKS_IN_A_RUN = 4
_SHORTEST_SLEEP = 1.0
_LONGEST_TICK = timedelta(days=15)


@dataclass
class Alarm:
    at: float  # by the clock of the machine that set it
    after: float  # how many seconds away that was
    patience: float  # how long a worker may be silent before the tick goes to another
    queue: str = ""  # that of the job's own machine, if it needs it


@activity.defn(name=TICK)
async def _tick(job_id: str) -> Alarm | None:
    """Only the activity's name and types. Each worker registers its own, which is bound to its scheduler."""
    raise NotImplementedError


@workflow.defn(name="bide-job", sandboxed=False)
class JobWorkflow:
    def __init__(self) -> None:
        self._alarm: Alarm | None = None
        self._due = 0.0

    @workflow.signal
    def arm(self, alarm: Alarm) -> None:
        # It may have waited long for a worker, and Temporal's clock may be off. If that is ahead, the tick comes
        # early and sets the alarm again, which the shortest sleep keeps from becoming a tight loop.
        now = workflow.time()
        due = now + min(max(alarm.at - now, _SHORTEST_SLEEP), alarm.after)
        self._due = min(self._due, due) if self._alarm else due
        self._alarm = alarm

    @workflow.run
    async def run(self, job_id: str, alarm: Alarm | None) -> None:
        if alarm:
            self.arm(alarm)
        for _ in range(TICKS_IN_A_RUN):
            await self._sleep()
            if not (alarm := self._alarm):
                return  # nothing is due. A later signal starts another run.
            self._alarm = None
            if following := await self._tick(job_id, alarm):
                self.arm(following)
        if alarm := self._alarm:
            alarm.at, alarm.after = self._due, self._due - workflow.time()
            workflow.continue_as_new(args=[job_id, alarm])

    async def _sleep(self) -> None:
        while self._alarm and (due := self._due) > workflow.time():
            try:
                await workflow.wait_condition(lambda: self._due < due, timeout=due - workflow.time())
            except TimeoutError:
                return

    async def _tick(self, job_id: str, alarm: Alarm) -> Alarm | None:
        """On the job's own machine if that answers. Otherwise any worker does what can be done without it."""
        patience = timedelta(seconds=alarm.patience)
        if alarm.queue:
            with suppress(ActivityError):
                return await workflow.execute_activity(
                    _tick,
                    job_id,
                    task_queue=alarm.queue,
                    schedule_to_start_timeout=patience,
                    start_to_close_timeout=_LONGEST_TICK,
                    heartbeat_timeout=patience,
                    retry_policy=RetryPolicy(maximum_attempts=1),
                )
        return await workflow.execute_activity(
            _tick,
            job_id,
            start_to_close_timeout=_LONGEST_TICK,
            heartbeat_timeout=patience,
            retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=30)),
        )
