"""Slash commands. Each is its CLI twin, run on this terminal."""

import asyncio
import sys
import textwrap
from collections.abc import Mapping
from contextlib import suppress

from bide.core.errors import Refusal, shown, suggestion
from bide.system import shells, signals

# Each with what it takes.
OWN_COMMANDS = {
    "coder": ("[TASK]", "Work with the file tools and the shell."),
    "agent": ("[TASK]", "Work with the shell alone."),
    "run": ("[TASK]", "The same as /agent."),
    "chat": ("[TEXT]", "Talk, with no tools."),
    "new": ("[TASK]", "Start a conversation. The one in front goes on behind."),
    "clear": ("", "The same, on an empty screen."),
    "compact": ("[FOCUS]", "Put a summary in place of the conversation so far."),
    "diff": ("[ID]", "Show what is uncommitted, or what a conversation edited."),
    "cost": ("[ID]", "Show a conversation's tokens, and their price."),
    "conversations": ("", "List conversations."),
    "switch": ("[ID]", "Bring a conversation to the front."),
    "continue": ("[ID]", "The same, and set it going if it has stopped."),
    "show": ("[ID]", "Print a whole conversation."),
    "stop": ("[ID]", "Stop a conversation, and cancel its park."),
    "allow": ("[RULE]", "Show or add to what this task may do unasked."),
    "model": ("[NAME]", "Show or change the model."),
    "help": ("[NAME]", "List these commands, or explain one."),
    "quit": ("", "Leave. Commands, parks and the agent carry on."),
}
_KEYS = "Tab completes, Alt-Enter adds a line, Esc or Ctrl-C interrupts, and Ctrl-D leaves."
_MARKS = "!CMD runs a command, and @FILE attaches a file."


def split(text: str) -> tuple[str, str] | None:
    """A command's name and the rest. None for a message, which may well start with a path."""
    word, *rest = text.split(maxsplit=1)
    return (word[1:], "".join(rest)) if word.startswith("/") and "/" not in word[1:] else None


def arguments(name: str, rest: str, commands: Mapping[str, str]) -> list[str]:
    if name not in commands:
        nearest = suggestion(name, [*OWN_COMMANDS, *commands])
        raise Refusal(f"there is no command {shown('/' + name)}. {nearest} /help lists them.")
    if name == "exec" and rest[:1] not in ("", "-", "'", '"'):
        return [name, "--", rest]  # a shell line, with its pipes and quotes
    try:
        return [name, *shells.split(rest)]
    except ValueError as error:
        raise Refusal(f"{shown(rest)} cannot be read: {error}. Close the quote.") from None


async def run(argv: list[str], owner: str | None) -> None:
    options = ["--owner", owner] if owner else []
    # A suspended prompt would keep its conversations, and so hold up their wakes.
    with signals.never_suspended():
        process = await asyncio.create_subprocess_exec(sys.executable, "-P", "-m", "bide", *options, *argv)
        try:
            await process.wait()
        except asyncio.CancelledError:
            with suppress(ProcessLookupError):
                process.send_signal(signals.HANG_UP)
            raise


def overview(commands: Mapping[str, str], width: int) -> str:
    own = [f"  {f'/{name} {takes}':<17} {description}" for name, (takes, description) in OWN_COMMANDS.items()]
    twins = " ".join(f"/{name}" for name in commands if name not in OWN_COMMANDS)
    wrapped = textwrap.wrap(twins, width, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)
    lead = "As on the command line, with no model needed:"
    return "\n".join([*own, lead, *wrapped, "Anything else is a message to the agent.", _MARKS, _KEYS])
