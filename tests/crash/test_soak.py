"""A short soak, and proof that its checks can fail."""

import os
import sqlite3
import sys
from contextlib import ExitStack, closing

from crash.guarantees import FAULTS, check
from crash.soak import Soak
from crash.work import PATIENCE, Work

from bide.client.connect import connect
from support.sessions import folder
from support.waiting import until


def test_mixed_work_keeps_every_guarantee_under_random_kills(home, model, web):
    with Work(home, model, web) as work:
        soak = Soak(work, seed=1)
        assert soak.run(30) == {}
    assert soak.kills.total() == 30 and len(soak.kills) == 10


def test_each_check_fails_when_its_guarantee_is_really_broken(home, model, web):
    with Work(home, model, web) as work, ExitStack() as leaks:
        work.prepare()
        work.stop_reading()
        kinds = ("background", "background", "background", "delay", "delay")
        twice, cut, forgotten, unwoken, misled = (work.begin(kind, "inbox-a") for kind in kinds)
        until(lambda: work.person.request("status")["waitingWakes"] == {"inbox-a": 5}, "five wakes", PATIENCE)
        session = {row["title"]: row["sessionId"] for row in work.sessions()}
        job = {view["note"]: view["job"] for view in work.jobs()}

        (home.work / "runs" / twice).write_text("\n\n")
        os.truncate(folder(home, session[cut]) / "log.0", 1)
        work.person.process("remove", session[forgotten])
        with closing(sqlite3.connect(home.paths.database, isolation_level=None, timeout=60)) as database:
            database.execute("DELETE FROM wakes WHERE id = ?", (f"park-{job[unwoken]}",))
            database.execute("UPDATE wakes SET owner = 'inbox-b' WHERE id = ?", (f"park-{job[misled]}",))
        stray = home.spawn("inbox", "--owner", "nobody", "--wait")
        for _ in range(40):
            leaks.enter_context(connect(home.paths))
        (home.work / "errors" / twice).write_text("Traceback (most recent call last):")

        faults = check(work, grace=0)
    expected = {
        "duplicate runs": twice,
        "unreported gaps": cut,
        "lost work": forgotten,
        "lost wakes": unwoken,
        "wrong wakes": job[misled],
        "leaked processes": str(stray.pid),
        "errors": twice,
    } | ({"leaked descriptors": str(home.daemon_pid())} if sys.platform == "linux" else {})
    assert faults.keys() == expected.keys() <= set(FAULTS)
    for fault, culprit in expected.items():
        assert any(culprit in sentence for sentence in faults[fault]), faults
