"""The three tools by name: their definitions, and the one way to call them."""

from collections.abc import Awaitable, Callable
from typing import Any

from bide.core.arguments import as_object, properties
from bide.core.errors import BideError, Refusal, choose, fold, shown
from bide.core.park_modes import MAIN_FIELDS
from bide.core.settings import Settings
from bide.policy.gate import ApprovalNeeded
from bide.protocol.approval_text import subject_of
from bide.protocol.views import ToolDefinition
from bide.secrets.masking import Masker
from bide.store.database import TransientError
from bide.tools import exec as exec_tool
from bide.tools import park, park_args, process
from bide.tools.call import Result, ToolCall
from bide.tools.process_common import ProcessArgs

Run = Callable[[ToolCall, dict[str, Any]], Awaitable[Result]]

_TOOLS: dict[str, Run] = {"exec": exec_tool.run, "process": process.run, "park": park.run}
_NAMES = {spelling: name for name in _TOOLS for spelling in (name, f"@{name}")}


def definitions(settings: Settings, *, for_agent: bool) -> list[ToolDefinition]:
    """Each tool that is switched on, as a name, a description and a JSON Schema."""
    mode = {"mode": {"type": "string", "enum": list(MAIN_FIELDS)}}
    park_fields = mode | properties(*park_args.CONDITIONS.values(), park_args.ManageArgs)
    if for_agent:
        park_fields |= park_args.ahead_schema()
    exec_text, exec_fields = exec_tool.DESCRIPTION, properties(exec_tool.ExecArgs)
    if "process" in settings.tools.deny:
        exec_text = exec_tool.SYNCHRONOUS_DESCRIPTION
        exec_fields = {name: shape for name, shape in exec_fields.items() if name not in exec_tool.BACKGROUND_FIELDS}
    tools = [
        ("exec", exec_text, exec_fields, "command"),
        ("process", process.DESCRIPTION, properties(ProcessArgs), "action"),
        ("park", park.DESCRIPTION, park_fields, "mode"),
    ]
    return [
        {"name": name, "description": text, "parameters": {"type": "object", "properties": fields, "required": [key]}}
        for name, text, fields, key in tools
        if name not in settings.tools.deny
    ]


async def call_tool(make_call: Callable[[], ToolCall], name: str, raw: Any, run: Run | None = None) -> Result:
    """A refusal is a result, like any other. `run` replaces the tool's usual entry point."""
    masker = Masker()
    try:
        name = choose(name, "tool", _NAMES)
        call = make_call()
        if name in call.settings.tools.deny:
            raise Refusal("this tool is switched off by tools.deny in config.toml.")
        args = as_object(raw, "the arguments")
        args = {k: v for k, v in args.items() if fold(k) != "tool" or _NAMES.get(fold(str(v))) != name}
        masker = _masker(call, args)
        result = await (run or _TOOLS[name])(call, args)
        # An approval is masked by a rule of its own, so that nothing which would run can be hidden in it.
        details = masker.data(result.details) | {k: v for k, v in result.details.items() if k == "approvals"}
        return Result(masker.text(result.text), details, result.receipt)
    except ApprovalNeeded as need:
        return pending(need)
    except TransientError:
        raise  # the call is made again
    except BideError as error:
        return refusal(masker.text(f"{name}: {error}" if name in _TOOLS else str(error)))


def _masker(call: ToolCall, args: dict[str, Any]) -> Masker:
    """For the caller's secrets and the call's. A session masks its own as well, whoever reads it."""
    named, commands, parts = [call.caller.place.env], [], [args]
    for part in parts:
        for name, value in part.items():
            if name in ("env", "headers") and isinstance(value, dict):
                named.append({key: text for key, text in value.items() if isinstance(text, str)})
            elif name in ("command", "cmd") and isinstance(value, str):
                commands.append(value)
            elif name in ("args", "of"):
                parts += [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]
    return Masker.of(*named, command="\n".join(commands))


def refusal(message: str) -> Result:
    return Result(message, {"status": "failed", "error": message})


def pending(need: ApprovalNeeded) -> Result:
    what = ", ".join(shown(subject_of(approval)) for approval in need.approvals)
    commands = " ".join(f"`bide approve {approval['id']}`" for approval in need.approvals)
    text = f"Nothing was done: {what} needs the user's approval. After {commands}, make the same call again."
    return Result(text, {"status": "approval-pending", "approvals": need.approvals})
