"""What both clients put on the socket, and what they make of the replies."""

from __future__ import annotations

import json
import os

from bide.core import limits
from bide.core.errors import BideError, DaemonError, Refusal, choose
from bide.system import has_proc, standing
from bide.system.paths import Paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any, Literal

    from bide.protocol.views import ToolDefinition, ToolResult

    Actor = Literal["person", "program", "agent", "mcp"]

TRIES = 20  # a request that the daemon dies on this often in a row is probably what kills it
LONG_WAIT = 86400.0
STEADY_SECONDS = 2.0  # a connection that lasted this long starts the count again

_encode = json.JSONEncoder(separators=(",", ":"), default=os.fspath).encode


class SpawnerWanted(Exception):
    """The daemon cannot give commands this process's namespaces or groups, so a child of this process must."""

    def satisfy(self, *, last_try: bool) -> None:
        from bide.system import contexts

        trouble = contexts.launch_spawner(self.args[0])
        if last_try:
            raise DaemonError(
                "this caller is confined differently from the daemon, and the process that would start its commands "
                f"failed: {trouble or 'it did not stay'}. Set another BIDE_HOME to have a daemon inside."
            )


def new_key() -> str:
    return os.urandom(12).hex()


def unpack(line: bytes) -> dict[str, Any]:
    reply: dict[str, Any] = json.loads(line)
    if "spawner" in reply:
        raise SpawnerWanted(reply["spawner"])
    if "refusal" in reply:
        raise Refusal(reply["refusal"])
    if "error" in reply:
        raise DaemonError(reply["error"])
    return reply


def refused(error: BideError) -> ToolResult:
    """A refusal, in the shape of a tool's result."""
    return {"content": [{"type": "text", "text": str(error)}], "details": {"status": "failed", "error": str(error)}}


def flattened(result: dict[str, Any]) -> Any:
    """For the typed methods: the details and the text in one, with a refusal raised."""
    if "error" in result["details"]:
        raise Refusal(result["details"]["error"])
    return {**result["details"], "text": result["content"][0]["text"]}


def rest_of_list(args: dict[str, Any], result: dict[str, Any]) -> dict[str, Any] | None:
    """The call for the next page, where a program has asked `process list` for no page and so expects every session."""
    whole = "sessions" in result and args.get("offset") is None and args.get("limit") is None
    return args | {"offset": result.pop("nextOffset")} if whole and "nextOffset" in result else None


def add_page(result: dict[str, Any], page: dict[str, Any]) -> None:
    """A session that has moved since the page before is not listed twice."""
    listed = {session["sessionId"] for session in result["sessions"]}
    result["sessions"] += [session for session in page["sessions"] if session["sessionId"] not in listed]
    if "nextOffset" in page:
        result["nextOffset"] = page["nextOffset"]


def in_format(definitions: list[ToolDefinition], provider: str) -> list[dict[str, Any]]:
    provider = choose(provider, "provider", {name: name for name in ("anthropic", "openai", "openai-chat")})
    if provider == "anthropic":
        return [
            {"name": d["name"], "description": d["description"], "input_schema": d["parameters"]} for d in definitions
        ]
    if provider == "openai-chat":
        return [{"type": "function", "function": definition} for definition in definitions]
    # The Responses API is strict unless told otherwise, and that would make every field required.
    return [{"type": "function", **definition, "strict": False} for definition in definitions]


class BaseClient:
    def __init__(
        self,
        owner: str | None = None,
        *,
        home: str | os.PathLike[str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        actor: Actor = "program",
        yes: bool = False,
    ) -> None:
        """`cwd` and `env` are what commands inherit: by default this process's own, at the time of each call."""
        named = owner or (os.environ if env is None else env).get("BIDE_OWNER")
        self.owner = named or "cli"
        self.paths = Paths(home)
        self._cwd = None if cwd is None else os.path.abspath(cwd)
        self._env = env
        self._who = {"owner": self.owner, "actor": actor, "allOwners": actor == "person" and not named, "yes": yes}

    def _pack(self, op: str, args: dict[str, Any], key: str | None) -> bytes:
        caller = {**self._who, "place": self._place(bare=op == "confirm")}
        if not has_proc():
            caller["resources"] = standing.resources()
        try:
            request = {"op": op, "key": key or new_key(), "caller": caller, "args": args}
            line = _encode(request).encode()
        except RecursionError:
            raise Refusal(f"the arguments are nested more than {limits.JSON_DEPTH} levels deep.") from None
        except (TypeError, ValueError) as error:
            raise Refusal(f"the arguments cannot be sent as JSON: {error}.") from None
        if len(line) > limits.REQUEST_BYTES:
            raise Refusal(f"the request is {len(line):,} bytes, over the limit of 16 MiB. Send less at a time.")
        return line + b"\n"

    def _place(self, *, bare: bool) -> dict[str, Any]:
        if bare:
            return {"cwd": "", "env": {}, "umask": 0}
        env = dict(os.environ if self._env is None else self._env)
        if self.paths.home:
            env["BIDE_HOME"] = self.paths.home  # absolute, so that a command which calls bide finds this daemon
        # The only portable way to read it. A file that another thread makes meanwhile is merely private.
        umask = os.umask(0o077)
        os.umask(umask)
        try:
            cwd = self._cwd or os.getcwd()
        except OSError:
            cwd = ""
        return {"cwd": cwd, "env": env, "umask": umask}

    def _gave_up(self) -> DaemonError:
        return DaemonError(f"the daemon died {TRIES} times in a row on this request. See {self.paths.log}.")
