"""A damaged database is kept aside, and bide goes on with all that can be read of it."""

import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from bide.core.damage import kept_aside
from bide.daemon.checkup import repair
from bide.store import health
from bide.store.migrate import MOST_FORMATS
from bide.store.store import Store
from support.sessions import gate, logged, release
from support.virtual import HOUR, Virtual
from support.waiting import until

PAGE = 4096


def sql(home, statement, *values):
    with closing(sqlite3.connect(home.paths.database, isolation_level=None)) as connection:
        return [row[0] for row in connection.execute(statement, values)]


def overwrite(path, start, length):
    with open(path, "r+b") as file:
        file.seek(start)
        file.write(b"\xa5" * length)


def spoil_page_with(home, text):
    """One bad page among a table's good ones. A copy in the free space of another page would not matter."""
    data = Path(home.paths.database).read_bytes()
    for start in range(0, len(data), PAGE):
        if text.encode() in data[start : start + PAGE]:
            overwrite(home.paths.database, start, PAGE)


def spoil_index(home):
    (page,) = sql(home, "SELECT rootpage FROM sqlite_master WHERE name = 'jobs_by_owner'")
    overwrite(home.paths.database, (page - 1) * PAGE, PAGE)


def the_kept_copy(home):
    return Path(list(kept_aside(home.paths.state))[-1], "bide.db")


@pytest.mark.parametrize("spoil", ["garbage", "emptied", "deleted"])
def test_with_the_whole_database_lost_sessions_are_found_again_from_their_folders(home, spoil):
    owner = home.new_client("ci")
    running = owner.exec("echo before; read x; echo got $x; exit 7", background=True, pty=True, title="build")
    finished = home.start("echo precious")
    home.ended(finished)
    home.run("daemon", "stop")
    path = Path(home.paths.database)
    damaged = random.Random(1).randbytes(50_000) if spoil == "garbage" else b""
    path.unlink() if spoil == "deleted" else path.write_bytes(damaged)

    done = home.run("process", "list")
    assert done.returncode == 0 and running["sessionId"] in done.stdout and finished in done.stdout
    if spoil != "deleted":
        assert "was damaged" in done.stderr and "never wake" in done.stderr
        assert str(the_kept_copy(home).parent) in done.stderr and the_kept_copy(home).read_bytes() == damaged
        assert "was damaged" in home.client.inbox(60)[0]["text"]
    assert home.run("process", "list").stderr == ""
    assert home.process("log", finished)["output"] == "precious\n"
    owner.process("write", running["sessionId"], data="it\n")
    wake = next(wake for wake in owner.wakes() if wake["outcome"] != "input")
    assert wake["exitCode"] == 7 and all(word in wake["text"] for word in ("build", "before", "got it"))


def test_a_live_session_with_no_label_goes_to_the_default_owner(home):
    session = home.new_client("ci").exec(f"{gate()}; echo alive", background=True)["sessionId"]
    home.run("daemon", "stop")
    for path in (home.paths.database, f"{home.paths.session(session)}/label"):
        Path(path).unlink()
    assert "unknown" in home.listed(session)["command"]
    release(home)
    assert logged(home, session, "alive")


def test_a_removed_session_does_not_come_back(home):
    session = home.start("echo gone")
    home.ended(session)
    home.client.inbox(60)
    crash = home.crash_at("commit")
    home.process("remove", session)
    assert not crash.exists() and not home.listed(session)
    until(lambda: not Path(home.paths.session(session)).exists())


@pytest.mark.parametrize("point", [None, "salvage", "rebuilt"])
def test_a_crash_while_it_is_rebuilt_loses_neither_the_old_nor_the_new(home, point):
    home.park("for_event", name="old")
    home.run("daemon", "stop")
    late = home.park("for_event", name="late")["token"]  # this one is only in the log
    home.kill_daemon()
    files = [Path(home.paths.database), Path(f"{home.paths.database}-wal")]
    with closing(sqlite3.connect(f"file:{files[0]}?mode=ro", uri=True)) as connection:
        (page,) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = 'wakes_by_session'").fetchone()
    overwrite(files[0], (page - 1) * PAGE, PAGE)
    before = [file.read_bytes() for file in files]
    crash = point and home.crash_at(point)
    assert "nothing is lost" in home.run("signal", "late").stderr
    assert not crash or not crash.exists()
    assert [the_kept_copy(home).with_name(file.name).read_bytes() for file in files] == before
    assert next(wake for wake in home.client.wakes() if wake["kind"] == "park")["token"] == late
    assert home.json("daemon", "status")["pendingJobs"] == 1


def test_a_record_that_stops_the_daemon_from_starting_is_replaced_from_its_folder(home):
    session = home.start(f"{gate()}; exit 3")
    home.run("daemon", "stop")
    sql(home, "UPDATE sessions SET doc = '{\"id\": 1'")
    assert "a record in sessions" in home.run("daemon", "start").stderr
    release(home)
    assert home.ended(session)["exitCode"] == 3


def test_damage_under_a_running_daemon_leads_through_doctor_to_repair(home):
    assert not home.json("daemon", "repair")["rebuilt"]
    token = home.park("delay", duration="1h")["token"]
    sql(home, "INSERT INTO routes VALUES ('cli', 'nonsense')")
    assert "bide daemon repair" in home.run("doctor").stdout
    assert "routes" in home.run("daemon", "repair").stdout
    assert [park["token"] for park in home.json("parked")] == [token]
    assert home.json("route")["kind"] == "inbox"


def park_many(home):
    with Virtual(home) as world:
        return [world.park("delay", duration="1h", note=f"note {n} ", owner="ci")["token"] for n in range(120)]


@pytest.mark.parametrize(
    ("spoil", "least", "lossy"),
    [
        (spoil_index, 120, False),
        (lambda home: overwrite(home.paths.database, 0, 100), 120, False),
        (lambda home: sql(home, "PRAGMA user_version = 0"), 120, False),
        (lambda home: spoil_page_with(home, "note 60 "), 108, True),
        (lambda home: Path(home.paths.database).write_bytes(Path(home.paths.database).read_bytes()[:-PAGE]), 108, True),
    ],
    ids=["index", "header", "format", "one-page", "cut-short"],
)
def test_parks_that_can_be_read_still_fire_and_their_owner_hears_of_any_loss(home, spoil, least, lossy):
    tokens = park_many(home)
    spoil(home)
    notice = repair(home.paths)
    with Virtual(home) as world:
        pending = world.request("status")["pendingJobs"]
        world.jump(2 * HOUR)
        wakes = world.wakes("ci")
    fired = [wake["token"] for wake in wakes if wake["kind"] == "park"]
    assert least <= len(fired) == len(set(fired)) == pending and set(fired) <= set(tokens)
    assert (len(fired) < len(tokens)) <= ("jobs" in notice.partition("Waiting")[0].partition("missing")[2]) <= lossy
    assert [wake["text"] for wake in wakes if wake["kind"] != "park"] == [notice] * ("missing" in notice)


def test_an_owner_whose_only_park_is_lost_is_still_told(home):
    with Virtual(home) as world:
        world.park("delay", duration="1h", note="the only one", owner="lonely")
    park_many(home)
    spoil_page_with(home, "the only one")
    notice = repair(home.paths)
    with Virtual(home) as world:
        assert world.wake("lonely")["text"] == notice and "never wake" in notice


def test_whatever_is_damaged_the_rebuilt_store_is_sound_and_any_loss_is_reported(home):
    tokens = park_many(home)
    path, chance = Path(home.paths.database), random.Random(8)
    sound = path.read_bytes()
    for _ in range(60):
        for companion in path.parent.glob("bide.db-*"):
            companion.unlink()
        data = bytearray(sound)
        for _ in range(chance.randint(1, 3)):
            start = chance.choice([chance.randrange(100), chance.randrange(len(data) // PAGE) * PAGE])
            length = min(chance.choice([1, 16, PAGE, 5 * PAGE]), len(data) - start)
            data[start : start + length] = chance.randbytes(length)
        if 1 < int.from_bytes(data[60:64]) <= MOST_FORMATS:
            continue  # it cannot be told from a newer bide's, which is refused
        path.write_bytes(data)
        notice = repair(home.paths)
        assert not health.fault(str(path))
        with closing(Store(str(path))) as store:
            found = {job.park.token for job in store.jobs.page(None, limit=1000)[0]}
            assert store.jobs.pending_count() == len(found)
        assert found == set(tokens) or "missing" in notice
        if notice:
            assert the_kept_copy(home).read_bytes() == data
            shutil.rmtree(the_kept_copy(home).parent)


def test_a_conversation_that_lost_part_of_its_journal_is_stopped_rather_than_repeated(home):
    with Virtual(home) as world:
        world.request("conversation.create", id="c0ffee00", title="t", model="m", yes=True, max_turns=9)
        said = [{"type": "said", "text": str(number)} for number in range(3)]
        world.request("conversation.write", id="c0ffee00", seq=0, entries=said, state="idle")
    sql(home, "DELETE FROM journal WHERE seq = 1")
    spoil_index(home)
    repair(home.paths)
    with Virtual(home) as world:
        found = world.request("conversation.read", id="c0ffee00")
    assert found["entries"] == said[:1]
    assert found["conversation"]["state"] == "stopped" and "damaged" in found["conversation"]["reason"]


@pytest.mark.parametrize("doc", ["not JSON", '{"id": 5}'])
def test_a_job_that_cannot_be_decoded_ends_as_an_error_and_the_rest_go_on(home, doc):
    with Virtual(home) as world:
        bad, good = (world.park("delay", duration="1h")["token"] for _ in range(2))
        sql(home, "UPDATE jobs SET doc = ? WHERE token = ?", doc, bad)
        assert len(world.request("job.page")["jobs"]) == 2
        world.jump(2 * HOUR)
        assert {wake["token"]: wake["outcome"] for wake in world.wakes()} == {bad: "error", good: "elapsed"}
        assert world.request("status")["pendingJobs"] == 0
