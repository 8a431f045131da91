"""Gives each command its own caller's context, and not that of whoever started the daemon.

Limits and priorities are set as the command starts. Namespaces, groups and filters cannot be, so a caller that
differs from the daemon in those starts a spawner, which then starts its commands.
"""

import asyncio
import hashlib
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from bide.core.caller import Context
from bide.core.errors import Refusal, shown
from bide.core.tasks import Tasks
from bide.system import contexts, processes, sockets
from bide.system.paths import make_private

_IDLE_SECONDS = 3.0
# Only these say that a process is confined within its machine or container, rather than in a container.
_TELLING = {"network", "files"}


class SpawnerNeeded(Refusal):
    """A client answers this by starting one, and asks again. The text is for a client too old to know that."""

    def __init__(self, path: str) -> None:
        super().__init__("this client is confined differently from the daemon. Upgrade it, or set another BIDE_HOME.")
        self.path = path


class Contexts:
    def __init__(self, state: str, tasks: Tasks, file_limit: int) -> None:
        self._folder = os.path.join(state, "spawners")
        self._tasks = tasks
        self._traits = contexts.traits(os.getpid())
        self._space = _digest(self._traits)
        self._restrictions = contexts.restrictions(os.getpid())
        self._limits = contexts.limits_of(os.getpid())
        if files := self._limits["resources"].get("NOFILE"):
            files[0] = file_limit  # as holders have it
        # A service's hard limits are seldom a login's, and a spawner for every terminal would cost more than it gave.
        self._exactly = not os.path.exists(os.path.join(state, "service.json"))
        self._invited: set[str] = set()
        self._used_at: dict[str, float] = {}

    def of(self, pid: int, connection: str, resources: Mapping[str, list[int]]) -> Context:
        """A caller's. `pid` is 0 for one that cannot be seen from here, and then only its connection names it."""
        if not pid:
            unseen = self._traits != contexts.Traits()
            return Context(connection, connection, confined=True) if unseen else Context(self._space, self._space)
        traits, limits = contexts.traits(pid), contexts.limits_of(pid)
        limits["resources"] = limits["resources"] or dict(resources)
        space = spawner = self._space if traits == self._traits else _digest(traits)
        if traits.filters != self._traits.filters:  # two sets of filters can look alike and differ
            spawner = _digest(space, pid, processes.birth(pid))
        elif space != self._space or not self._can_give(limits):
            spawner = _digest(space, limits)
        if (traits.walls, traits.filters) == (self._traits.walls, self._traits.filters):
            return Context(space, spawner, limits, tuple(sorted(self._restrictions)))
        restrictions = contexts.restrictions(pid)
        confined = not restrictions < self._restrictions
        offline = confined and not contexts.shares_network(pid)
        return Context(space, spawner, limits, tuple(sorted(restrictions)), confined, offline)

    def require_spawner(self, context: Context, pid: int) -> None:
        """For a request that may start a command, now or later."""
        if context.spawner == self._space:
            return
        self._used_at[context.spawner] = time.monotonic()
        if not self._has_spawner(context):
            raise SpawnerNeeded(self._invite(context.spawner, contexts.traits(pid) if pid else None))

    def placing(self, context: Context | None) -> dict[str, Any]:
        """What to add to a command's spec. Refuses if its caller's confinement is gone."""
        if not context:
            return {}
        limits = {"limits": context.limits} if context.limits else {}
        if context.spawner != self._space and self._has_spawner(context):
            self._used_at[context.spawner] = time.monotonic()
            return {"spawner": self._path(context.spawner), **limits}
        if context.spawner != self._space and (context.confined or set(context.restrictions) - self._restrictions):
            raise Refusal("its caller was confined, and that confinement no longer exists. Nothing runs outside it.")
        return {} if context.limits == self._limits else limits

    def require_visible(self, context: Context | None, path: str) -> None:
        """For a file that the daemon reads on a caller's behalf. It blocks, so it runs in the pool for paths."""
        spawner = self.placing(context).get("spawner") if context and context.confined else None
        if spawner and not contexts.sees(spawner, os.path.realpath(path)):
            raise Refusal(
                f"{shown(path, 500)} is not the same file inside this caller's confinement as outside it, "
                "or cannot be read there. Use for_cmd, which runs inside."
            )

    def unused(self) -> list[str]:
        """The spawners that no caller has asked for lately. Those that have died are cleared away."""
        found = []
        with suppress(FileNotFoundError):
            for name in set(os.listdir(self._folder)) - self._invited:
                if not contexts.is_listening(self._path(name)):
                    self.dismiss(name)
                elif time.monotonic() > self._used_at.setdefault(name, time.monotonic()) + _IDLE_SECONDS:
                    found.append(name)
        return found

    def dismiss(self, name: str) -> None:
        self._used_at.pop(name, None)
        contexts.dismiss(self._path(name))

    async def leave_spawner(self) -> None:
        """A confined daemon does this as it stops, so that a freer one can still run its callers' work as theirs."""
        if self._restrictions & _TELLING and not contexts.is_listening(self._path(self._space)):
            with suppress(OSError):
                await asyncio.to_thread(contexts.launch_spawner, self._invite(self._space, self._traits))

    def _can_give(self, limits: dict[str, Any]) -> bool:
        return limits == self._limits or contexts.can_give(limits, self._limits, exactly=self._exactly)

    def _has_spawner(self, context: Context) -> bool:
        return context.spawner not in self._invited and contexts.is_listening(self._path(context.spawner))

    def _invite(self, name: str, expected: contexts.Traits | None) -> str:
        async def admit(listener: sockets.Connection) -> None:
            try:
                with listener, suppress(OSError):
                    await contexts.admit(listener, expected)
            finally:
                self._invited.discard(name)

        if name not in self._invited:
            make_private(self._folder)
            self._tasks.spawn(admit(contexts.invite(self._path(name))))
            self._invited.add(name)
        return self._path(name)

    def _path(self, name: str) -> str:
        return os.path.join(self._folder, name)


def require_inside(context: Context | None, space: str, what: str) -> None:
    """Refuse to let a confined caller steer something that runs in another `space`."""
    if context and context.confined and context.space != space:
        raise Refusal(f"this caller is confined, and that {what} was started outside. Use an ordinary terminal.")


def warning(context: Context | None) -> str:
    """For a caller that leaves a command to be run later."""
    if not context or not (context.confined or _TELLING.intersection(context.restrictions)):
        return ""
    return (
        "Warning: this caller is confined, and so will its commands be. If that confinement is gone when one is due, "
        "as when a sandbox has closed or the machine has restarted, it ends as error."
    )


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr((processes.boot(), parts)).encode()).hexdigest()[:24]
