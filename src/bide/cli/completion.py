"""`bide completion`. The scripts only ask bide, which answers from its parsers, so they never go out of date."""

import argparse
import os
from argparse import Action, ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

from bide.cli import config, items
from bide.cli.commands import COMMANDS, parser_for, top_parser
from bide.cli.parked import all_jobs
from bide.cli.process import ACTIONS
from bide.client.hello import greet, outdated
from bide.client.sync import Client
from bide.core.cleaning import visible
from bide.core.errors import BideError
from bide.core.park_modes import MAIN_FIELDS
from bide.protocol import conversation_ops, policy_ops, session_ops, status_ops
from bide.protocol.status_ops import SECTIONS, short

Offers = dict[str, str]  # each word, with its description

_MOST_JOBS, _MOST_ITEMS = 500, 50
# Each passes the words after `bide`, up to the one being typed, and falls back on file names.
_SCRIPTS = {
    "bash": r"""_bide() {
    local word rest
    COMPREPLY=()
    while IFS=$'\t' read -r word rest; do
        printf -v word %q "$word"
        COMPREPLY+=("$word")
    done < <("${1/#\~/$HOME}" completion bash --for -- "${COMP_WORDS[@]:1:COMP_CWORD-1}" "$2" 2>/dev/null)
}
complete -o default -F _bide bide""",
    "zsh": r"""#compdef bide
_bide() {
    local -a offers
    offers=(${(f)"$(${~words[1]} completion zsh --for -- "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
    if (( $#offers )); then _describe bide offers; else _files; fi
}
if [[ $funcstack[1] == _bide ]]; then
    _bide "$@"
else
    (( $+functions[compdef] )) || { autoload -Uz compinit && compinit -i }
    compdef _bide bide
fi""",
    "fish": r"""function __bide_offers
    set -l before (commandline -opc)
    set -l current (commandline -ct)
    set -l offers (bide completion fish --for -- $before[2..-1] "$current" 2>/dev/null)
    if set -q offers[1]
        printf '%s\n' $offers
    else
        __fish_complete_path "$current"
    end
end
complete -c bide -f -a '(__bide_offers)'""",
}
_SETUP = """\
to switch it on:
  bash   add to ~/.bashrc:   eval "$(bide completion bash)"
  zsh    add to ~/.zshrc:    eval "$(bide completion zsh)"
  fish   run once:           bide completion fish > ~/.config/fish/completions/bide.fish"""


def define_completion(parser: ArgumentParser) -> None:
    parser.epilog = _SETUP
    parser.add_argument("shell", choices=tuple(_SCRIPTS))
    parser.add_argument("--for", dest="typed", nargs="+", help=argparse.SUPPRESS)


def run_completion(args: Namespace) -> None:
    if not args.typed:
        print(_SCRIPTS[args.shell])
        return
    *before, current = args.typed
    for word, description in offers(before, current).items():
        if word.startswith(current) and word.isprintable():
            about = visible(" ".join(description[:100].split()))
            if args.shell == "zsh":
                print(word.replace("\\", "\\\\").replace(":", r"\:") + f":{about}" * bool(about))
            else:
                print(f"{word}\t{about}")


def offers(before: list[str], current: str) -> Offers:
    """What could come after the words `before`."""
    parser, command, owner = top_parser(), "", None
    values: list[str] = []
    awaiting: Action | None = None  # an option whose value comes next
    for word in before:
        if awaiting and word == "=":  # bash splits --owner=NAME into three words
            continue
        if awaiting and not (awaiting.nargs == "?" and word.startswith("-")):
            owner, awaiting = word if awaiting.dest == "owner" else owner, None
        elif word == "--" or (command in ("exec", "run") and not word.startswith("-")):
            return {}
        elif word.startswith("-"):
            awaiting = next((a for a in parser._actions if word in a.option_strings and a.nargs != 0), None)
        elif command:
            values.append(word)
        elif word in COMMANDS:
            parser, command = parser_for(word), word
        elif word != "help":
            return {}
    if awaiting and not (awaiting.nargs == "?" and current.startswith("-")):
        about_one = command == "agent" and awaiting.metavar == "ID"
        return _conversations(Client(owner, actor="person")) if about_one else _choices(awaiting)
    if current.startswith("-"):
        shown = [action for action in parser._actions if action.help != argparse.SUPPRESS]
        return {flag: action.help or "" for action in shown for flag in action.option_strings}
    if not command:
        return {name: description for name, (_, description) in COMMANDS.items()}
    positionals = [action for action in parser._actions if not action.option_strings]
    if command in ("kill", "stop", "wait"):  # each takes several
        values = []
    if len(values) >= len(positionals):
        return {}
    client, action = Client(owner, actor="person"), positionals[len(values)]
    found = _values(client, command, action, values)
    if command in ("status", "ls", "logs", "kill", "stop", "wait"):
        return _items(client, under_way=command in ("kill", "stop", "wait"), both=bool(current))
    if current and (kind := {"session": "session", "token": "park"}.get(action.dest)):
        return found | _items(client, kind, both=False)
    return found


def _items(client: Client, kind: str = "", *, under_way: bool = False, both: bool) -> Offers:
    """Each by its title, or else its id. Once something has been typed, `both` may be meant."""

    def question() -> Offers:
        overview, found = client.send(status_ops.overview(limit=_MOST_ITEMS)), Offers()
        for item in (item for section in SECTIONS[: -1 if under_way else None] for item in overview[section]):
            label = item.get("label")
            if label and kind in ("", item["kind"]):
                found.setdefault(label, f"{item['kind']}, {item['state']}")
            if (both or not label) and not kind and item["kind"] != "wake":
                found[short(item["id"])] = f"{item['state']}: {items.title(item)}"
        return found

    return _ask(client, question) or {}


def _choices(action: Action) -> Offers:
    return dict.fromkeys(map(str, action.choices or ()), "")


def _values(client: Client, command: str, action: Action, earlier: list[str]) -> Offers:
    match command, action.dest, earlier:
        case "config", "area", _:
            return dict.fromkeys(config.ACTIONS.values(), "")
        case "config", "action", ["show" | "get" | "set" | "unset"]:
            from bide.core import setting_keys

            return {setting.name: "" for setting in setting_keys.under("")}
        case "process", "action", _:
            return dict.fromkeys(ACTIONS, "")
        case "park", "mode", _:
            return dict.fromkeys(MAIN_FIELDS, "")
        case "tool", "name", _:
            return dict.fromkeys(("exec", "process", "park"), "")
        case "process", _, ["list"]:
            return {}
        case (_, "session", _) | ("park", _, ["for_process"]):
            found = _ask(client, lambda: client.send(session_ops.names()))
            return _session_folders(client) if found is None else found
        case (_, "token", _) | ("park", _, ["cancel" | "note"]):
            return _ask(client, lambda: _jobs(client, parks_only=True)) or {}
        case _, "job", _:
            return _ask(client, lambda: _jobs(client, parks_only=False)) or {}
        case "approve" | "deny", _, _:
            return (
                _ask(client, lambda: {view["id"]: view["owner"] for view in client.send(policy_ops.approvals())}) or {}
            )
    return _choices(action)


def _ask(client: Client, question: Callable[[], Offers]) -> Offers | None:
    """Only a daemon that is running is asked: a Tab must not start one, which would set overdue parks going."""
    with suppress(BideError):
        if found := greet(client.paths):
            found[0].close()
            if not outdated(found[1]):
                return question()
    return None


def _jobs(client: Client, *, parks_only: bool) -> Offers:
    views = [view for view in islice(all_jobs(client), _MOST_JOBS) if view["kind"] == "park" or not parks_only]
    return {view.get("token") or view["name"]: view.get("note") or view["summary"] for view in views}


def _conversations(client: Client) -> Offers:
    return _ask(client, lambda: {view["id"]: view["title"] for view in client.send(conversation_ops.recent())}) or {}


def _session_folders(client: Client) -> Offers:
    folder = client.paths.sessions
    return dict.fromkeys(os.listdir(folder) if os.path.isdir(folder) else (), "")
