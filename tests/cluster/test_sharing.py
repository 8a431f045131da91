"""Two machines' stores on one database: what is local, and what happens when both write."""

import os
from contextlib import ExitStack, closing

import pytest

from bide.core.conditions import PortCondition, ProbeSecrets, UrlCondition
from bide.core.conversations import Conversation
from bide.core.jobs import Job, Schedule
from bide.core.settings_file import SettingsFile
from bide.core.wakes import Wake
from bide.schedule.conditions.port import PortKind
from bide.schedule.conditions.url import UrlKind
from bide.store.database import Conflict

PACE = {"interval": 5, "probe_timeout": 5}


@pytest.mark.parametrize(
    ("url", "env", "local"),
    [
        *((f"http://{host}:81/", {}, True) for host in ("localhost", "a.LOCALHOST.", "127.1", "0", "[::1]")),
        *((f"http://{host}/", {}, True) for host in ("2130706433", "[::ffff:127.0.0.1]", "[fe80::1]")),
        *((f"http://{host}/", {}, False) for host in ("ci.test", "localhost.ci.test", "192.0.2.1", "127.0.0.1:3128")),
        ("https://ci.test", {"HTTPS_PROXY": "localhost:8080"}, True),
        ("https://ci.test", {"http_proxy": "localhost:8080"}, False),
        ("https://ci.test", {"all_proxy": "http://127.0.0.1:3128"}, False),
    ],
)
def test_an_address_is_local_by_its_spelling_or_its_proxy(url, env, local):
    assert UrlKind.is_local(UrlCondition(url="", **PACE), ProbeSecrets(url, env=env), ["127.0.0.1:3128"]) == local


def test_a_port_is_local_unless_its_host_is_elsewhere():
    ports = [PortCondition(hostname=host, port=1, **PACE) for host in ("localhost", "::1", "db.test")]
    assert [PortKind.is_local(port, None, []) for port in ports] == [True, True, False]


@pytest.fixture
def stores(cluster):
    from bide.cluster.config import Config
    from bide.cluster.store import ClusterStore

    with ExitStack() as stack:
        found = []
        for paths in (cluster.machine(name).paths for name in ("one", "two")):
            os.makedirs(paths.state)
            config = Config(SettingsFile(paths.config).load({}).cluster, paths)
            found.append(store := stack.enter_context(closing(ClusterStore(paths.database, config))))
            store.join(store.dial())
        yield found


def schedule(job_id):
    plan = Schedule(name="backup", action="run", text="true", zone="UTC", next_at=None)
    return Job(id=job_id, key=job_id, owner="cli", plan=plan, created_at=0)


def test_a_stale_copy_never_overwrites_what_another_machine_saved(stores):
    one, two = stores
    one.jobs.add(schedule("a"))
    one.conversations.put(Conversation(id="a", title="", model="", cwd="/", sealed="", created_at=0, updated_at=0))
    for table, save in (("jobs", "update"), ("conversations", "put")):
        mine, theirs = (getattr(store, table) for store in stores)
        stale = mine.get("a")
        getattr(theirs, save)(theirs.get("a"))
        with pytest.raises(Conflict), one.transaction():
            one.wakes.add(Wake(id="undone", owner="cli", kind="job", outcome="", text="", at=0))
            getattr(mine, save)(stale)
        getattr(mine, save)(mine.get("a"))
    assert not two.wakes.get("undone")


def test_a_row_read_in_a_transaction_is_held_and_the_wait_for_it_is_bounded(stores):
    one, two = stores
    one.jobs.add(schedule("a"))
    with one.transaction():
        one.jobs.get("a")
        with pytest.raises(Conflict, match="lock timeout"):
            two.jobs.update(two.jobs.get("a"))
    two.jobs.update(two.jobs.get("a"))


def test_two_machines_cannot_both_take_a_schedules_name(stores):
    one, two = stores
    one.jobs.add(schedule("a"))
    with pytest.raises(Conflict):
        two.jobs.add(schedule("b"))
    assert two.jobs.pending_count() == 1


def test_nobody_is_judged_gone_by_a_machine_that_has_only_just_connected(cluster, stores):
    one, _ = stores
    cluster.query("UPDATE machines SET seen_at = now() - interval '1 day', gone_after = '1 hour'")
    assert not one.peers.absence("two")
    cluster.query("UPDATE machines SET gone_after = '0'")
    assert "machine two is gone" in one.peers.absence("two") and not one.peers.absence("one")


def test_a_machine_keeps_house_for_its_own_conversations_and_for_those_of_forgotten_machines(stores):
    one, _ = stores
    for name in ("one", "two", "forgotten"):
        fields = {"title": "", "model": "", "cwd": "/", "sealed": "", "created_at": 0, "updated_at": 5}
        one.conversations.put(Conversation(id=name, machine=name, **fields))
    assert {found.id for found in one.resting_conversations(5)} == {"one", "forgotten"}
    assert not one.resting_conversations(4)
