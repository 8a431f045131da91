"""Where bide keeps things. Every command imports this, so it imports next to nothing."""

from __future__ import annotations

import os

from bide.system import LINUX, WINDOWS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping


class Paths:
    def __init__(self, home: str | os.PathLike[str] | None = None) -> None:
        chosen = home or os.environ.get("BIDE_HOME")
        self.home = os.path.abspath(os.path.expanduser(chosen)) if chosen else None
        config, data, state = [self.home] * 3 if self.home else _platform_folders()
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


def _platform_folders() -> list[str]:
    """For settings, data and state."""
    if LINUX:  # importing platformdirs would double the time that every command takes
        usual = {"XDG_CONFIG_HOME": "~/.config", "XDG_DATA_HOME": "~/.local/share", "XDG_STATE_HOME": "~/.local/state"}
        return [
            os.path.join(
                given if os.path.isabs(given := os.environ.get(name, "")) else os.path.expanduser(path), "bide"
            )
            for name, path in usual.items()
        ]
    import platformdirs

    folders = platformdirs.PlatformDirs("bide", appauthor=False)
    return [folders.user_config_dir, folders.user_data_dir, folders.user_state_dir]


def make_private(folder: str) -> None:
    """Make a folder and any missing parents, each with mode 0700."""
    if folder and not os.path.isdir(folder):
        from bide.system import files

        if (parent := os.path.dirname(folder)) != folder:
            make_private(parent)
        files.make_private_folder(folder)


def comparable(path: str) -> str:
    """With / between its parts, and in lower case where the system ignores case."""
    return os.path.normcase(path).replace(os.sep, "/")


def home_in(env: Mapping[str, str]) -> str:
    """The home of the process that has this environment. Empty if it names none."""
    return env.get("USERPROFILE" if WINDOWS else "HOME", "")
