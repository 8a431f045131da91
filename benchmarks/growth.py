"""How bide's time and memory grow when the work is ten times larger. 10 is linear, and 1 is flat."""

import time
from concurrent.futures import ThreadPoolExecutor, wait
from statistics import median

from commands import idle_sessions, noise
from peers import Bide, cpu_seconds, timed
from waiting import add_parks


def tenfold(root, size, work):
    costs = []
    for amount in (size, size * 10):
        with Bide(root) as tool:
            costs.append(work(tool, amount))
    (seconds, memory), (more_seconds, more_memory) = costs
    return {"time": more_seconds / seconds, "memory": more_memory / memory}


def commands(root):
    def work(tool, count):
        return sum(timed(tool.run, "true") for _ in range(count)), tool.megabytes()

    return tenfold(root, 1000, work)


def output(root):
    def work(tool, megabytes):
        seconds, peak = median(tool.drain(noise(megabytes)) for _ in range(3)), 0
        with ThreadPoolExecutor() as pool:  # again, since watching slows it
            running = pool.submit(tool.run, noise(megabytes))
            while wait([running], 0.02).not_done:
                peak = max(peak, tool.megabytes())
        return seconds, peak

    return tenfold(root, 200, work)


def sessions(root):
    return tenfold(root, 100, lambda tool, count: tuple(each * count for each in idle_sessions(tool, count)))


def sessions_at_rest(root):
    with Bide(root) as tool:
        idle_sessions(tool, 1000)
        time.sleep(90)  # until the checks on their input are at their slowest
        before = cpu_seconds(tool.pid)
        time.sleep(60)
        return {"% of a core": (cpu_seconds(tool.pid) - before) / 60 * 100}


def parks(root):
    return tenfold(root, 10_000, lambda tool, count: (timed(add_parks, tool, count), tool.megabytes()))
