"""Finds, reads and writes ChatCLI's files."""

import os
from typing import Any

import platformdirs

from bide.chatcli.snapshot import parse
from bide.core import limits
from bide.core.errors import Refusal, shown
from bide.system.replacing import replace_file


def default_sources() -> list[str]:
    named = os.environ.get("CHATCLI_PARK_DIR")
    folder = named or os.path.join(platformdirs.user_config_dir("chatcli"), "parked")
    rules = os.path.expanduser("~/.chatcli/coder_policy.json")
    found = [path for path in (folder, rules) if os.path.exists(path)]
    if not found or (named and folder not in found):
        raise Refusal(f"ChatCLI's folder {shown(folder, 500)} does not exist. Give the path of a snapshot or a folder.")
    return found


def files_in(source: str) -> list[str]:
    if not os.path.isdir(source):
        return [source]
    try:
        names = sorted(os.listdir(source))
    except OSError as error:
        raise Refusal(f"cannot list {shown(source, 500)}: {error.strerror}.") from None
    paths = [os.path.join(source, name) for name in names if name.lower().endswith(".json") and name[0] != "."]
    return [path for path in paths if os.path.isfile(path) or not os.path.exists(path)]  # a dead link is reported


def load(path: str) -> tuple[Any, list[str]]:
    try:
        with open(path, "rb") as file:
            data = file.read(limits.REQUEST_BYTES + 1)
    except OSError as error:
        raise Refusal(f"it cannot be read: {error.strerror}.") from None
    if len(data) > limits.REQUEST_BYTES:
        raise Refusal("it is over the limit of 16 MiB. Remove the oldest messages from its history.")
    return parse(data)


def write_private(path: str, data: bytes) -> None:
    """Whole or not at all, and with mode 0600 whatever the file that it replaces had."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must not be replaced
        with open(path, "wb") as stream:
            stream.write(data)
        return
    replace_file(os.path.realpath(path), data)
