"""Works out which conversation an MCP call comes from."""

import hashlib
import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from bide.hosts.route import Presence
from bide.mcp.hooks import STAMP, owner_of

_PROGRAMS = {"codex": "codex", "opencode": "opencode", "claude-code": "claude"}
_CLIENT_NAMES = {"codex-mcp-client": "codex", "gemini-cli-mcp-client": "gemini", "cursor-vscode": "cursor"}
# A little under each host's limit on one call. Codex's and Gemini's limits are those that `bide setup` writes.
_PATIENCE = {"codex": 280.0, "opencode": 570.0, "claude-code": 570.0, "gemini": 570.0}
_USUAL_PATIENCE = 50.0
_ID = re.compile(r"\w[\w./-]{0,199}", re.ASCII)  # it becomes a program's argument, and must not look like an option


@dataclass(frozen=True, kw_only=True)
class ServerOptions:
    """Those of `bide mcp`."""

    project: str
    host: str | None = None
    owner: str | None = None
    program: str | None = None
    reopen: bool = False
    block: float | None = None

    @property
    def patience(self) -> float:
        return _PATIENCE.get(self.host or "", _USUAL_PATIENCE) if self.block is None else self.block


@dataclass(frozen=True)
class HostConversation:
    host: str
    owner: str
    id: str | None = None
    presence: Presence | None = None  # only where it could be woken


class _Stamp(msgspec.Struct):
    id: str
    presence: Presence | None = None


def identify(
    options: ServerOptions, client_name: str, meta: Mapping[str, Any], args: dict[str, Any]
) -> HostConversation:
    """Takes the hook's stamp out of `args`."""
    host = options.host or _CLIENT_NAMES.get(client_name) or _slug(client_name)
    stamp = args.pop(STAMP, None)
    if options.owner:
        return HostConversation(host, options.owner)
    found = None
    if "threadId" in meta:
        found = _Stamp(str(meta["threadId"]), _codex_presence(meta) if host == "codex" else None)
    elif options.host in ("opencode", "claude-code"):  # elsewhere no hook overwrites what the model put there
        found = _read(stamp)
    if not found and host == "claude-code" and (started_as := os.environ.get("CLAUDE_CODE_SESSION_ID")):
        found = _Stamp(started_as)
    if not found:
        return HostConversation(host, owner_of(host, _printable(options.project)))
    return HostConversation(
        host, owner_of(host, _printable(found.id)), found.id, found.presence if _ID.fullmatch(found.id) else None
    )


def find_program(options: ServerOptions, host: str, pid: int) -> str | None:
    """PATH comes before the running copy, because an upgrade may delete that one during a long park."""
    if options.program:
        return shutil.which(options.program)
    name, running = _PROGRAMS[host], os.path.realpath(f"/proc/{pid}/exe")
    return shutil.which(name) or (running if os.path.basename(running).removesuffix(".exe") == name else None)


def _read(stamp: object) -> _Stamp | None:
    fields = dict(parse_qsl(stamp)) if isinstance(stamp, str) else {}
    if "id" not in fields:
        return None
    try:
        return _Stamp(fields["id"], msgspec.convert(fields, Presence, strict=False))
    except msgspec.ValidationError:
        return _Stamp(fields["id"])


def _codex_presence(meta: Mapping[str, Any]) -> Presence | None:
    turn = meta.get("x-codex-turn-metadata")
    if not isinstance(turn, dict) or turn.get("thread_source") != "user":
        return None  # a subagent that ends its turn is finished
    return Presence(
        pid=os.getppid(),
        attended=turn.get("turn_trigger") != "exec",
        mode=str(turn.get("sandbox_mode")),
        model=str(turn.get("model") or ""),
    )


def _slug(name: str) -> str:
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40]
    return slug if slug not in ("", "agent") else "mcp"  # "agent:" owners are bide's own conversations


def _printable(name: str) -> str:
    fits = name.isprintable() and len(name) <= 400
    return name if fits else hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:32]
