import os
import sqlite3
from contextlib import closing

import pytest


def size(home):
    return sum(os.path.getsize(home.paths.database + suffix) for suffix in ("", "-wal"))


@pytest.mark.parametrize("auto_vacuum", ["INCREMENTAL", "NONE"], ids=["new", "made by 0.1.0"])
def test_gc_gives_the_space_back(home, world, auto_vacuum):
    world.stop()
    with closing(sqlite3.connect(home.paths.database)) as database:
        database.executescript(f"PRAGMA auto_vacuum = {auto_vacuum}; VACUUM")
    world.start()
    for _ in range(300):
        world.park("delay", duration="1d", note="n" * 3000)
    world.request("job.prune", parks_only=True)
    full = size(home)
    assert len(world.request("park.gc", age="0")["cancelled"]) == 300
    assert size(home) < full / 3
    world.park("delay", duration=0)
    assert world.wake()["outcome"] == "elapsed"
