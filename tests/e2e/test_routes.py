import json
import shutil

import pytest

from support.waiting import until
from support.web import Reply, Web

# It fails twice, and its third try lasts until the test has looked at the failures.
FLAKY = """cat >>got; echo "$BIDE_WAKE_ID" >>ids
[ "$(wc -l <got)" -gt 2 ] || { echo pager is down; exit 1; }
until [ -e go ]; do sleep 0.05; done"""


@pytest.fixture
def web():
    with Web() as web:
        yield web


def wake_up(home):
    park = home.park("for_event", name="go")
    home.client.request("signal", name="go")
    return park["job"]


def delivery(home, job):
    return home.client.request("job.show", job=job)["delivery"]


def delivered(home, job):
    return until(lambda: (state := delivery(home, job)) and state["state"] == "delivered" and state, "the delivery")


def failed(home, job, attempts=1):
    return until(lambda: (state := delivery(home, job)) and state["attempts"] >= attempts and state["error"])


def assert_visible(home, job, error):
    for words in (["route"], ["parked"], ["jobs", "show", job], ["jobs", "logs", job], ["jobs", "--all"]):
        assert error in home.run(*words).stdout, words


def test_a_command_that_fails_twice_gets_the_same_wake_three_times(home):
    home.json("route", "--cmd", FLAKY)
    job = wake_up(home)
    failed(home, job, 2)
    assert_visible(home, job, "pager is down")
    (home.work / "go").touch()
    assert delivered(home, job)["attempts"] == 3
    first, *rest = map(json.loads, (home.work / "got").read_text().splitlines())
    assert (rest, first["outcome"]) == ([first] * 2, "matched")
    assert (home.work / "ids").read_text().split() == [first["id"]] * 3
    assert home.json("inbox") == []


def test_a_webhook_that_fails_twice_gets_the_same_wake_three_times(home, web):
    url = web.serve("/hook", Reply(500), Reply(503), web.hang)
    home.json("route", "--url", url, "-H", "Authorization: Bearer ${HOOK}", env={"HOOK": "opensesame"})
    job = wake_up(home)
    failed(home, job, 2)
    assert_visible(home, job, "HTTP 503")
    web.released.set()
    delivered(home, job)
    assert len(web.seen) >= 3
    ((method, key, bearer, body),) = {
        (seen.method, seen.headers["idempotency-key"], seen.headers["authorization"], seen.body) for seen in web.seen
    }
    assert (method, key, bearer) == ("POST", json.loads(body)["id"], "Bearer opensesame")


def test_a_webhook_is_sent_again_with_the_same_id_if_the_daemon_dies_before_noting_it(home, web):
    home.json("route", "--url", web.serve("/hook", Reply()))
    crash = home.crash_at("delivery")
    delivered(home, wake_up(home))
    assert not crash.exists()
    first, second = web.seen
    assert first.body == second.body


def test_a_command_is_not_run_again_if_the_daemon_dies_before_noting_it(home):
    home.json("route", "--cmd", "cat >>got")
    crash = home.crash_at("delivery")
    delivered(home, wake_up(home))
    assert not crash.exists()
    assert len((home.work / "got").read_text().splitlines()) == 1


def test_output_that_looks_like_shell_stays_text(home):
    text = "$(touch oops) `touch oops` '; touch oops; '"
    (home.work / "text").write_text(text)
    home.json("route", "--cmd", "cat >got")
    delivered(home, home.json("schedule", "print", "--at", "0s", "--run", "cat text")["job"])
    assert text in json.loads((home.work / "got").read_text())["text"]
    assert not (home.work / "oops").exists()


def test_a_route_carries_its_own_owners_wakes_and_those_already_waiting(home):
    home.json("route", "--owner", "ci", "--cmd", "cat >>theirs")
    job = wake_up(home)
    until(lambda: delivery(home, job))
    home.json("route", "--cmd", "cat >>mine")
    delivered(home, job)
    assert [path.name for path in home.work.iterdir()] == ["mine"]


@pytest.mark.parametrize("kind", ["command", "assignment", "webhook"])
def test_a_routes_secrets_are_neither_stored_in_the_clear_nor_shown(home, web, kind):
    words = ["--url", web.serve("/hush-1", Reply(500), Reply()).replace("//", "//me:hush-2@"), "-H", "X-Key: hush-3"]
    if kind != "webhook":
        words = ["--cmd", "true hush-4" if kind == "command" else "KEY=hush-5 true"]
    shown = home.run("route", *words, env={"PAGER_KEY": "hush-6"}).stdout
    delivered(home, job := wake_up(home))
    assert "hush-" not in shown + home.run("jobs", "logs", job).stdout
    assert not [path for path in home.path.rglob("*") if path.is_file() and b"hush-" in path.read_bytes()]


def test_a_route_that_can_no_longer_run_says_why_and_its_wake_can_be_collected(home):
    (folder := home.work / "gone").mkdir()
    home.json("route", "--cmd", "tee got", cwd=folder)
    shutil.rmtree(folder)
    job = wake_up(home)
    assert "is gone" in failed(home, job)
    home.configure('[policy]\ndeny = ["tee"]\n')
    until(lambda: "deny rule" in delivery(home, job)["error"], "the next try")
    assert home.wake()["job"] == job
