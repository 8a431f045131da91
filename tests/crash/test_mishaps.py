"""A full disk, killed holders and an upgrade, each with work under way."""

import shutil
import subprocess
import sys
from itertools import cycle
from pathlib import Path

import pytest
from crash.guarantees import check
from crash.work import KINDS, OWNERS, PATIENCE, Work

import bide
from support.programs import need
from support.waiting import until

TESTS = Path(__file__).parent.parent
_KILL_HOLDER = "echo >> runs; kill -9 $PPID"


def test_on_a_full_disk_the_daemon_restarts_and_what_fell_due_happens_once_there_is_room(home):
    unshare = [need("unshare"), "-rm"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("needs mount namespaces")
    argv = [*unshare, sys.executable, "-m", "crash.full_disk", home.root / "small"]
    done = subprocess.run(argv, env=home.env | {"PYTHONPATH": str(TESTS)}, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stderr


def test_a_killed_holder_ends_the_park_on_it_and_is_reported_for_then_and_for_a_schedule(home):
    session = home.start("read x; kill -9 $PPID")
    home.park("for_process", sessionId=session)
    home.process("write", session, data="\n")
    wake = next(wake for wake in home.client.wakes() if wake["kind"] == "park")
    assert wake["outcome"] == "failed" and "lost" in wake["text"]

    other = home.new_client("other")
    other.request("park", args={"mode": "delay", "duration": 0}, then=_KILL_HOLDER)
    other.request("schedule", name="once", at="+1s", run=_KILL_HOLDER)
    wakes = other.wakes()
    heard = {wake["kind"]: wake["outcome"] for wake in (next(wakes) for _ in range(3))}
    assert heard == {"park": "elapsed", "exec": "lost", "job": "lost"}
    home.kill_daemon()
    home.client.request("drain")
    assert (home.work / "runs").read_text() == "\n\n"


def test_a_probe_or_a_delivery_whose_holder_is_killed_is_tried_again(home):
    def second_time(name):
        return f"[ -e {name} ] || {{ touch {name}; kill -9 $PPID; exit; }}"

    home.client.request("route.set", cmd=f"{second_time('sent')}; cat > wake")
    home.park("for_cmd", cmd=second_time("probed"), probe_now=True, interval=5)
    wake = home.work / "wake"
    assert "2 probes" in until(lambda: wake.exists() and wake.read_text()) and "ended: matched" in wake.read_text()


def test_the_guarantees_hold_across_an_upgrade_that_is_killed_while_it_migrates(home, model, web):
    package = shutil.copytree(Path(bide.__file__).parent, home.root / "installed" / "bide")
    with Work(home, model, web) as work:
        home.env["PYTHONPATH"] = f"{TESTS}:{package.parent}"
        home.json("daemon", "start")
        work.prepare()
        live = home.start("read x; exit $x", pty=True)
        for kind, owner in zip(KINDS, cycle(OWNERS)):
            work.begin(kind, owner)
        until(lambda: len(work.busy()) < len(KINDS) - 3, "some of the work", PATIENCE)

        (package / "store" / "migrations" / "9999_later.sql").write_text("CREATE TABLE later (x);")
        with open(package / "core" / "version.py", "a") as version:
            version.write('VERSION = "99.0.0"\n')
        crash = home.crash_at("migration")
        assert home.json("daemon", "start")["version"] == "99.0.0" and not crash.exists()

        home.process("write", live, data="7\n")
        heard = next(wake for wake in iter(lambda: home.client.inbox(60)[-1], None) if wake["outcome"] != "input")
        assert heard["exitCode"] == 7
        assert check(work) == {}
    assert len(list(Path(home.paths.state).glob("bide.db.format-*"))) == 1
