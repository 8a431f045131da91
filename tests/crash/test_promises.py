"""A program written against a release keeps working, and what it stored opens whole in every later one."""

import json
import os
import shutil
from datetime import UTC, datetime

import pytest
from crash.names import broken_promises, public_names
from crash.record import KNOWS_THE_SECRET, PROMISES, SECRET, lasting, outside_world

import bide
from bide.system.locks import is_locked, try_lock
from support.model import call
from support.scenes import conversation
from support.virtual import DAY, HOUR, Virtual
from support.waiting import until

RELEASES = sorted(path.name for path in PROMISES.iterdir())
_POLLED = dict.fromkeys(("for_url", "for_cmd", "for_port", "for_file", "all"), "matched")
_TIMERS = dict.fromkeys(("delay", "until", "any", "then", "by-command", "by-webhook", "fired before"), "elapsed")


@pytest.fixture(params=RELEASES)
def stored(request, home):
    """A copy of a release's state as this test's home. Returns when it was made, and what was read from it then."""
    shutil.copytree(PROMISES / request.param / "home", home.path)
    for path in (home.path, *home.path.rglob("*")):
        path.chmod(0o700 if path.is_dir() else 0o600)
    return json.loads((PROMISES / request.param / "answers.json").read_text())


@pytest.fixture
def outside():
    with outside_world() as (model, web):
        yield model, web
    assert not model.problems


@pytest.fixture
def without_a_runner(home, stored):
    """A runner needs a real daemon, so on a virtual clock the conversation is kept from starting one."""
    (view,) = next(read["result"] for read in stored["reads"] if read["op"] == "conversation.list")
    os.makedirs(home.paths.conversations, 0o700, exist_ok=True)
    lock = try_lock(home.paths.conversation_lock(view["id"]))
    yield
    os.close(lock)


def opened(home, at):
    return Virtual(home, start=datetime.fromtimestamp(at, UTC).isoformat())


def with_only_the_keys_of(old, new):
    """Later releases may add fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: with_only_the_keys_of(old[key], value) for key, value in new.items() if key in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(with_only_the_keys_of, old, new))
    return new


def outcomes(world):
    jobs = world.request("job.page", actor="person")["jobs"]
    return {job["note"]: job["outcome"] or job["status"] for job in jobs if job.get("note")}


def check_all_has_fired(world, web, event):
    expected = _POLLED | _TIMERS | {"for_event": event, "for_process": "failed", "cancelled": "cancelled"}
    assert outcomes(world) == expected
    world.until(lambda: not {"by-command", "by-webhook"} & world.request("status")["waitingWakes"].keys(), "the routes")
    seen = {request.target: request.headers for request in web.seen}
    assert (seen["/build"]["authorization"], seen["/hook"]["x-token"]) == (f"Bearer {SECRET}", SECRET)
    world.until(lambda: not world.app.sessions.busy(), "the commands")
    wakes = [wake["text"] for wake in world.wakes("parker")]
    assert len(wakes) == 11 and all(any(word in text for text in wakes) for word in ("added later", "\nthen ran"))
    ran = {wake["text"].split()[1] for wake in world.wakes("scheduler") if wake["text"].endswith("\nit ran")}
    assert ran == {"once", "every", "cron"} and world.job("paused")["runs"] == 0
    assert "cut off by a reboot" in world.wake("watcher")["text"]
    assert "fired before" in world.wake("unread")["text"]


def test_this_version_has_recorded_its_promises():
    assert bide.__version__ in RELEASES, "run scripts/promises"


@pytest.mark.parametrize("release", RELEASES)
def test_public_names_are_only_ever_added_to(release):
    assert broken_promises((PROMISES / release / "names.txt").read_text().splitlines(), public_names()) == []


def test_a_removed_name_and_a_new_required_argument_both_break_the_promise():
    then = ["python f: takes a", "python f: requires a", "python f: takes b"]
    assert broken_promises(then, ["python f: takes a", "python f: takes b", "python g: requires x"]) == []
    now = ["python f: takes a", "python f: takes c", "python f: requires c"]
    assert broken_promises(then, now) == ["python f: requires c", "python f: takes b"]


@pytest.mark.usefixtures("without_a_runner")
def test_a_stored_state_reads_as_it_did_and_all_of_it_still_works(home, stored, outside):
    with opened(home, stored["at"]) as world:
        for read in stored["reads"]:
            answer = world.run(world.call(read["op"], read["args"], owner=read["owner"], actor="person"))
            assert with_only_the_keys_of(read["result"], lasting(answer)) == read["result"], read["args"]

        def ask(word):
            fields = {"command": f"printf {word}", "workdir": "/", "yieldMs": 120_000}
            return world.tool("exec", fields, owner="asker", actor="agent")

        assert ask("granted")["aggregated"] == "granted"
        (pending,) = world.request("approval.list", actor="person")
        assert [approval["id"] for approval in ask("pending")["approvals"]] == [pending["id"]]
        world.request("approval.answer", id=pending["id"], approve=True, actor="person")
        assert ask("pending")["aggregated"] == "pending"

        world.request("signal", name="go", owner="parker")
        world.jump(4 * HOUR)
        check_all_has_fired(world, outside[1], event="matched")


@pytest.mark.usefixtures("without_a_runner")
def test_a_state_that_lay_unopened_for_years_fires_everything_once(home, stored, outside):
    with opened(home, stored["at"] + 1000 * DAY) as world:
        world.settle()
        check_all_has_fired(world, outside[1], event="timeout")


@pytest.mark.parametrize("days_from_now", [0, 1000])
def test_a_stored_conversation_resumes_by_itself_under_the_real_daemon(home, stored, outside, days_from_now):
    model, _ = outside
    later = f"import time; real = time.time; time.time = lambda: real() + {days_from_now * DAY}"
    (home.root / "sitecustomize.py").write_text(later)
    home.env["PYTHONPATH"] = str(home.root)
    model.script(call("exec", command=f"{KNOWS_THE_SECRET} && echo deployed it", yieldMs=120_000), "Done.")
    home.run("signal", "deploy")  # once its two weeks are up, it has timed out instead
    finished = conversation(home, "idle")
    until(lambda: not is_locked(home.paths.conversation_lock(finished["id"])), "the runner to exit")
    history = model.requests[-1].text
    assert all(history.count(text) == 1 for text in ("deploy when told", "Building.", "\nbuilt it", "ended: "))
    assert "ended: timeout" in history or not days_from_now
    assert model.requests[-1].results == ["deployed it"]
    findings = json.loads(home.run("doctor", "--json").stdout)["findings"]
    assert {row["status"] for row in findings if row["check"] in ("database", "key", "folders")} == {"ok"}
