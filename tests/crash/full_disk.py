"""Run by test_mishaps.py in a mount namespace, where BIDE_HOME is a small tmpfs."""

import os
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

from support.home import Home
from support.sessions import gate, gone, release
from support.waiting import until


def fill(home):
    with suppress(OSError), open(home.path / "filler", "ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))


def scenario(home):
    runs = home.work / "runs"
    started = home.exec(f"echo before; {gate()}; seq 100000; exit 4", background=True, stdin=False)
    survivor = home.start("sleep 600", stdin=False)
    until(lambda: home.process("log", started["sessionId"])["output"])
    args = {"mode": "for_file", "path": "go", "interval": 5}
    token = home.client.request("park", args=args, then="echo then >> runs")["details"]["token"]
    home.client.request("schedule", name="soon", at="+3s", run="echo scheduled >> runs; echo ran")
    fill(home)
    for refused in (home.park("delay", duration=0), home.exec("echo refused >> runs")):
        assert refused["status"] == "failed" and "full" in refused["error"], refused

    # Whichever way the daemon went, the next must start: it is what lets a person clear bide's own logs away.
    for stop in (home.kill_daemon, lambda: home.run("daemon", "stop")):
        stop()
        release(home)
        gone(started["pid"])
        fill(home)
        done = home.run("process", "list")
        assert done.returncode == 0 and survivor in done.stdout, done
        assert home.ended(started["sessionId"])["exitCode"] == 4
    assert home.process("kill", survivor)["status"] == "killed"
    assert "problem" in home.run("doctor").stdout

    (home.path / "filler").unlink()
    wakes = {}
    while len(wakes) < 3:
        news = home.client.inbox(60)
        assert news and not wakes.keys() & {wake["kind"] for wake in news}, (wakes, news)
        wakes |= {wake["kind"]: wake for wake in news}
    assert wakes["exec"]["exitCode"] == 4 and wakes["park"]["token"] == token and "ran" in wakes["job"]["text"], wakes
    home.client.request("drain")
    assert sorted(runs.read_text().split()) == ["scheduled", "then"]
    output = home.process("poll", started["sessionId"])["aggregated"]
    assert output.startswith("before\n") and "disk was full" in output, output
    assert "Traceback" not in home.log(), home.log()


if __name__ == "__main__":
    with closing(Home(Path(sys.argv[1]))) as home:
        home.mark = home.env["BIDE_TEST_MARK"] = os.environ["BIDE_TEST_MARK"]
        os.environ["BIDE_HOME"] = str(home.path)
        home.path.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m,mode=700", "none", home.path], check=True)
        scenario(home)
