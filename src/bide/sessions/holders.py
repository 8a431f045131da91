"""Gets holders: new ones from the zygote, and old ones by their folders."""

import errno
import os
from contextlib import suppress

from bide.holder import record as records
from bide.sessions.link import Link
from bide.system import sockets, zygote

_SPARES = 2


class HolderPool:
    def __init__(self, file_limit: int, state: str) -> None:
        self._zygote = zygote.Zygote(file_limit, state)
        self._idle: list[Link] = []
        self._forked: sockets.Connection | None = None

    async def take(self) -> Link:
        while self._idle:
            if (link := self._idle.pop()).open:
                return link
        try:
            connection, self._forked = self._forked or self._zygote.new_holder(), None
        except FileNotFoundError as error:  # its Python is being installed again, most likely
            raise OSError(errno.EAGAIN, f"{error.filename} is missing") from None
        self.prepare()
        return await Link.over(connection)

    def prepare(self) -> None:
        """Have the next holder forked before it is needed."""
        with suppress(OSError):
            self._forked = self._forked or self._zygote.new_holder()

    def give_back(self, link: Link) -> None:
        link.on_state = link.on_lost = None
        if len(self._idle) < _SPARES:
            self._idle.append(link)
        else:
            link.close()

    def close(self) -> None:
        """The zygote and idle holders exit when their sockets close. Those with a command stay."""
        while self._idle:
            self._idle.pop().close()
        if self._forked:
            self._forked.close()
        self._forked = None
        self._zygote.stop()


async def connect(folder: str) -> Link | None:
    try:
        connection = sockets.connect(os.path.join(folder, records.SOCKET), timeout=0)
    except OSError:
        return None
    return await Link.over(connection)
