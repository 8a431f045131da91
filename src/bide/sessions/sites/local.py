"""Runs commands on this machine, as their caller would."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import cast

from bide.core.arguments import check_text
from bide.holder.log import last_word
from bide.holder.record import Record
from bide.holder.spec import Spec
from bide.holder.strays import kill_strays
from bide.sessions import holders
from bide.sessions.contexts import Contexts
from bide.sessions.folders import SessionFolders
from bide.sessions.launch import Launch
from bide.sessions.link import Link
from bide.sessions.session import Session
from bide.sessions.sites.base import Call, Folders, LastWord, Site
from bide.system import caller_paths

_REUSE_BELOW = 1 << 20  # a holder that has moved much output has grown, and is not worth keeping


class LocalSite(Site):
    name = "gateway"

    def __init__(self, pool: holders.HolderPool, folders: SessionFolders, contexts: Contexts) -> None:
        self._contexts = contexts
        self._pool = pool
        self._folders = folders

    def folders(self, call: Call, workdir: str | None) -> Folders:
        place = call.caller.place
        if place.context and place.context.confined and place.cwd:  # only its spawner can tell what it has
            check_text(workdir or "", "workdir")
            return Folders(call.path(workdir or "."))
        return Folders(call.directory(workdir))

    def prepare(self, launch: Launch) -> Launch:
        return replace(launch, prepared=self.spec(launch))

    def spec(self, launch: Launch) -> Spec:
        placing = self._contexts.placing(launch.place.context)
        return cast(Spec, launch.spec(launch.place.cwd, launch.place.env) | placing)

    async def start(self, session: Session, launch: Launch) -> Link:
        spec = launch.prepared or await caller_paths.run(launch.place.cwd, self.spec, launch)
        link = await self._pool.take()
        self._folders.prepare(session.folder)
        link.tell("start", spec=session.order(spec, session.folder))
        return link

    async def find(self, session: Session) -> Link | LastWord:
        pause = 0.01
        while True:
            with suppress(OSError):
                if record := last_word(session.folder):
                    return LastWord(record)
            if (link := await holders.connect(session.folder)) and link.open:
                return link
            await asyncio.sleep(pause := min(pause * 2, 2.0))

    async def kill_strays(self, session: Session) -> int:
        return await asyncio.to_thread(kill_strays, session.record)

    def fails_for_good(self, error: str) -> bool:
        return "confinement no longer exists" in error

    def retire(self, link: Link, record: Record) -> None:
        if record["size"] < _REUSE_BELOW and "unstarted" not in record:
            self._pool.give_back(link)
        else:
            link.close()
