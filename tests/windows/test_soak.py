"""Commands and parks under 50 kills of the daemon, at random moments and in the middle of its work."""

import _winapi
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from bide.holder.windows.api import closing, open_process
from support import processes
from support.waiting import until

TASKS, KILLS_EACH = 25, 2


def begin(client, number):
    """Its command notes that it ran, prints a word that is typed or given, and exits with its number."""
    mark = f"Add-Content runs/{number} ran"
    if number % 2:
        session = client.exec(f"{mark}; [Console]::ReadLine(); exit {number}", background=True)["sessionId"]
        client.process("write", session, data=f"word {number}\n")
    else:
        client.request("park", args={"mode": "delay", "duration": 0.2}, then=f"{mark}; 'word {number}'; exit {number}")


def test_each_command_runs_once_and_its_end_is_told_once(home):
    (home.work / "runs").mkdir()
    chance, client, numbers, heard = random.Random(1), home.new_client(), range(1, TASKS + 1), []
    with ThreadPoolExecutor() as pool:
        # The kills keep step with the work, so a slow machine does not starve a request of a live daemon.
        for number in numbers:
            begun = None
            for _ in range(KILLS_EACH):
                pid = home.client.request("status")["pid"]
                with closing(open_process(pid, _winapi.PROCESS_ALL_ACCESS)) as daemon:  # which keeps its pid unused
                    if point := chance.choice([None, None, "commit", "answer"]):
                        home.crash_at(point)
                    begun = begun or pool.submit(begin, client, number)
                    time.sleep(chance.random() * 0.5)
                    with suppress(PermissionError):  # it has died at that point
                        _winapi.TerminateProcess(daemon, 1)
                    _winapi.WaitForSingleObject(daemon, _winapi.INFINITE)
                for unreached in home.crashes.iterdir():
                    unreached.unlink(missing_ok=True)
            begun.result()

    def settled():
        heard.extend(wake for wake in home.client.inbox(1) if "exitCode" in wake)
        return len(heard) >= TASKS and not home.client.request("status")["busy"]

    until(settled, "every wake", 200)
    assert {int(path.name): path.read_text() for path in (home.work / "runs").iterdir()} == dict.fromkeys(
        numbers, "ran\n"
    )
    told = [(wake["exitCode"], wake["text"].rpartition("word ")[2].split()[0]) for wake in heard]
    assert sorted(told) == [(number, str(number)) for number in numbers]
    home.json("daemon", "stop")

    def left():
        lines = map(processes.command_line, filter(processes.has_begun, processes.marked(home.mark)))
        return [line for line in lines if "conhost.exe" not in line]  # which is Windows' own

    try:
        until(lambda: not left(), "every process to go", 200)  # after so many deaths, a watcher pauses for 60 s
    finally:
        print(left())
