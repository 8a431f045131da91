"""Runs commands on this machine, as their caller would."""

import asyncio
from contextlib import suppress

from bide.holder.log import last_word
from bide.holder.record import Record
from bide.holder.spawn import Spec
from bide.holder.strays import kill_strays
from bide.sessions import holders, shell
from bide.sessions.folders import SessionFolders
from bide.sessions.launch import Launch
from bide.sessions.link import Link
from bide.sessions.session import Session
from bide.sessions.sites.base import Call, Folders, LastWord, Site

_REUSE_BELOW = 1 << 20  # a holder that has moved much output has grown, and is not worth keeping


class LocalSite(Site):
    name = "gateway"

    def __init__(self, pool: holders.HolderPool, folders: SessionFolders) -> None:
        self._pool = pool
        self._folders = folders

    def folders(self, call: Call, workdir: str | None) -> Folders:
        return Folders(call.directory(workdir))

    def validate(self, launch: Launch) -> None:
        if configured := launch.settings.tools.exec.shell:
            shell.find_shell(configured, launch.place.env)

    def spec(self, session: Session, launch: Launch) -> Spec:
        return launch.spec(session.row, session.folder, launch.place.env)

    async def start(self, session: Session, launch: Launch) -> Link:
        spec = self.spec(session, launch)
        link = await self._pool.take()
        self._folders.prepare(session.folder)
        link.tell("start", spec=spec)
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

    def untouched(self, session: Session) -> bool:
        return holders.untouched(session.folder)

    def retire(self, link: Link, record: Record) -> None:
        if record["size"] < _REUSE_BELOW:
            self._pool.give_back(link)
        else:
            link.close()
