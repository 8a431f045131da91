import asyncio
import os
import subprocess
import sys
import threading

import pytest

from bide.core.errors import Unresponsive
from bide.system.caller_paths import PathPool


def test_it_returns_the_value_or_raises_the_error(tmp_path):
    async def main():
        pool = PathPool(2)
        assert await pool.run(str(tmp_path), os.path.isdir, tmp_path)
        with pytest.raises(FileNotFoundError):
            await pool.run(str(tmp_path), os.stat, tmp_path / "missing")

    asyncio.run(main())


def test_a_path_that_hangs_costs_one_thread_and_its_cancelled_operations_never_run():
    async def main():
        pool, answers, ran = PathPool(2), threading.Event(), []
        hung = asyncio.create_task(pool.run("/dead", answers.wait))
        behind = [asyncio.create_task(pool.run("/dead", ran.append, number)) for number in range(10)]
        await asyncio.sleep(0)
        assert await pool.run("/alive", str, 1) == "1"
        assert not ran
        for task in behind[1:-1]:
            task.cancel()
        await asyncio.wait(behind[1:-1])
        answers.set()
        await asyncio.gather(hung, behind[0], behind[-1])
        assert ran == [0, 9]

    asyncio.run(main())


def test_paths_beyond_its_size_wait_for_a_thread():
    async def main():
        pool = PathPool(3)
        threads = await asyncio.gather(*(pool.run(f"/{number}", threading.get_ident) for number in range(200)))
        assert len(set(threads)) <= 3

    asyncio.run(main())


def test_a_hung_thread_does_not_keep_the_process_from_exiting(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    program = """
import asyncio, sys
from bide.system import caller_paths
try:
    asyncio.run(asyncio.wait_for(caller_paths.run(sys.argv[1], open, sys.argv[1]), 0.1))
except TimeoutError:
    print("gave up")
"""
    done = subprocess.run([sys.executable, "-c", program, tmp_path / "fifo"], capture_output=True, timeout=60)
    assert (done.stdout, done.stderr, done.returncode) == (b"gave up\n", b"", 0)


def test_stuck_threads_are_replaced_and_a_path_that_hangs_is_reported():
    async def main():
        pool, answers = PathPool(2, most=8, patience=0.1), threading.Event()
        hung = [asyncio.create_task(pool.run_long(f"/dead/{number}", answers.wait)) for number in range(5)]
        await asyncio.sleep(0)
        assert await pool.run_long("/alive", str, 1) == "1"
        with pytest.raises(Unresponsive, match='"/dead/0" does not answer'):
            await pool.run("/dead/0", str, 1)
        answers.set()
        assert await asyncio.gather(*hung) == [True] * 5

    asyncio.run(main())
