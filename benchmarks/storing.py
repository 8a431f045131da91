"""What bide writes, keeps and reads back when there is a lot of it."""

import base64
import os
import re
import time
from pathlib import Path
from statistics import median

from peers import Bide, cpu_seconds, family, timed


def with_large_environment(tool):
    """8 KB that cannot be compressed."""
    tool.env |= {f"PADDING_{number}": base64.b64encode(os.urandom(360)).decode() for number in range(16)}
    tool.open()


def database_kb(tool):
    return sum(path.stat().st_size for path in Path(tool.client.paths.state).glob("bide.db*")) / 1000


def stored(root):
    with Bide(root) as tool:
        with_large_environment(tool)
        tool.client.request("job.prune", parks_only=True)  # which folds the log into the file
        empty, count = database_kb(tool), 2000
        for _ in range(count):
            tool.client.park("for_cmd", command="test -f never", interval="1d", deadline="14d")
        tool.client.request("job.prune", parks_only=True)
        full = database_kb(tool)
        tool.client.request("park.gc", age="0")
        return {"KB": (full - empty) / count, "KB left after gc": (database_kb(tool) - empty) / count}


def counter(tool, file, name):
    texts = [Path(f"/proc/{pid}/{file}").read_text() for pid in family(tool.pid)]
    return sum(int(re.search(rf"^{name}:\s+(\d+)", text, re.M)[1]) for text in texts)


def probe_writes(root):
    """By the daemon and its holders, over 24 probes. The first figure has what they send to each other too."""

    def after(probes):
        while (done := tool.client.request("job.show", job=token)["probes"]) < probes:
            time.sleep((probes - done) * 5 - 2)
        return done, counter(tool, "io", "wchar"), counter(tool, "io", "write_bytes")

    with Bide(root) as tool:
        with_large_environment(tool)
        token = tool.client.park("for_cmd", command="test -f never", interval="5s", probe_now=True)["token"]
        probes, written, dirtied = (last - first for first, last in zip(after(2), after(26), strict=True))
    return {"KB passed to write": written / probes / 1000, "KB of pages dirtied": dirtied / probes / 1000}


def listing(root):
    costs = []
    for count in (5000, 50_000):
        with Bide(root) as tool:
            for _ in range(count):
                tool.wait(tool.start("echo done"))
            before = cpu_seconds(tool.pid)
            assert tool.client.process("list", offset=0)["nextOffset"]
            costs.append((cpu_seconds(tool.pid) - before, counter(tool, "status", "VmHWM")))
    (seconds, memory), (more_seconds, more_memory) = costs
    return {"CPU": more_seconds / seconds, "peak memory": more_memory / memory}


def backlog(root):
    with Bide(root) as few, Bide(root) as many:
        for tool, count in ((few, 150), (many, 5050)):
            for _ in range(count):
                tool.client.park("delay", duration=0)
        time.sleep(2)
        small, large = zip(*((timed(next, few.wakes), timed(next, many.wakes)) for _ in range(100)), strict=True)
    return {"bide": median(large) / median(small)}
