import re

from support.waiting import until
from support.web import Reply, web_fixture  # noqa: F401


def test_the_listing_shows_time_left_and_the_last_probe_for_every_owner(home, web):
    assert home.run("parked").stdout == "No parks.\n"
    token = home.park("for_url", url=web.serve("/", Reply(503, "busy")), probe_now=True, note="deploy")["token"]
    home.new_client("bot").tool("park", {"mode": "delay", "duration": "2d"})
    until(lambda: home.park("list")["parks"][0]["probes"])
    assert re.search(rf"{token[:8]} +waiting +in \w+ +deploy +HTTP 503 busy\n.* in 2d +bot", home.run("parked").stdout)
    first, _ = home.json("parked")
    assert first.keys() >= {"token", "mode", "note", "status", "outcome", "job", "createdAt", "resumeAt"}
    assert [view["owner"] for view in home.json("parked", "--owner", "bot")] == ["bot"]


def test_a_note_and_a_signal_reach_another_owners_wake(home):
    bot = home.new_client("bot")
    token = bot.tool("park", {"mode": "for_event", "name": "go"})["details"]["token"]
    home.run("park-note", token[:4], "skip", "the", "deploy")
    assert token[:8] in home.run("signal", "go", "all", "clear").stdout
    (wake,) = bot.inbox(60)
    assert "skip the deploy" in wake["text"] and "all clear" in wake["text"]
    assert "signals are not kept" in home.run("signal", "go").stdout


def test_ending_a_park_twice_is_no_error_but_an_unknown_token_is(home):
    token = home.park("delay", duration="1h")["token"]
    assert "is cancelled" in home.run("cancel-park", token).stdout
    for command in ("cancel-park", "resume"):
        again, unknown = home.run(command, token), home.run(command, "nope")
        assert again.returncode == 0 and "had ended already (cancelled)" in again.stdout
        assert unknown.returncode == 2 and "bide parked" in unknown.stderr


def test_prune_and_gc_say_what_they_removed(home):
    waiting, cancelled = (home.park("delay", duration="1h", note="nightly")["token"] for _ in range(2))
    home.park("cancel", token=cancelled)
    assert "Removed 1 finished" in home.run("parked", "prune").stdout
    assert home.run("parked", "gc").returncode == 2
    assert "Removed 0" in home.run("parked", "gc", "1h").stdout
    assert f"Cancelled {waiting}: a delay of 1h nightly" in home.run("parked", "gc", "0s").stdout
    assert home.json("jobs") == []
