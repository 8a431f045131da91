"""Slash commands. Each is its CLI twin, run on this terminal."""

import asyncio
import shlex
import signal
import sys
from collections.abc import Mapping

from bide.core.errors import Refusal, shown, suggestion

OWN_COMMANDS = {
    "new": "Start a new conversation. A parked one goes on by itself.",
    "help": "List these commands.",
    "quit": "Leave. Commands, parks and the agent carry on.",
}


def arguments(line: str, commands: Mapping[str, str]) -> list[str]:
    name, _, rest = line.removeprefix("/").strip().partition(" ")
    if name not in commands:
        raise Refusal(f"there is no command {shown('/' + name)}. {suggestion(name, list(commands))} /help lists them.")
    rest = rest.strip()
    if name == "exec" and rest[:1] not in ("", "-", "'", '"'):
        return [name, "--", rest]  # a shell line, with its pipes and quotes
    try:
        return [name, *shlex.split(rest)]
    except ValueError as error:
        raise Refusal(f"{shown(rest)} cannot be read: {error}. Close the quote.") from None


async def run(argv: list[str], owner: str | None) -> None:
    options = ["--owner", owner] if owner else []
    # Ctrl-C is for the command. A handler, unlike SIG_IGN, is not inherited.
    previous = {number: signal.signal(number, lambda *_: None) for number in (signal.SIGINT, signal.SIGQUIT)}
    try:
        process = await asyncio.create_subprocess_exec(sys.executable, "-P", "-m", "bide", *options, *argv)
        await process.wait()
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def overview(commands: Mapping[str, str]) -> str:
    lines = [f"  /{name:<12} {description}" for name, description in commands.items()]
    return "\n".join([*lines, "Anything else is a message to the agent. /COMMAND --help says more."])
