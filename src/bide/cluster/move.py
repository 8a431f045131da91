"""Moves what an embedded store holds into a cluster. No daemon may have the store open.

The store is marked first, and no daemon starts on a marked store, so a job is never live in both places. The copy is
one transaction that also records the mark, so a second try can tell whether the first got that far.
"""

import json
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any, TypeVar

import msgspec

from bide.cluster.config import Config
from bide.cluster.store import ClusterStore
from bide.core import codec
from bide.core.approvals import Approval
from bide.core.conversations import Conversation
from bide.core.crash import crash_point
from bide.core.errors import Refusal, shown
from bide.core.jobs import Job
from bide.core.wakes import Route, Wake
from bide.schedule.environments import secrets_of
from bide.secrets.sealing import Sealer, SealError
from bide.store.database import Conflict, StoreError, StoreUnreachable
from bide.store.jobs import JobTable
from bide.store.meta import MetaTable
from bide.store.migrate import open_database
from bide.store.sql import Sql
from bide.system.paths import Paths

T = TypeVar("T")

_JOB_TABLES = ("job_topics", "job_trail", "jobs", "environments")
_TABLES = (*_JOB_TABLES, "wakes", "routes", "approvals", "grants", "journal", "conversations")


def move(paths: Paths, config: Config) -> dict[str, Any]:
    """Returns how many of each thing went, and `notes` on any that did not go as they were."""
    with closing(open_database(paths.database)) as source, closing(ClusterStore(paths.database, config)) as target:
        target.join(target.dial())
        meta = MetaTable(source)
        resumed = meta.get("moving")
        mark = meta.settle("moving", f"{target.cluster_id} {os.urandom(8).hex()}")
        if not mark.startswith(target.cluster_id):
            raise Refusal("the move that was interrupted was into another cluster. Set cluster.database to that again.")
        crash_point("move-marked")
        try:
            with target.shared.transaction():
                if target.shared.write("INSERT INTO meta VALUES (?, '') ON CONFLICT DO NOTHING", f"move {mark}"):
                    report = json.dumps(_Copy(source, target, Sealer(paths.key)).everything())
                    target.shared.write("UPDATE meta SET value = ? WHERE name = ?", report, f"move {mark}")
                    crash_point("move-copying")
        except StoreUnreachable as error:
            raise StoreError(f"{error} Then run this again: until it has finished, no daemon starts here.") from None
        except Conflict as error:
            if not resumed:  # otherwise what is in the way may be the first try, still committing
                meta.delete("moving")
            raise Refusal(f"nothing was moved: {error}") from None
        crash_point("move-copied")
        moved: dict[str, Any] = json.loads(target.shared_meta.get(f"move {mark}") or "")
        with source.transaction():
            for table in _TABLES:
                source.write(f"DELETE FROM {table}")
            source.write("UPDATE counts SET value = 0")
            meta.delete("moving")
        return moved


class _Copy:
    def __init__(self, source: Sql, target: ClusterStore, old: Sealer) -> None:
        self._source = source
        self._target = target
        self._old = old
        self._counts = Counter(dict.fromkeys(("jobs", "wakes", "routes", "approvals", "conversations"), 0))
        self._notes: list[str] = []
        self._unreadable = 0

    def everything(self) -> dict[str, Any]:
        """Finished jobs and conversations go too, since listings and waiting wakes refer to them."""
        target = self._target
        for job_id, due, ticking in self._rows("id, due_at, ticking", "jobs"):
            self._job(job_id, 0 if ticking else due)
        for row in self._rows("job, what, detail, first_at, last_at, count", "job_trail"):
            sql = "INSERT INTO job_trail (job, what, detail, first_at, last_at, count) VALUES (?, ?, ?, ?, ?, ?)"
            target.shared.write(sql, *row)
        for doc, delivered_at in self._rows("doc, delivered_at", "wakes"):
            target.wakes.add(wake := self._load(doc, Wake))
            if delivered_at is not None:
                target.wakes.update(wake, delivered_at)
            self._counts["wakes"] += delivered_at is None
        for owner, doc in self._rows("owner, doc", "routes"):
            self._route(owner, self._load(doc, Route))
        for (doc,) in self._rows("doc", "approvals"):
            target.approvals.put(approval := self._load(doc, Approval))
            self._counts["approvals"] += approval.state == "pending"
        for doc, created_at in self._rows("doc, created_at", "grants"):
            target.approvals.grant(self._load(doc, Approval), created_at)
        for (doc,) in self._rows("doc", "conversations"):
            conversation = self._load(doc, Conversation)
            if target.conversations.get(conversation.id):
                raise Conflict(f"the cluster already has a conversation {conversation.id}.")
            conversation.machine = target.peers.machine
            target.conversations.put(conversation)
            self._counts["conversations"] += 1
        for conversation_id, seq, sealed in self._rows("conversation, seq, sealed", "journal"):
            target.conversations.append(conversation_id, seq, self._resealed(sealed))
        if self._unreadable:
            self._notes.append(f"Sealed texts that this machine's key does not open, moved as is: {self._unreadable}.")
        return {**self._counts, "notes": self._notes}

    def _job(self, job_id: str, due: float | None) -> None:
        table, peers = self._target.jobs, self._target.peers
        job = self._load(codec.encode(self._with_environment(job_id)), Job)
        try:
            peers.place(job)
        except SealError:
            job.machine = peers.machine  # its next probe reports the key
        if job.pending and not job.is_park and any(j.pending for j in table.by_name(job.schedule.name, job.owner)):
            name, job.schedule.name = job.schedule.name, f"{job.schedule.name}@{peers.machine}"
            self._notes.append(f"The cluster has a job {shown(name)} already, so this is {shown(job.schedule.name)}.")
        table.add(job)
        if job.pending or job.owes_command:
            table.arm(job.id, due or 0)
        self._counts["jobs"] += job.pending

    def _with_environment(self, job_id: str) -> Job:
        table = JobTable(self._source)
        job = table.get(job_id)
        assert job
        if job.sealed and job.environment:
            with suppress(SealError):  # copying it counts that
                job.sealed = self._old.seal(secrets_of(job, table, self._old))
        job.environment = ""
        return job

    def _route(self, owner: str, route: Route) -> None:
        if theirs := self._target.wakes.route(owner):
            self._notes.append(f"Wakes for {shown(owner)} now take the cluster's route, to {theirs.shown}.")
            return
        try:
            self._target.wakes.set_route(owner, route)
            self._counts["routes"] += 1
        except SealError:
            self._notes.append(f"The route of {shown(owner)} cannot be unsealed. Set it again.")

    def _rows(self, columns: str, table: str) -> Iterator[tuple[Any, ...]]:
        """Oldest first, a page at a time."""
        after, sql = 0, f"SELECT rowid, {columns} FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT 200"
        while page := self._source.rows(sql, after):
            after = page[-1][0]
            yield from (tuple(row[1:]) for row in page)

    def _load(self, doc: str, kind: type[T]) -> T:
        def reseal(fields: dict[str, Any]) -> dict[str, Any]:
            sealed = fields.get("sealed")
            return fields | {"sealed": self._resealed(sealed)} if isinstance(sealed, str) else fields

        return msgspec.convert(json.loads(doc, object_hook=reseal), kind, str_keys=True)

    def _resealed(self, sealed: str) -> str:
        try:
            return self._target.config.sealer.seal(self._old.unseal(sealed, object))
        except SealError:
            self._unreadable += 1
            return sealed
