"""Whether a command that has a session but has not started is started, and when.

A holder writes its record before it starts anything, so a session with no record has not run. After a power cut
that holds only where the record was synced first.
"""

import time
from dataclasses import dataclass, field, replace

from bide.core.backoff import Backoff
from bide.core.caller import AGENT_PREFIX
from bide.core.sessions import SessionRow
from bide.core.sites import is_remote
from bide.secrets.sealing import Sealer
from bide.sessions.launch import Launch
from bide.system import processes

_BACKOFF = Backoff(first=0.05, longest=5.0)
# How long a shortage of files, processes or memory may last. A caller who is waiting hears of it sooner.
_WAITED_SECONDS, _UNATTENDED_SECONDS = 20.0, 600.0


@dataclass
class Attempts:
    launch: Launch
    failures: int = 0
    began: float = field(default_factory=time.monotonic)

    def pause(self) -> float | None:
        """Count a failure. Returns how long to wait before the next attempt, or None to give up."""
        self.failures += 1
        allowed = _WAITED_SECONDS if self.launch.role == "foreground" else _UNATTENDED_SECONDS
        if time.monotonic() > self.began + allowed:
            return None
        return _BACKOFF.delay(self.failures - 1) if self.failures > 1 else 0


def keep(row: SessionRow, launch: Launch, sealer: Sealer) -> None:
    """Put in a new row what a later daemon needs to start it. A caller who is waiting asks again instead."""
    row.boot = processes.boot()
    if not launch.stored:
        return
    # These are asked for again even after a power cut. A node's power cut cannot be told from here.
    unattended = launch.synced or launch.role == "background" or launch.owner.startswith(AGENT_PREFIX)
    row.synced = unattended or is_remote(row.site)
    if launch.role != "foreground":
        row.launch = sealer.seal(replace(launch, prepared=None))


def no_record_is_proof(row: SessionRow) -> bool:
    return bool(row.boot) and not row.started and (row.synced or row.boot == processes.boot())


def machine_stopped(row: SessionRow) -> bool:
    return row.boot not in ("", processes.boot()) and not is_remote(row.site)
