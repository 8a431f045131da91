"""A repeating park neither loses nor repeats an event, wherever the daemon dies."""

import pytest

from support.waiting import until


@pytest.mark.parametrize("source", ["for_process", "for_file", "for_event"])
def test_each_event_is_in_one_wake_after_a_death_on_either_side_of_posting_it(home, source):
    log = home.work / "log"
    log.touch()
    fields = {"for_file": {"path": "log"}, "for_event": {"name": "log"}}.get(source)
    fields = fields or {"sessionId": home.start("tail -f -s 0.05 log")}
    token = home.park(source, repeat=True, cooldown=0, success_when="body contains:error", **fields)["token"]
    wakes = []
    for number, point in enumerate(["before-repeat", "after-repeat", "before-repeat"]):
        armed = home.crash_at(point)
        with log.open("a") as file:
            file.write(f"fine\nerror {number}\n")
        home.client.request("signal", name="log", text=f"error {number}")
        until(lambda armed=armed: not armed.exists(), point)
        wakes.append(home.wake())
    home.client.request("park.resume", token=token)
    assert "It reported 3 events" in home.wake()["text"]
    assert [(wake["count"], wake["text"].splitlines()[1]) for wake in wakes] == [(1, f"> error {n}") for n in range(3)]
    assert len({wake["id"] for wake in wakes}) == 3
