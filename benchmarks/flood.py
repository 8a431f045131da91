"""What a flood of output costs the daemon and other callers, as ratios to an idle daemon in the same run.

Run it with the project's Python: .venv/bin/python benchmarks/flood.py
"""

import os
import signal
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import bide

FLOODS = [
    ("1 GB of lines", "yes 'a line of some build log' | head -c 1000000000", False),
    ("one 100 MB line", "head -c 100000000 /dev/zero | tr '\\0' x", False),
    ("20 MB of redraws", "yes $'\\033[A\\033[2Kbuilding\\033[3G50%' | head -c 20000000", False),
    ("50 MB in a terminal", "yes 'a line of some build log' | head -c 50000000", True),
]


def call(client, tool, **fields):
    details = client.tool(tool, fields)["details"]
    assert "error" not in details, details
    return details


def memory(pid):
    """Resident megabytes."""
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) / 1024


def quick_calls(client, pid, more):
    """Run `true` while `more` says so. Returns each call's seconds, and the most memory seen."""
    seconds, peak = [], 0
    while more(len(seconds)):
        began = time.perf_counter()
        call(client, "exec", command="true")
        seconds.append(time.perf_counter() - began)
        peak = max(peak, memory(pid))
    return seconds, peak


def flood(client, command, pty):
    """Poll without pause until the command ends, then page its log."""
    session = call(client, "exec", command=command, background=True, pty=pty)["sessionId"]
    while call(client, "process", action="poll", sessionId=session, timeout=1000)["status"] == "running":
        pass
    call(client, "process", action="log", sessionId=session)
    call(client, "process", action="log", sessionId=session, offset=0)
    call(client, "process", action="clear", sessionId=session)


def measure(client, pid):
    flood(client, "echo loads the terminal library", True)
    idle, resting = quick_calls(client, pid, lambda count: count < 200)
    usual = statistics.median(idle)
    print(f"Idle: {resting:.0f} MB; `true` takes {usual * 1000:.1f} ms, and at worst {max(idle) / usual:.1f}x that.")
    print(f"{'':22}{'seconds':>8}{'memory':>9}{'median call':>13}{'worst call':>12}")
    for name, command, pty in FLOODS:
        began = time.perf_counter()
        with ThreadPoolExecutor() as pool:
            work = pool.submit(flood, client, command, pty)
            seconds, peak = quick_calls(client, pid, lambda count, work=work: not (count and work.done()))
            work.result()
        print(
            f"{name:22}{time.perf_counter() - began:8.1f}{peak / resting:8.2f}x"
            f"{statistics.median(seconds) / usual:12.1f}x{max(seconds) / usual:11.1f}x"
        )


def main():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, bide.Client(home=home) as client:
        pid = client.request("status")["pid"]
        try:
            measure(client, pid)
        finally:
            os.kill(pid, signal.SIGTERM)


if __name__ == "__main__":
    main()
