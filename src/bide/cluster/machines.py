"""The machines of a cluster: which are there, and what each one holds."""

import os

from bide.cluster.config import Config
from bide.cluster.postgres import Postgres
from bide.core import codec, limits
from bide.core.conversations import Conversation
from bide.core.errors import Refusal
from bide.core.jobs import Job, Secrets
from bide.core.times import rfc3339
from bide.core.version import VERSION
from bide.core.wakes import Wake
from bide.protocol.daemon_ops import MachineView
from bide.schedule.conditions import kind_of
from bide.store.database import StoreError
from bide.store.peers import Peers

# By the database's clock, so that the machines' own need not agree. After an outage everybody looks silent, so
# nobody is judged until the one who asks has been connected for long enough to have heard from them.
_GONE = "(seen_at < now() - gone_after AND gone_after < make_interval(secs => ?))"


class NameTaken(StoreError):
    pass


class Machines(Peers):
    machine: str

    def __init__(self, db: Postgres, config: Config, home: str) -> None:
        self.machine = config.machine
        self._db = db
        self._config = config
        self._home = home

    def beat(self) -> bool:
        """Say that this machine is here. Returns whether the others may have taken it for gone."""
        with self._db.transaction(durable=False):
            missed = self.check_name()
            self._db.write(
                """INSERT INTO machines VALUES (?, ?, ?, now(), make_interval(secs => ?)) ON CONFLICT (name) DO UPDATE
                   SET home = excluded.home, version = excluded.version, seen_at = excluded.seen_at,
                   gone_after = excluded.gone_after""",
                *(self.machine, self._home, VERSION, self._config.gone_after),
            )
        return missed

    def check_name(self) -> bool:
        """Raises if another machine has it. Returns whether its beats have been missed."""
        sql = "SELECT home, seen_at < now() - gone_after / 2, seen_at < now() - gone_after FROM machines"
        found = self._db.rows(self._db.locking(f"{sql} WHERE name = ?"), self.machine)
        home, missed, gone = found[0] if found else (self._home, True, True)
        if home != self._home and not gone:
            raise NameTaken(
                f"another bide in this cluster is already called {self.machine}. Set cluster.machine to another "
                "name, or if this one replaces that, wait until that counts as gone."
            )
        return bool(missed)

    def absence(self, machine: str | None) -> str | None:
        if self.here(machine):
            return None
        sql = f"SELECT extract(epoch FROM seen_at), {_GONE} FROM machines WHERE name = ?"
        for seen, gone in self._db.rows(sql, self._db.steady_for, machine):
            return f"machine {machine} is gone (last seen {rfc3339(int(seen))})" if gone else None
        return f"machine {machine} has long been gone"

    def forget_old(self) -> None:
        sql = "DELETE FROM machines WHERE seen_at < now() - make_interval(secs => ?)"
        self._db.write(sql, float(limits.PARK_SECONDS), durable=False)

    def views(self) -> list[MachineView]:
        rows = self._db.rows(
            """SELECT name, version, extract(epoch FROM seen_at), seen_at < now() - gone_after,
               (SELECT count(*) FROM job_topics WHERE topic = 'machine:' || name),
               (SELECT count(*) FROM conversations WHERE machine = name AND state NOT IN ('idle', 'stopped'))
               FROM machines ORDER BY name"""
        )
        return [
            MachineView(
                name=name, version=version, seenAt=rfc3339(int(seen)), gone=gone, jobs=jobs, conversations=tasks
            )
            for name, version, seen, gone, jobs, tasks in rows
        ]

    def ended(self, job: Job) -> bool:
        local = not job.is_park or any(watch.local for watch in job.park.watches)
        job.needs_cleanup = local and not self.here(job.machine)
        return job.needs_cleanup or job.outcome in (None, "manual")  # a tick also lets Temporal forget it

    def place(self, job: Job) -> None:
        job.machine = self.machine
        if job.is_park:
            requests = self._config.sealer.unseal(job.sealed, Secrets).requests if job.sealed else {}
            shared = self._config.settings.shared_loopback
            for index, watch in enumerate(job.park.watches):
                watch.local = kind_of(watch.condition).is_local(watch.condition, requests.get(index), shared)

    def lease(self, wakes: list[Wake]) -> list[Wake]:
        """A lease is a column, not an advisory lock, so that it outlasts a restart of the database."""
        with self._db.transaction():
            rows = self._db.rows(
                f"""UPDATE wakes SET lessee = ? WHERE id = ANY(?) AND delivered_at IS NULL AND (coalesce(lessee, ?) = ?
                    OR NOT EXISTS (SELECT 1 FROM machines WHERE name = lessee AND NOT {_GONE})) RETURNING seq, doc""",
                *(self.machine, [wake.id for wake in wakes], self.machine, self.machine, self._db.steady_for),
            )
        return [codec.decode(doc, Wake) for _, doc in sorted(rows)]

    def release(self, held: list[str]) -> None:
        """Give up every lease but these, those from before a restart too."""
        sql = "UPDATE wakes SET lessee = NULL WHERE lessee = ? AND delivered_at IS NULL AND id <> ALL(?)"
        self._db.write(sql, self.machine, held, durable=False)

    def adopt(self, conversation: Conversation) -> bool:
        if self.here(conversation.machine):
            return False
        if conversation.state == "running" and not self.absence(conversation.machine):
            raise Refusal(
                f"conversation {conversation.id} is running on machine {conversation.machine}. "
                "Wait until it parks or ends, or stop it first."
            )
        if not os.path.isdir(conversation.cwd):
            raise Refusal(
                f"conversation {conversation.id} works in {conversation.cwd} on machine {conversation.machine}, "
                "and there is no such directory here. Make it first."
            )
        conversation.machine = self.machine
        return True
