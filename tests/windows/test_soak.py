"""Commands and parks under 50 kills of the daemon, at random moments and in the middle of its work."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import processes
from support.waiting import until

KILLS = 50


def work(home, worker, done):
    """Returns the exit code of each command that it started, with the id of the wake that should tell it."""
    client, expected = home.new_client(), {}
    while not done.is_set():
        name, code = f"{worker}-{len(expected)}", 1 + len(expected)
        mark = f"Add-Content runs/{name} ran"
        if (worker + len(expected)) % 2:
            session = client.exec(f"{mark}; [Console]::ReadLine(); exit {code}", background=True)["sessionId"]
            client.process("write", session, data=f"typed {name}\n")
        else:
            client.request("park", args={"mode": "delay", "duration": 0.2}, then=f"{mark}; 'typed {name}'; exit {code}")
        expected[name] = code
        until((home.work / "runs" / name).exists, f"{name} to run", 300)
    return expected


@pytest.mark.timeout(1500)
def test_each_command_runs_once_and_its_end_is_told_once(home):
    (home.work / "runs").mkdir()
    chance, done, heard = random.Random(1), threading.Event(), []
    with ThreadPoolExecutor() as pool:
        workers = [pool.submit(work, home, number, done) for number in range(2)]
        try:
            for _ in range(KILLS):
                pid = home.client.request("status")["pid"]
                if point := chance.choice([None, None, "commit", "answer"]):
                    home.crash_at(point)
                time.sleep(chance.random() * 0.5)
                processes.kill(pid)
                until(lambda: not processes.alive(pid), "the daemon to die")  # noqa: B023
                for unreached in home.crashes.iterdir():
                    unreached.unlink(missing_ok=True)
        finally:
            done.set()
        expected = {name: code for worker in workers for name, code in worker.result().items()}

    def settled():
        heard.extend(wake for wake in home.client.inbox(1) if "exitCode" in wake)
        return len(heard) >= len(expected) and not home.client.request("status")["busy"]

    until(settled, "every wake", 200)
    assert len(expected) >= 10
    assert {path.name: path.read_text() for path in (home.work / "runs").iterdir()} == dict.fromkeys(expected, "ran\n")
    assert sorted((wake["text"].rpartition("typed ")[2].split()[0], wake["exitCode"]) for wake in heard) == sorted(
        expected.items()
    )
    home.json("daemon", "stop")
    until(lambda: not processes.marked(home.mark), "every process to go")
