"""Works out which conversation an MCP call comes from."""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from bide.hosts.base import STAMP, USUAL_PATIENCE, Shows, Stamp, owner_of
from bide.hosts.route import Presence
from bide.hosts.table import HOSTS, WAKEABLE
from bide.system import processes, programs

_BY_CLIENT_NAME = {host.client_name: host.name for host in HOSTS.values()}
# Where Codex, VS Code, goose and Antigravity name the conversation.
_VSCODE_ID = "vscode.conversationId"
_ID_KEYS = ("threadId", _VSCODE_ID, "agent-session-id", "antigravity.google/conversation_id")
# An id becomes a program's argument, and must not look like an option.
_ID = re.compile(r"\w[\w./:@+=!#-]{0,199}", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class ServerOptions:
    """Those of `bide mcp`."""

    project: str
    host: str | None = None
    owner: str | None = None
    program: str | None = None
    reopen: bool = False
    block: float | None = None
    waits_only: bool = False  # the host does not ask about park
    roots: bool = False  # `project` is only where the server was started
    shows: Shows | None = None

    @property
    def patience(self) -> float:
        usual = HOSTS[self.host].patience if self.host else USUAL_PATIENCE
        return usual if self.block is None else self.block


@dataclass(frozen=True)
class HostConversation:
    host: str
    owner: str
    id: str | None = None
    presence: Presence | None = None  # only where it could be woken


def identify(
    options: ServerOptions, client_name: str, meta: Mapping[str, Any], args: dict[str, Any]
) -> HostConversation:
    """Takes the hook's stamp and the host's own arguments out of `args`."""
    host = options.host or _BY_CLIENT_NAME.get(client_name) or _slug(client_name)
    text = args.pop(STAMP, None)
    for name in HOSTS[host].own_arguments if host in HOSTS else ():
        args.pop(name, None)
    if options.host:
        text = HOSTS[options.host].stamp_of(args, text)
    if options.owner:
        return HostConversation(host, options.owner)
    # Only `bide setup` installs hooks, and it also writes --host.
    stamp = dict(parse_qsl(text, keep_blank_values=True)) if options.host and isinstance(text, str) else {}
    found = HOSTS[host].conversation(meta, stamp if stamp.get("id") else None) if host in HOSTS else None
    found = found or next(({"id": str(meta[key])} for key in _ID_KEYS if meta.get(key)), None)
    if not found:
        return HostConversation(host, owner_of(host, _printable(options.project)))
    return HostConversation(host, owner_of(host, _printable(found["id"])), found["id"], _presence(found))


def what_is_shown(options: ServerOptions, host: str, meta: Mapping[str, Any]) -> Shows:
    if options.shows:
        return options.shows
    if host in HOSTS:
        return HOSTS[host].shows
    return "structure" if _VSCODE_ID in meta else "text"


def find_program(options: ServerOptions, host: str, pid: int) -> str | None:
    """PATH comes before the running copy, because an upgrade may delete that one during a long park."""
    if options.program:
        return programs.find(options.program)
    name, running = WAKEABLE[host].program, processes.executable(pid)
    if not name:
        return None
    return programs.find(name) or (running if os.path.basename(running).removesuffix(".exe") == name else None)


def _presence(stamp: Stamp) -> Presence | None:
    try:
        return msgspec.convert({"mode": "", **stamp}, Presence, strict=False) if _ID.fullmatch(stamp["id"]) else None
    except msgspec.ValidationError:
        return None


def _slug(name: str) -> str:
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40]
    return slug if slug not in ("", "agent") else "mcp"  # "agent:" owners are bide's own conversations


def _printable(name: str) -> str:
    fits = name.isprintable() and len(name) <= 400
    return name if fits else hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:32]
