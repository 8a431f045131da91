"""What it costs a person to look: `bide status` over a large store, and `bide top` while nothing happens."""

import subprocess
import time
from statistics import median

from peers import Bide, cpu_seconds, timed
from waiting import BIDE, add_parks

from support.terminal import Terminal


def fill(tool, rows):
    """Eight tenths are waiting parks, one tenth parks that are over, and one tenth commands that have ended."""
    add_parks(tool, rows * 8 // 10)
    for _ in range(rows // 10):
        tool.client.park("delay", duration=0)
        tool.client.exec("echo done", background=True, stdin=False)
    tool.client.exec("sleep 10000", background=True, stdin=False, title="build", timeout=0)
    while (counts := tool.client.request("status.overview", limit=0)["counts"])["running"] > 1:
        time.sleep(0.1)
    assert sum(counts.values()) > rows, counts


def status(root):
    with Bide(root) as few, Bide(root) as many:
        fill(few, 50)
        fill(many, 50_000)
        figures = {}
        for words in ("status", "status --line", "status build"):
            rounds = [[timed(tool.call, BIDE, *words.split()) for tool in (few, many)] for _ in range(21)]
            small, large = map(median, zip(*rounds, strict=True))
            figures[words] = large / small
        printed = subprocess.run([BIDE, "status"], env=many.env, capture_output=True, check=True).stdout
    return figures | {"lines": printed.count(b"\n")}


def top_at_rest(root):
    with Bide(root) as tool:
        fill(tool, 50)
        with Terminal([BIDE, "top"], tool.env, tool.home) as terminal:
            terminal.wait_for("q quit")

            def share():
                before = cpu_seconds(terminal.pid), cpu_seconds(tool.pid)
                time.sleep(30)
                return (cpu_seconds(terminal.pid) + cpu_seconds(tool.pid) - sum(before)) / 30 * 100

            time.sleep(2)
            counting = share()
            time.sleep(130)  # after which no time on its screen is in seconds
            return {"% of a core, counting seconds": counting, "% of a core": share()}
