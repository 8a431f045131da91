"""A path or a server that hangs stops only the work that needs it."""

import fcntl
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import pytest

from bide.core.wakes import Wake
from support import processes
from support.programs import need
from support.waiting import until
from support.web import Reply

TESTS = Path(__file__).parent.parent


@contextmanager
def leased(path):
    """Opening the file blocks, as on a file server, for up to 45 s."""
    before = signal.signal(signal.SIGIO, signal.SIG_IGN)
    try:
        with open(path, "r+") as file:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            yield
    finally:
        signal.signal(signal.SIGIO, before)


@pytest.mark.skipif(not processes.LINUX, reason="needs file leases")
def test_a_project_file_that_hangs_holds_only_its_own_park_which_says_why_and_goes_on(home):
    (project := home.root / "slow").mkdir()
    (project / ".bide.toml").write_text("")
    slow = home.new_client("slow", cwd=project)
    kept, dropped = (slow.park("for_cmd", cmd="test -f go", interval=5)["job"] for _ in range(2))
    home.kill_daemon()
    with leased(project / ".bide.toml"):
        assert home.exec("echo fine")["aggregated"] == "fine\n"
        said = until(lambda: slow.request("job.show", job=kept)["needsYou"], "the reason")
        assert f'"{project}" does not answer' in said
        assert "does not answer" in slow.tool("exec", {"command": "touch ran"})["details"]["error"]
        assert slow.request("job.cancel", job=dropped)["status"] == "cancelled"
        home.park("for_cmd", cmd="true", probe_now=True)
        assert home.wake()["outcome"] == "matched"
        (project / "go").touch()
    assert [(wake["job"], wake["outcome"]) for wake in slow.inbox(60)] == [(kept, "matched")]
    assert not (project / "ran").exists()


def test_a_mount_that_never_answers_stalls_nobody_else_and_does_not_keep_the_daemon_from_restarting(home):
    if not os.access("/dev/fuse", os.W_OK):
        pytest.skip("needs FUSE")
    argv = [need("unshare"), "-rm", sys.executable, "-m", "crash.dead_mount", home.root / "inner"]
    done = subprocess.run(argv, env=home.env | {"PYTHONPATH": str(TESTS)}, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stderr


def test_500_parks_on_a_silent_server_keep_their_deadlines_and_hold_up_no_other(home, web):
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as silent:
        crowd, url = home.new_client("crowd"), f"http://127.0.0.1:{silent.getsockname()[1]}/"
        for number in range(500):
            crowd.park("for_url", url=url, deadline="10s", probe_now=bool(number % 2))
        home.park("for_url", url=web.serve("/up", Reply()), probe_now=True)
        assert home.wake()["outcome"] == "matched"
        until(lambda: not home.client.request("status")["pendingJobs"], "the deadlines", 120)
    wakes = crowd.inbox()
    assert len(wakes) == 500 and {wake["outcome"] for wake in wakes} == {"timeout"}
    assert max(crowd.request("job.show", job=wake["job"])["probes"] for wake in wakes[::25]) == 1
    late = [_late(crowd.request("job.show", job=wake["job"])) for wake in wakes[::25]]
    assert max(late) < 28, late  # 10 s on a quiet machine. One that waited for a turn would be at least 30 s late.


def _late(view):
    ended, due = (datetime.fromisoformat(view[name]).timestamp() for name in ("endedAt", "resumeAt"))
    return ended - due


def test_one_owners_hanging_requests_leave_another_its_turn_at_the_same_server(home, web):
    crowd = home.new_client("crowd")
    for _ in range(70):
        crowd.park("for_url", url=web.serve("/hang", web.hang), probe_now=True, probe_timeout="10m")
    until(lambda: len(web.seen) == 64, "a full share")
    home.park("for_url", url=web.serve("/up", Reply()), probe_now=True)
    assert home.wake()["outcome"] == "matched"


def test_a_new_wake_does_not_wait_for_a_delivery_that_hangs(home):
    home.client.request("route.set", cmd='if mkdir first; then sleep 9999; fi; echo "$BIDE_WAKE_ID" >> heard')
    home.park("delay", duration=0)
    until((home.work / "first").exists, "the first delivery")
    second, heard = home.park("delay", duration=0)["job"], home.work / "heard"
    assert until(lambda: heard.exists() and heard.read_text()) == f"park-{second}\n"


def test_a_new_wake_does_not_wait_behind_over_a_thousand_that_are_rejected(world, web):
    def receiver(seen):
        return Reply(200 if b"the news" in seen.body else 400)

    owner = world.request("route.show")["owner"]
    with world.app.store.transaction():
        for number in range(1010):
            world.app.inbox.post(
                Wake(id=f"job-{number}", owner=owner, kind="job", outcome="error", text="", at=world.now)
            )
    world.request("route.set", url=web.serve("/hook", receiver))
    world.until(lambda: web.seen, "a rejection")
    before = len(web.seen)
    job = world.park("delay", duration=0, note="the news")["job"]
    world.until(lambda: (world.job(job)["delivery"] or {}).get("state") == "delivered", "the new wake")
    assert next(at for at, seen in enumerate(web.seen) if b"the news" in seen.body) - before < 100


def test_a_name_server_that_hangs_takes_none_of_the_shared_threads(home):
    (home.root / "site").mkdir()
    (home.root / "site" / "sitecustomize.py").write_text(
        "import socket, time\n"
        "def hang(host, *rest, real=socket.getaddrinfo, **options):\n"
        "    if 'invalid' in str(host):\n"
        f"        open({str(home.work)!r} + '/asked', 'a').write('.')\n"
        "        time.sleep(9999)\n"
        "    return real(host, *rest, **options)\n"
        "socket.getaddrinfo = hang\n"
    )
    home.json("daemon", "start", env={"PYTHONPATH": str(home.root / "site")})
    for number in range(40):
        home.park("for_port", host=f"host-{number}.invalid", port=80)
    until(lambda: (home.work / "asked").exists() and len((home.work / "asked").read_text()) == 40, "the look-ups")
    assert home.exec("seq 5000", yieldMs=120_000)["aggregated"].endswith("5000\n")  # it is read in a thread
