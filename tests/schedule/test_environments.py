"""Jobs that were made with the same variables share one sealed copy of them."""

import sqlite3
from contextlib import closing

from support.virtual import HOUR


def query(home, sql):
    with closing(sqlite3.connect(home.paths.database, isolation_level=None)) as database:
        return [row[0] for row in database.execute(sql)]


def park_expecting(world, text):
    return world.park("for_cmd", command=f'test "$COLOUR $SHLVL" = "{text}"', interval="1h", deadline="1d")["token"]


def test_each_park_gets_its_own_variables_from_as_few_copies_as_there_are_sets(home, world):
    for colour, level in [("red", 1), ("red", 5), ("blue", 1)]:
        home.env |= {"COLOUR": colour, "SHLVL": str(level)}
        park_expecting(world, f"{colour} {level + 1}")
    assert len(query(home, "SELECT name FROM environments")) == 2
    world.restart(down_for=HOUR)
    assert [wake["outcome"] for wake in world.wakes()] == ["matched"] * 3


def test_a_copy_goes_with_the_last_job_that_needs_it(home, world):
    first, second = (park_expecting(world, "never") for _ in range(2))
    world.park("cancel", token=first)
    assert query(home, "SELECT name FROM environments")
    world.park("cancel", token=second)
    assert not query(home, "SELECT name FROM environments")


def test_a_park_whose_environment_was_lost_says_so(home, world, caplog):
    park_expecting(world, "never")
    query(home, "DELETE FROM environments")
    world.advance(HOUR)
    wake = world.wake()
    assert wake["outcome"] == "error" and "environment was lost" in wake["text"]
    caplog.clear()
