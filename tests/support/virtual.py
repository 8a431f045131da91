"""The daemon's App in this process, on a clock that moves only when a test moves it.

    with Virtual(home) as world:
        world.park("delay", duration="2d")
        world.advance(2 * DAY)
        assert world.wake()["outcome"] == "elapsed"

Its event loop runs only during a call, so nothing happens behind a test's back. Commands, sockets and the
timeouts of probes are still real. Do not use `home.client` or `home.run` beside it: they start a real daemon.
"""

import asyncio
import json
import time
from datetime import datetime
from types import SimpleNamespace

import pytest

from bide.client.wire import BaseClient, refused
from bide.core import codec
from bide.core.clock import Clock
from bide.core.errors import Refusal
from bide.daemon.app import App
from bide.daemon.dispatch import dispatch

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0


def instant(text):
    return datetime.fromisoformat(text).timestamp()


class FakeClock(Clock):
    def __init__(self, now):
        self._now = now
        self._sleepers = {}  # a future for each wait in progress, and the time that it waits for

    def now(self):
        return self._now

    def set(self, now):
        set_back, self._now = now < self._now, now
        for alarm, until in self._sleepers.items():
            # A real wait is short, so whoever waits for a time soon sees that the clock has been set back.
            if until is not None and (until <= now or set_back) and not alarm.done():
                alarm.set_result(None)

    def alarms(self):
        return [until for until in self._sleepers.values() if until is not None and until > self._now]

    async def wait(self, event, until):
        alarm, poked = asyncio.get_running_loop().create_future(), asyncio.create_task(event.wait())
        self._sleepers[alarm] = until
        self.set(self._now)
        try:
            await asyncio.wait([alarm, poked], return_when=asyncio.FIRST_COMPLETED)
        finally:
            poked.cancel()
            del self._sleepers[alarm]
        event.clear()


class Virtual:
    def __init__(self, home, start=None):
        """`start` is a time in RFC 3339. Holders stamp real times, so the default is the present."""
        self.home = home
        self.clock = FakeClock(instant(start) if start else float(int(time.time())))
        self.app = None
        self._runner = asyncio.Runner()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        with self._runner:
            self.stop()

    def run(self, coroutine):
        return self._runner.get_loop().run_until_complete(coroutine)

    # The daemon

    def start(self):
        async def start():
            self.app = App(self.home.paths, self.clock)
            await self.app.start()

        self.run(start())

    def stop(self):
        if self.app:
            self.run(self.app.stop())
            self.app = None

    def restart(self, down_for=0):
        self.stop()
        self.clock.set(self.now + down_for)
        self.start()
        self.settle()

    # Time

    @property
    def now(self):
        return self.clock.now()

    def advance(self, seconds):
        """Live through the time, stopping at each moment at which something is due."""
        target = self.now + seconds
        self.settle()
        while self.now < target:
            due = self.app.store.jobs.next_due()
            self.jump(min(target, due or target, *self.clock.alarms()) - self.now)

    def jump(self, seconds):
        """A suspend, or with a negative number a clock set back. `clock.set` does the same without settling."""
        self.clock.set(self.now + seconds)
        for _ in range(5 if seconds < 0 else 0):  # the turns of the loop that it takes a sleeper to act
            self.run(asyncio.sleep(0))
        self.settle()

    def settle(self):
        """Run until no job is due or being ticked. Deliveries by a route may still be on their way."""
        self.until(lambda: not self.app.store.jobs.busy(self.now), "the scheduler to settle")

    def until(self, condition, what="the condition", timeout=60):
        """Let the App run, with its clock standing still, and return the condition's first truthy value."""
        deadline, turns = time.monotonic() + timeout, 0
        while not (value := condition()):
            assert time.monotonic() < deadline, f"gave up waiting for {what}"
            turns += 1
            self.run(asyncio.sleep(0 if turns < 20 else 0.001 if turns < 200 else 0.02))
        return value

    # Calls

    async def call(self, op, args, *, owner=None, key=None, actor="program", env=None):
        """For a test that races requests: give several of these to `run`."""
        client = BaseClient(owner, home=self.home.path, cwd=self.home.work, env=env or self.home.env, actor=actor)
        connection = SimpleNamespace(open=True)
        try:
            reply = await dispatch(self.app, json.loads(client._pack(op, args, key)), connection)
        finally:
            connection.open = False
        return json.loads(codec.encode(reply))["result"]

    def request(self, op, /, *, owner=None, key=None, actor="program", **args):
        """One operation, with `home.env` as the caller's environment. A refusal is raised."""
        return self.run(self.call(op, args, owner=owner, key=key, actor=actor))

    def tool(self, name, fields, **caller):
        """The details, with the result's text under "text"."""
        try:
            result = self.request("tool", name=name, args=fields, **caller)
        except Refusal as error:
            result = refused(error)
        return result["details"] | {"text": result["content"][0]["text"]}

    def park(self, mode, *, owner=None, **fields):
        return self.tool("park", {"mode": mode, **fields}, owner=owner)

    def job(self, name):
        """A job's view and trail, by its name, id or token."""
        return self.request("job.show", job=name, actor="person")

    def wakes(self, owner=None):
        """The wakes that are waiting, which this acknowledges."""
        self.settle()
        wakes = self.request("inbox.take", peek=True, owner=owner)
        self.request("inbox.ack", ids=[wake["id"] for wake in wakes], owner=owner)
        return wakes

    def wake(self, owner=None):
        (wake,) = self.wakes(owner)
        return wake


@pytest.fixture(name="world")
def world_fixture(home, caplog):
    """Nothing may have broken in the App, unless the test clears `caplog`."""
    with Virtual(home) as world:
        yield world
    assert not [record.getMessage() for record in caplog.get_records("call") if record.levelname == "ERROR"]
