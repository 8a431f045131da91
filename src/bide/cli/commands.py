"""The table of commands. The prompt's slash commands and shell completion come from it too.

A command `some-name` is the pair `define_some_name` and `run_some_name` in its module, which is imported
only when it is used.
"""

import argparse
from importlib import import_module
from typing import Any, NoReturn

from bide.core.errors import Refusal, shown
from bide.core.version import VERSION

# Under each heading of `bide --help`, each command with its module and its description.
GROUPS = {
    "Every day": {
        "status": ("status", "Show what needs you, and what is running, waiting and finished."),
        "top": ("top", "The same, live. Look inside, approve, attach and kill."),
        "run": ("run", "Start a command in the background, and print its id."),
        "logs": ("logs", "Show a command's output, a job's trail or a conversation."),
        "wait": ("wait", "Wait for a time, URL, port, file or id."),
        "kill": ("kill", "End a command, park, schedule or conversation."),
        "attach": ("attach", "Take over a command's terminal. Ctrl-] detaches."),
        "ls": ("status", "The same as status."),
        "stop": ("kill", "The same as kill."),
    },
    "The agent": {
        "agent": ("agent", "Give the agent one task, and follow it through its parks."),
        "approvals": ("approvals", "List what is waiting for your approval."),
        "approve": ("approvals", "Approve it."),
        "deny": ("approvals", "Refuse it."),
        "notify": ("notify", "Be told by phone, chat or mail, and answer from there."),
        "setup": ("setup", "Register bide with the agent that you already use."),
    },
    "Later": {
        "park": ("park", "Wait for a time or a condition, and perhaps run a command then."),
        "parked": ("parked", "List parks, or clear them away."),
        "resume": ("parked", "End a park now, and wake its owner."),
        "cancel-park": ("parked", "End a park, and wake nobody."),
        "park-note": ("parked", "Add a note, which arrives with the wake."),
        "signal": ("parked", "End the parks that wait for an event."),
        "schedule": ("jobs", "Run a command or an agent task later, or again and again."),
        "jobs": ("jobs", "Inspect and control parks and schedules."),
    },
    "Scripts and programs": {
        "exec": ("exec", "Run a command."),
        "process": ("process", "List, read, type into and kill sessions."),
        "inbox": ("inbox", "Collect this owner's wakes."),
        "route": ("inbox", "Show or set where this owner's wakes go."),
        "tool": ("tool", "Call a tool with JSON, and print its result as JSON."),
        "mcp": ("mcp", "Serve the tools to another agent, over MCP on stdio."),
    },
    "Settings and upkeep": {
        "config": ("config", "Show and change the settings. `config security` is `policy`."),
        "policy": ("policy", "Show what policy says of a command, and change its rules."),
        "audit": ("policy", "List what policy and you have decided."),
        "doctor": ("doctor", "Check the installation, and say how to mend it."),
        "daemon": ("daemon", "Start, stop and inspect the daemon."),
        "completion": ("completion", "Print a completion script for bash, zsh or fish."),
        "import": ("transfer", "Bring in ChatCLI's parked agents, or its policy."),
        "export": ("transfer", "Write a parked agent in ChatCLI's format."),
    },
    "Other machines": {
        "node": ("nodes", "Add, list and remove machines to run commands on, over SSH."),
        "cluster": ("cluster", "Join other machines, and see how they are."),
        "worker": ("cluster", "Work for the cluster, in the foreground."),
    },
}
COMMANDS = {name: command for group in GROUPS.values() for name, command in group.items()}
_INTRODUCTION = """\
usage: bide [COMMAND] [--json] [--owner NAME] ...

bide runs things and waits for things, for you or for an AI agent. All of it
goes on when you close the terminal. For example:

  bide run --title build make -j8
  bide status
  bide wait build && bide logs build"""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        message = message.replace("\\x00", "").replace("\0", "")  # the marks that parse_intermixed puts on words
        raise Refusal(f"{shown(message, 400)[1:-1]}. See `{self.prog} --help`.")


def top_parser() -> Parser:
    top = _with_common(Parser(prog="bide", add_help=False, allow_abbrev=False))
    top.add_argument("-h", "--help", action="store_true", help="list the commands")
    top.add_argument("-V", "--version", action="version", version=f"bide {VERSION}")
    top.add_argument("--model", help="the model for the prompt")
    top.add_argument("--yes", action="store_true", help="grant what policy would ask about")
    top.add_argument("words", nargs=argparse.REMAINDER)
    return top


def dispatch(argv: list[str]) -> int:
    given = top_parser().parse_args(argv)
    # Taken from argv itself, because argparse may drop a `--`.
    name, *rest = argv[len(argv) - len(given.words) :] or [""]
    if (given.help and not name) or (name == "help" and not rest):
        print(overview())
        return 0
    if name == "help":
        name, rest = rest[0], ["--help"]
    if not name:
        return int(_part("agent", "run", "prompt")(given))
    if name not in COMMANDS:
        from bide.cli.newcomers import unknown_command

        raise unknown_command(name, rest, list(COMMANDS))
    try:
        args = parsed(name, argv[: len(argv) - len(given.words)] + rest)
    except Refusal as mistake:
        from bide.cli.newcomers import with_advice

        raise with_advice(mistake, name, rest) from None
    return int(_part(COMMANDS[name][0], "run", name)(args) or 0)


def parsed(name: str, argv: list[str]) -> argparse.Namespace:
    parser = parser_for(name)
    args: argparse.Namespace = (parser.get_default("parse") or parse_intermixed)(parser, argv)
    return args


def parser_for(name: str) -> Parser:
    module, description = COMMANDS[name]
    formatter = argparse.RawDescriptionHelpFormatter
    parser = Parser(prog=f"bide {name}", description=description, formatter_class=formatter, allow_abbrev=False)
    _part(module, "define", name)(parser)
    return _with_common(parser)


def overview() -> str:
    parts = [_INTRODUCTION]
    for heading, group in GROUPS.items():
        parts.append("\n".join([f"{heading}:", *(f"  {name:<12} {about}" for name, (_, about) in group.items())]))
    parts.append("With no command it opens the prompt (--model M, --yes).\n`bide COMMAND --help` says more.")
    return "\n\n".join(parts)


def parse_intermixed(parser: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    """Options may come anywhere before a `--`. What follows it is text, however it looks."""
    split = argv.index("--") if "--" in argv else len(argv)
    args = parser.parse_intermixed_args(argv[:split] + [f"\0{word}" for word in argv[split + 1 :]])

    def unmark(value: Any) -> Any:
        return value.removeprefix("\0") if isinstance(value, str) else value

    for name, value in vars(args).items():
        setattr(args, name, [unmark(item) for item in value] if isinstance(value, list) else unmark(value))
    return args


def _with_common(parser: Parser) -> Parser:
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--owner", metavar="NAME", help="whose sessions, parks and wakes (or BIDE_OWNER)")
    return parser


def _part(module: str, verb: str, name: str) -> Any:
    return getattr(import_module(f"bide.cli.{module}"), f"{verb}_{name.replace('-', '_')}")
