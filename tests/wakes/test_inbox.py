"""Leases and retries, on a fake clock."""

from types import SimpleNamespace

import pytest

from bide.core.errors import Refusal
from bide.wakes.inbox import LEASE_SECONDS
from support.virtual import DAY, Virtual, instant
from support.web import Reply, Web


@pytest.fixture
def world(home):
    with Virtual(home) as world:
        yield world


def wake_up(world, owner=None):
    job = world.park("delay", duration="1m", owner=owner)["job"]
    world.advance(60)
    return f"park-{job}"


def take(world, reader):
    return [wake.id for wake in world.run(world.app.inbox.take("cli", reader, 0))]


def test_a_wake_is_lent_to_one_reader_until_it_dies_or_takes_too_long(world):
    wake = wake_up(world)
    first, second, third = (SimpleNamespace(open=True) for _ in range(3))
    assert (take(world, first), take(world, second), take(world, None)) == ([wake], [], [wake])
    first.open = False
    assert (take(world, second), take(world, third)) == ([wake], [])
    world.jump(LEASE_SECONDS)
    assert take(world, third) == [wake]


def test_only_its_owner_can_acknowledge_a_wake_and_may_do_so_twice(world):
    wake = wake_up(world, "ci")
    with pytest.raises(Refusal, match="no wake matches"):
        world.request("inbox.ack", ids=[wake])
    for _ in range(2):
        assert world.request("inbox.ack", ids=[wake[:9]], owner="ci") == [wake]


def test_retries_back_off_and_a_wake_given_up_on_stays_for_a_new_route(world):
    with Web() as web:
        world.request("route.set", url=web.serve("/down", Reply(503)))
        wake = wake_up(world)

        def delivery(attempts):
            return world.until(lambda: (d := world.request("route.show")["waiting"][0])["attempts"] == attempts and d)

        pauses = []
        for attempts in range(1, 13):
            pauses.append(instant(delivery(attempts)["retryAt"]) - world.now)
            world.jump(pauses[-1] if attempts < 12 else 14 * DAY)
        assert pauses == [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 600, 600]
        assert delivery(13)["state"] == "undeliverable"
        assert take(world, None) == [wake]
        world.request("route.set", url=web.serve("/up", Reply(204)))
        world.until(lambda: not world.request("route.show")["waiting"], "the delivery")
        assert {seen.headers["idempotency-key"] for seen in web.seen} == {wake}
