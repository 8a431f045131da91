"""What one poll costs a cluster: CPU time, statements, history events and bytes. None of it is wall-clock time.

    .venv/bin/python benchmarks/cluster.py [--parks N] [--polls N]

It starts its own PostgreSQL, Temporal and worker on loopback, and needs Linux. The worker caches far fewer runs than
there are parks, so that each poll replays its history, as it would in a large fleet.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.cluster import Cluster, address, by_proxy
from support.home import Home
from support.servers import Postgres, Temporal
from support.waiting import until
from support.web import Reply, Web

WORKER = """
import sys
from bide.cli.main import main
from bide.cluster import driver
driver.CACHED_RUNS = 8
sys.exit(main(["worker"]))
"""
IDLE_SECONDS = 10


def cpu(*pids):
    """With that of children that have ended."""
    ticks = 0
    for pid in pids:
        with suppress(OSError):
            ticks += sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def measure(cluster, web, parks, polls):
    home = cluster.machine("bench", sharedLoopback=[address(web)])
    worker = subprocess.Popen([sys.executable, "-c", WORKER], env=home.env, stderr=subprocess.DEVNULL)
    until(home.daemon_pid, "the worker")
    cluster.await_ready(home)
    cluster.query("CREATE EXTENSION pg_stat_statements SCHEMA public")

    def counters():
        sql = "SELECT (pg_current_wal_lsn() - '0/0')::float8, sum(calls)::float8 FROM public.pg_stat_statements"
        wal, statements = cluster.query(sql)[0]
        return {
            "seconds": time.monotonic(),
            "polls": len(web.seen),
            "worker CPU, ms": 1000 * cpu(worker.pid),
            "PostgreSQL CPU, ms": 1000 * cpu(*cluster.postgres.pids()),
            "Temporal CPU, ms": 1000 * cpu(cluster.temporal.process.pid),
            "SQL statements": statements,
            "WAL bytes": wal,
        }

    def during(wait):
        before = counters()
        wait()
        return {name: value - before[name] for name, value in counters().items()}

    time.sleep(IDLE_SECONDS / 2)
    idle = during(lambda: time.sleep(IDLE_SECONDS))
    url = by_proxy(web, home) + "/build"
    web.serve("/build", Reply(404, '{"status": "in progress"}'))
    fields = {"url": url, "interval": 5, "deadline": "1d", "headers": {"Authorization": "Bearer " + "x" * 40}}
    jobs = [home.park("for_url", **fields)["job"] for _ in range(parks)]
    until(lambda: len(web.seen) >= parks, "the first polls", 600)
    busy = during(lambda: until(lambda: len(web.seen) >= parks * (polls + 1), "the polls", 3600))
    print(f"{busy['polls']} polls of {parks} parks\n\n{'':24}{'a poll':>10}{'idle, a second':>18}")
    for name in list(busy)[2:]:
        rate = idle[name] / idle["seconds"]
        print(f"{name:24}{(busy[name] - rate * busy['seconds']) / busy['polls']:10.1f}{rate:18.1f}")
    runs = [history.events for job in jobs[:10] for history in cluster.histories(job)[1:]]  # those that are over
    ticks = sum(event.HasField("activity_task_scheduled_event_attributes") for run in runs for event in run)
    print(f"{'history events':24}{sum(map(len, runs)) / ticks:10.1f}")
    print(f"{'history bytes':24}{sum(event.ByteSize() for run in runs for event in run) / ticks:10.1f}")
    print(f"\nlongest history: {max(map(len, runs))} events")
    print("worker's memory:", Path(f"/proc/{worker.pid}/status").read_text().split("VmRSS:")[1].split()[0], "kB")
    worker.terminate()
    worker.wait()
    size = "SELECT sum(pg_column_size(t.*)) FROM {} t"
    stored = sum(cluster.query(size.format(table))[0][0] or 0 for table in ("jobs", "job_trail", "job_topics"))
    print(f"a park's rows, without indexes: {stored / parks:.0f} bytes")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--parks", type=int, default=30)
    parser.add_argument("--polls", type=int, default=20, help="of each park")
    args = parser.parse_args()
    postgres = Postgres("shared_preload_libraries=pg_stat_statements")
    with postgres, Temporal() as temporal, Web() as web, tempfile.TemporaryDirectory() as folder:
        cluster = Cluster((postgres, temporal), Home(Path(folder)))
        try:
            measure(cluster, web, args.parks, args.polls)
        finally:
            cluster.close()


if __name__ == "__main__":
    main()
