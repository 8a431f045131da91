import json
import os

import pytest

from support.waiting import until


def wake_up(home, *options):
    token = home.json("park", "for_event", "go", *options)["details"]["token"]
    home.json("resume", token)
    return token


def test_a_wake_is_printed_once_and_a_peek_leaves_it(home):
    token = wake_up(home, "--note", "check the build")
    (wake,) = home.json("inbox", "--peek")
    assert (wake["kind"], wake["token"], wake["outcome"]) == ("park", token, "manual")
    assert "check the build" in home.run("inbox").stdout
    assert home.run("inbox").stdout == "No wakes.\n"


def test_a_peeked_wake_is_acknowledged_by_its_id(home):
    wake_up(home)
    (wake,) = home.json("inbox", "--peek")
    assert home.json("inbox", "ack", wake["id"]) == {"acknowledged": [wake["id"]]}
    assert home.json("inbox", "--wait", "0.1") == []


def test_owners_are_kept_apart(home):
    token = wake_up(home, "--owner", "ci")
    assert home.json("inbox") == home.json("inbox", "--owner", "other") == []
    assert [wake["token"] for wake in home.json("inbox", env={"BIDE_OWNER": "ci"})] == [token]


def test_of_two_waiting_readers_only_one_gets_each_wake(home):
    readers = [home.spawn("inbox", "--wait", "--json") for _ in range(2)]
    first = wake_up(home)
    until(lambda: any(reader.poll() is not None for reader in readers), "a reader to finish")
    second = wake_up(home)
    got = [wake["token"] for reader in readers for wake in json.loads(reader.communicate()[0])]
    assert sorted(got) == sorted([first, second])


def test_a_waiting_reader_rides_out_a_daemon_crash(home):
    reader = home.spawn("inbox", "--wait", "--json")
    until(lambda: home.json("daemon", "status")["running"])
    home.kill_daemon()
    token = wake_up(home)
    assert [wake["token"] for wake in json.loads(reader.communicate()[0])] == [token]


def test_a_reader_that_cannot_print_loses_nothing(home):
    token = wake_up(home)
    read, write = os.pipe()
    os.close(read)
    reader = home.spawn("inbox", stdout=write)
    os.close(write)
    assert reader.wait() != 0
    assert home.wake()["token"] == token


@pytest.mark.parametrize(
    ("words", "said"), [(["ack"], "give the id"), (["ack", "nothing"], "no wake matches"), (["--wait", "x"], "--wait")]
)
def test_bad_input_is_refused(home, words, said):
    done = home.run("inbox", *words)
    assert (done.returncode, said in done.stderr) == (2, True)
