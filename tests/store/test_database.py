import os
from contextlib import closing

import pytest

from bide.store.store import Store


@pytest.fixture
def store(tmp_path):
    with closing(Store(str(tmp_path / "bide.db"))) as store:
        yield store


def test_a_step_after_the_commit_that_breaks_is_logged_and_the_rest_run(store, caplog):
    ran = []
    with store.transaction():
        store.after_commit(lambda: 1 / 0)
        store.after_commit(lambda: ran.append(True))
    assert ran and "ZeroDivisionError" in caplog.text


@pytest.mark.parametrize("durable", [True, False])
def test_a_durable_transaction_inside_a_lax_one_is_synced(store, tmp_path, monkeypatch, durable):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append(os.fstat(fd).st_ino))
    with store.transaction(durable=False), store.transaction(durable=durable):
        store.wakes.delete("none")
    assert synced == ([(tmp_path / "bide.db-wal").stat().st_ino] if durable else [])
