"""`bide agent`, and `bide` by itself."""

import argparse
import re
import sys
from argparse import ArgumentParser, Namespace
from typing import get_args

from bide.cli.commands import COMMANDS
from bide.cli.show import client_for, emit, relative, table
from bide.core.errors import Refusal, shown
from bide.core.states import Mode
from bide.protocol import conversation_ops

_NOT_FOR_THE_PROMPT = ("mcp", "completion")
_NOT_TASKS = {name: f"agent --{name} ID" for name in ("show", "stop", "continue", "delete")}
_NOT_TASKS |= {"list": "agent --list", "ls": "agent --list", "help": "agent --help", "status": "status"}


def define_agent(parser: ArgumentParser) -> None:
    parser.add_argument("words", metavar="TASK", nargs="*", help="the task, such as: fix the build")
    parser.add_argument("-p", "--prompt", metavar="TEXT", help="the task; - reads it from stdin")
    parser.add_argument("--model", metavar="M", help="a pydantic-ai name such as openai-chat:NAME (or BIDE_MODEL)")
    parser.add_argument(
        "--mode", choices=get_args(Mode), help="coder has file tools and the shell, agent the shell, chat no tools"
    )
    parser.add_argument(
        "--allow", metavar="RULE", action="append", default=[], help="let this task run a command, such as 'git push'"
    )
    parser.add_argument(
        "--allow-url", metavar="PATTERN", action="append", default=[], help="let this task send requests to an address"
    )
    parser.add_argument("--allow-edits", action="store_true", help="let this task change the project's files")
    parser.add_argument("--yes", action="store_true", help="grant what policy would ask about, in this conversation")
    parser.add_argument(
        "--detach", action="store_true", help="return at the first park, and leave the rest to the daemon"
    )
    parser.add_argument("--max-turns", type=int, metavar="N", help="model replies between parks (default 100)")
    parser.add_argument("--max-tokens", type=int, metavar="N", help="tokens that the task may use (default no limit)")
    parser.add_argument("--continue", dest="conversation", metavar="ID", help="go on with a conversation")
    parser.add_argument("--list", action="store_true", help="list conversations")
    parser.add_argument("--show", metavar="ID", help="print a conversation")
    parser.add_argument("--stop", metavar="ID", help="stop a conversation, wherever it is running")
    parser.add_argument("--delete", metavar="ID", help="delete a conversation that has finished or stopped")
    parser.add_argument("--prune", metavar="AGE", help="delete all of those that are older than this, such as 90d")
    parser.add_argument("--headless", metavar="ID", help=argparse.SUPPRESS)


def _manages(args: Namespace) -> bool:
    """Whether it is about conversations that exist, and sets no model to work."""
    return args.list or any(value is not None for value in (args.show, args.stop, args.delete, args.prune))


def _task_in_words(args: Namespace) -> str:
    """`bide agent list` must not set a model to work."""
    first, *rest = args.words
    if args.prompt is not None or _manages(args):
        raise Refusal(f"{shown(' '.join(args.words))} is left over. Give a task as words, or in quotes after -p.")
    if first in _NOT_TASKS and len(rest) <= 1 and all(re.fullmatch("[0-9a-f]+", word) for word in rest):
        raise Refusal(f"for that, use `bide {_NOT_TASKS[first]}`. If it is the task, give it with -p.")
    return " ".join(args.words)


def run_agent(args: Namespace) -> int:
    if args.words:
        args.prompt = _task_in_words(args)
    if _manages(args) and (args.allow or args.allow_url or args.allow_edits):
        raise Refusal("a grant goes with a task. For one that is under way, use `bide agent --continue ID --allow …`.")
    if args.delete is not None:
        if not args.delete.strip():
            raise Refusal("--delete needs a conversation's id. `bide agent --list` shows them.")
        view = client_for(args).send(conversation_ops.delete(id=args.delete))
        emit(args, view, f"Deleted conversation {view['id']}.")
        return 0
    if args.prune is not None:
        deleted = client_for(args).send(conversation_ops.prune(age=args.prune))
        emit(args, {"deleted": deleted}, f"Deleted {len(deleted)} conversation{'s' * (len(deleted) != 1)}.")
        return 0
    if args.list:
        views = client_for(args).send(conversation_ops.recent())
        rows = [(v["id"], v["state"], v["mode"], relative(v["updatedAt"]), v["title"], v["reason"]) for v in views]
        emit(args, views, lambda: table(("ID", "STATUS", "MODE", "LAST", "TASK", "WHY"), rows, "No conversations."))
        return 0
    if args.stop:
        view = client_for(args).send(conversation_ops.stop(id=args.stop))
        emit(args, view, f"Stopped. `bide agent --continue {view['id']}` goes on with it.")
        return 0
    import asyncio

    from bide.agent import tasks
    from bide.core.approvals import Grant

    if args.headless:
        return asyncio.run(tasks.headless(args.headless))
    if args.show:
        return asyncio.run(tasks.show(args.show, as_json=args.json))
    text = sys.stdin.buffer.read().decode("utf-8-sig", "replace") if args.prompt == "-" else args.prompt
    if not (text or "").strip() and not args.conversation:
        raise Refusal("give the task: `bide agent -p TEXT`. For the prompt, run `bide` by itself.")
    for option, value in (("--max-turns", args.max_turns), ("--max-tokens", args.max_tokens)):
        if value is not None and not 1 <= value <= 10**12:
            raise Refusal(f"{option} must be 1 or more, and at most 10^12.")
    grant = Grant(tuple(args.allow), tuple(args.allow_url), args.allow_edits)
    options = tasks.TaskOptions(args.model, args.yes, args.max_turns, args.mode, args.max_tokens, args.owner, grant)
    return asyncio.run(tasks.one_task(text, args.conversation, options, detach=args.detach, as_json=args.json))


def run_prompt(args: Namespace) -> int:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise Refusal("the prompt needs a terminal. From a script use `bide agent -p TEXT`, or see `bide --help`.")
    import asyncio

    from bide.agent.tasks import TaskOptions
    from bide.cli.completion import offers
    from bide.repl.prompt import Prompt

    commands = {name: description for name, (_, description) in COMMANDS.items() if name not in _NOT_FOR_THE_PROMPT}
    return asyncio.run(
        Prompt(commands, args.owner, TaskOptions(args.model, args.yes, None, owner=args.owner), offers).run()
    )
