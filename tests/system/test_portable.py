"""What systems without Linux's /proc do, forced on Linux; and what macOS and a ControlMaster do to connections."""

import asyncio
import os
import signal
import subprocess
import time

import psutil
import pytest

from bide.holder import tree_posix
from bide.holder.strays import kill_strays
from bide.system.posix.zygote import Zygote
from support import processes
from support.sessions import finish, gone, written_pids
from support.sshd import sshd_fixture, unreachable  # noqa: F401
from support.waiting import until


@pytest.fixture
def portable(home, monkeypatch):
    monkeypatch.setenv("BIDE_TEST_PORTABLE", "1")
    home.env["BIDE_TEST_PORTABLE"] = "1"
    return home


@pytest.mark.slow
def test_a_holder_is_idle_beside_a_survivor(portable):
    result = finish(portable, "nohup sleep 600 >/dev/null 2>&1 & echo $PPID")
    assert result["leftovers"]
    holder = psutil.Process(int(result["aggregated"]))
    before = holder.num_ctx_switches().voluntary
    time.sleep(2)  # what is counted is how often it wakes, which load can only lower
    assert holder.num_ctx_switches().voluntary - before < 25


def test_what_a_dead_holder_left_is_killed(portable):
    session = portable.start("sleep 600 & printf '%s\\n' $PPID $$ $! > pids; wait")
    holder, *tree = written_pids(portable, 3)
    processes.kill(holder)
    assert portable.ended(session)["status"] == "lost"
    portable.process("kill", session)
    gone(*tree)


def test_a_pid_that_has_been_used_again_is_left_alone():
    with subprocess.Popen(["sleep", "600"], start_new_session=True) as other:
        spared = kill_strays({"pid": other.pid, "birth": f"{tree_posix.BORN_BY}{time.time() - 600:.0f}"})
        killed = kill_strays({"pid": other.pid, "birth": f"{tree_posix.BORN_BY}{time.time():.0f}"})
        other.kill()
    assert (spared, killed) == (0, 1)


def test_a_socket_for_the_zygote_stays_open_until_it_has_arrived(tmp_path):
    async def send():
        zygote = Zygote(256, str(tmp_path))
        zygote._control()
        os.kill(pid := zygote._running[0].pid, signal.SIGSTOP)
        with zygote.new_holder():
            (sent,) = zygote._in_flight
            await asyncio.sleep(0.05)
            kept = sent.fileno() != -1
            os.kill(pid, signal.SIGCONT)
            await asyncio.to_thread(until, lambda: sent.fileno() == -1, "the acknowledgement")
        zygote.stop()
        return kept

    assert asyncio.run(send())


@pytest.mark.slow
def test_a_node_behind_a_control_master_that_goes_silent_is_missed(home, sshd):
    with sshd.config.open("a") as config:
        config.write(f"ControlPath {(control := home.root / 'c')}\n")
    master = ["ssh", "-F", sshd.config, "-MN", "far"]
    with subprocess.Popen(master, env=home.env, stdin=subprocess.DEVNULL) as shared:
        try:
            until(control.exists, "the master")
            home.client.request("node.add", name="far", config=str(sshd.config), python=sshd.python)
            session = home.start("sleep 600", node="far")
            assert sshd.connections == 1
            sshd.deaf = True
            unreachable(home, session)  # which gives up after 60 s
        finally:
            shared.kill()
