"""Where bide keeps things. Every command imports this, so it imports next to nothing."""

from __future__ import annotations

import os
from contextlib import contextmanager

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_SOCKET_PATH_LIMIT = 100


class Paths:
    def __init__(self, home: str | os.PathLike[str] | None = None) -> None:
        chosen = home or os.environ.get("BIDE_HOME")
        self.home = os.path.abspath(os.path.expanduser(chosen)) if chosen else None
        if self.home:
            config, data, state = self.home, self.home, self.home
        else:
            import platformdirs

            folders = platformdirs.PlatformDirs("bide")
            config, data, state = folders.user_config_dir, folders.user_data_dir, folders.user_state_dir
        self.config = os.path.join(config, "config.toml")
        # Apart from the state, so that a copy or backup of that folder holds no usable secret.
        self.key = os.path.join(data, "keys", "seal.key")
        self.state = os.path.join(state, "state")
        self.database = os.path.join(self.state, "bide.db")
        self.sessions = os.path.join(self.state, "sessions")
        self.conversations = os.path.join(self.state, "conversations")
        self.history = os.path.join(self.state, "history")
        self.log = os.path.join(self.state, "daemon.log")
        self.socket = os.path.join(self.state, "daemon.sock")
        self.daemon_lock = os.path.join(self.state, "daemon.lock")
        self.start_lock = os.path.join(self.state, "start.lock")
        self.service = os.path.join(self.state, "service.json")

    def session(self, session_id: str) -> str:
        return os.path.join(self.sessions, session_id)

    def conversation_lock(self, conversation_id: str) -> str:
        return os.path.join(self.conversations, f"{conversation_id}.lock")


def make_private(folder: str) -> None:
    """Make a folder and any missing parents, each with mode 0700."""
    if not os.path.isdir(folder):
        make_private(os.path.dirname(folder))
        os.makedirs(folder, 0o700, exist_ok=True)


@contextmanager
def short_path(path: str) -> Iterator[str]:
    """A name for `path` that fits in a Unix socket address, however deep the folder is."""
    if len(os.fsencode(path)) <= _SOCKET_PATH_LIMIT:
        yield path
        return
    folder, name = os.path.split(path)
    link = f"/tmp/bide-{os.urandom(12).hex()}"  # not TMPDIR, which can be long as well
    os.symlink(folder, link)
    try:
        yield os.path.join(link, name)
    finally:
        os.unlink(link)
