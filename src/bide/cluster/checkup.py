"""Examines a cluster, changing nothing, whether or not this machine's daemon will start."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Literal

import psycopg

from bide.cluster import schema
from bide.cluster.config import Config
from bide.cluster.machines import Machines
from bide.cluster.postgres import Postgres
from bide.cluster.store import check_key
from bide.cluster.temporal import Temporal
from bide.core.errors import BideError
from bide.core.times import span
from bide.store import peek
from bide.store.meta import MetaTable

Finding = tuple[Literal["ok", "warning", "problem"], str, str | None]  # with what was found, and how to mend it

_SKEW_SECONDS = 2.0
_LATE_SECONDS = 120.0


def findings(config: Config) -> Iterator[Finding]:
    try:
        yield from _database(config)
    except (BideError, psycopg.Error) as error:
        text = str(config.address.unreachable(error) if isinstance(error, psycopg.Error) else error)
        yield "problem", text.partition(" Nothing is lost.")[0], "Check cluster.database, and that its server is up."
    try:
        asyncio.run((temporal := Temporal(config)).connect())
        yield "ok", f"{temporal} answers.", None
    except BideError as error:
        yield "problem", str(error), "Check the keys under cluster.temporal, and that its server is up."


def check_fit(config: Config, own_store: str) -> None:
    """Raises what joining would."""
    Temporal(config)
    with closing(Postgres(config.address, config.machine)) as db:
        db.attach(connection := config.address.connect(config.machine))
        try:
            used = schema.check_usable(connection, config.address)
        except psycopg.Error as error:
            raise config.address.unreachable(error) from None
        if used:
            if sample := MetaTable(db).get("key check"):
                check_key(sample, config)
            Machines(db, config, peek.meta(own_store, "machine")).check_name()


def _database(config: Config) -> Iterator[Finding]:
    with closing(Postgres(config.address, config.machine)) as db:
        db.attach(connection := config.address.connect(config.machine))
        used = schema.check_usable(connection, config.address)
        yield "ok", f"{config.address} answers. This machine is {config.machine}.", None
        before, theirs, after = time.time(), db.value("SELECT extract(epoch FROM now())::float8"), time.time()
        if (skew := max(before - theirs, theirs - after)) > _SKEW_SECONDS:
            detail = f"this machine's clock is {span(skew)} off the database's, so parks may fire early or late."
            yield "warning", detail, "Run NTP on both."
        if not used:
            return
        if sample := MetaTable(db).get("key check"):
            try:
                check_key(sample, config)
            except BideError as error:
                yield "problem", str(error), None
        for view in Machines(db, config, "").views():
            if view["gone"] and view["name"] != config.machine and (view["jobs"] or view["conversations"]):
                held = f"jobs: {view['jobs']}, conversations: {view['conversations']}"
                detail = f"machine {view['name']} has been gone since {view['seenAt']}, and has work ({held})."
                yield "warning", detail, "Start bide there. `bide agent --continue ID` takes a conversation over."
        if db.value("SELECT 1 FROM jobs WHERE due_at BETWEEN 1 AND ? LIMIT 1", theirs - _LATE_SECONDS):
            detail = f"some jobs are more than {span(_LATE_SECONDS)} overdue."
            yield "warning", detail, "Check that every machine uses the same Temporal, or add workers."
