"""The shared tables, on SQLite and on PostgreSQL."""

import pytest

from bide.core.approvals import Approval
from bide.core.conversations import Conversation
from bide.core.jobs import Job, Schedule
from bide.core.wakes import Route, Wake
from bide.store.jobs import TRAIL_HEAD, TRAIL_TAIL
from support.cluster import either_world  # noqa: F401

AWKWARD = ["a'b\"c", "50%s ? $1", "nul\0", "bytes\udcff", "Ünï😀", '"error":"x"', '"revision":7']


@pytest.fixture
def store(world):
    return world.app.store


def job(name, owner="cli", **fields):
    plan = Schedule(name=name, action="run", text=name, zone="UTC", next_at=None, **fields)
    return Job(id=name, key=f"key {name}", owner=owner, plan=plan, created_at=1.25)


def wake(name, owner="cli", **fields):
    return Wake(id=name, owner=owner, kind="exec", outcome="completed", **{"text": name, "at": 1.0} | fields)


def test_a_transaction_is_all_or_nothing_and_its_callbacks_wait_for_the_commit(store):
    called = []
    with pytest.raises(ZeroDivisionError), store.transaction():
        store.jobs.add(job("a"))
        store.wakes.add(wake("a"))
        store.answers.put("local", 1)
        store.after_commit(lambda: called.append("undone"))
        raise ZeroDivisionError
    assert not (store.jobs.get("a") or store.wakes.get("a") or store.answers.get("local") or store.jobs.pending_count())
    with store.transaction():
        store.jobs.add(job("a"))
        store.after_commit(lambda: called.append("made"))
        assert not called
    assert called == ["made"] and store.jobs.get("a") == job("a") and store.jobs.pending_count() == 1


def test_a_job_ends_once_and_leaves_nothing_when_it_is_deleted(store):
    store.jobs.add(made := job("a", current="session"))
    store.jobs.record("a", "armed", "", 1)
    store.jobs.delete("a")
    assert store.jobs.waiting_for("exit:session") == store.jobs.waiting_for_any("exit:") == ["a"]
    made.status, made.ended_at = "done", 2
    assert store.jobs.move(made)
    made.status = "cancelled"
    assert not store.jobs.move(made)
    assert (store.jobs.get("a").status, store.jobs.pending_count(), store.jobs.newest_pending(5)) == ("done", 0, [])
    assert [found.id for found in store.jobs.ended_before(2)] == ["a"] and not store.jobs.ended_before(1.9)
    store.jobs.delete("a")
    assert not (store.jobs.get("a") or store.jobs.trail("a") or store.jobs.waiting_for("exit:session"))


def test_prefixes_go_by_bytes_and_pages_by_age_within_an_owner(store):
    for name, owner in [("ab-2", "x"), ("aB", "x"), ("ab1", "y"), ("a-b", "x"), ("ab😀", "x")]:
        store.jobs.add(job(name, owner))
    assert {found.id for found in store.jobs.by_id("ab", None)} == {"ab-2", "ab1", "ab😀"}
    assert [found.id for found in store.jobs.by_id("ab", "y")] == ["ab1"]
    first, after = store.jobs.page("x", limit=3)
    rest, _ = store.jobs.page("x", after)
    assert [found.id for found in first + rest] == ["ab-2", "aB", "a-b", "ab😀"]


@pytest.mark.parametrize("text", AWKWARD, ids=ascii)
def test_any_text_is_kept_and_can_be_searched_for(store, text):
    store.jobs.add(made := job("a"))
    made.schedule.text = text
    for _ in range(2):
        store.jobs.update(made)
    store.jobs.record("a", "note", text, 1)
    store.wakes.add(wake("a", text=text))
    assert store.jobs.get("a").schedule.text == store.wakes.get("a").text == text
    assert not (store.jobs.by_name(text, text) or store.jobs.by_token(text, None) or store.wakes.failing(None))


def test_a_trail_counts_repeats_and_keeps_its_two_ends(store):
    store.jobs.add(job("a"))
    for number in range(300):
        store.jobs.record("a", "probe", str(number // 2), number)
    trail = store.jobs.trail("a")
    assert len(trail) <= TRAIL_HEAD + TRAIL_TAIL + 1 and sum(line.count for line in trail) == 300
    assert (trail[0].detail, trail[TRAIL_HEAD].what, trail[-1].detail) == ("0", "omitted", "149")


def test_a_wake_is_added_once_and_stays_delivered(store):
    for name in "cab":
        store.wakes.add(wake(name, session_id=f"session {name}"))
    store.wakes.add(wake("a", text="again"))
    store.wakes.update(wake("b", error="refused"), 5)
    assert [found.text for found in store.wakes.waiting("cli")] == ["c", "a", "b"]
    assert [found.id for found in store.wakes.failing("cli")] == ["b"] and not store.wakes.failing("other")
    store.wakes.update(wake("a", state="delivered"), 5)
    store.wakes.update(wake("a"), 6)
    for name in "ac":
        store.wakes.withdraw(f"session {name}")
    assert store.wakes.get("a").state == "delivered" and store.wakes.waiting_counts() == {"cli": 1}
    store.wakes.forget_delivered(5)
    assert not store.wakes.get("a")


def test_a_route_is_replaced_and_cleared(store):
    for shown in ("first", "second"):
        store.wakes.set_route("cli", Route("cmd", shown, ""))
    store.wakes.set_route("thread", Route("host", "", ""))
    assert store.wakes.route("cli").shown == "second" and store.wakes.host_owners() == ["thread"]
    store.wakes.set_route("cli", None)
    assert not store.wakes.route("cli")


def test_approvals_and_grants(store):
    table, times = store.approvals, {"created_at": 1, "expires_at": 10, "purpose": ""}
    table.put(a := Approval(id="a", owner="x", fingerprint="f", project_fingerprint="p", sealed="", **times))
    assert table.pending(None) == table.pending("x") == table.overdue(10) == [a] and not table.overdue(9)
    a.state = "approved"
    table.put(a)
    for _ in range(2):
        table.grant(a, 2)
    assert table.about("x", "f") == table.matching("a") == table.grants() == [a] and not table.pending(None)
    table.forget_before(11)
    table.delete_for("x")
    assert table.granted("p") and not table.matching("a")
    table.revoke(a)
    assert not table.granted("p")


def test_a_conversation_takes_its_journal_with_it(store):
    table = store.conversations
    for at, name in enumerate("ab"):
        made = Conversation(id=name, title='"machine":"x"\0', model="", cwd="/", sealed="", created_at=0, updated_at=at)
        table.put(made)
    made.state = "parked"
    table.put(made)
    for seq in range(3):
        table.append("b", seq, f"entry {seq}")
    assert table.entries("b", 1, 1) == ["entry 1"] and table.unfinished() == ["b"]
    assert [found.id for found in table.recent(5)] == ["b", "a"] and table.get("b") == made
    table.delete("b")
    assert not table.entries("b", 0, 5)
