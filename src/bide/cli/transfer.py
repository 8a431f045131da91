"""`bide import` and `bide export`: parked agents in ChatCLI's snapshot format, and its policy."""

import os
import sys
from argparse import ArgumentParser, Namespace
from typing import Any

import msgspec
import platformdirs

from bide.chatcli import history, policy, providers
from bide.chatcli.redaction import MARK
from bide.chatcli.snapshot import Snapshot, from_document, parse
from bide.cli.policy import rule_text
from bide.cli.show import Json, client_for, emit, relative, remark, seconds_until
from bide.client.sync import Client
from bide.core import limits
from bide.core.approval_text import approval_text
from bide.core.cleaning import visible
from bide.core.errors import Refusal, shown
from bide.core.files import replace_file
from bide.core.journal import Said
from bide.core.states import Mode
from bide.core.times import rfc3339, span
from bide.protocol import conversation_ops, policy_ops, transfer_ops
from bide.protocol.transfer_ops import ProbeView, SnapshotPark

_EXIT_CODES = {"imported": 0, "skipped": 0, "declined": 1, "failed": 2}


def define_import(parser: ArgumentParser) -> None:
    where = "a snapshot, a folder of them, or coder_policy.json (default: CHATCLI_PARK_DIR, else ChatCLI's own files)"
    parser.add_argument("path", metavar="PATH", nargs="?", help=where)
    parser.add_argument("--yes", action="store_true", help="agree to each park's command or URL, and to nothing more")
    parser.add_argument("--model", metavar="M", help="resume on this model (default: bide's, else the snapshot's)")
    parser.add_argument("--workdir", metavar="DIR", help="where the agent and its probes work (default: here)")


def run_import(args: Namespace) -> int:
    """Each file stands alone: a bad one is named, and the others are still imported."""
    workdir = os.path.expanduser(args.workdir) if args.workdir else None
    if workdir and not os.path.isdir(workdir):
        raise Refusal(f"--workdir {shown(workdir, 500)} is not a directory. Create it, or give another.")
    sources = [os.path.expanduser(args.path)] if args.path is not None else _default_sources()
    client = Client(args.owner, actor="person", cwd=workdir)
    results = []
    for path in [path for source in sources for path in _files(source)]:
        try:
            result = {"file": path} | _import(client, args, path, named=path in sources)
        except Refusal as error:
            result = {"file": path, "status": "failed", "error": f"{path}: {error}"}
            print(f"bide: {visible(result['error'])}", file=sys.stderr, flush=True)
        else:
            if not args.json:
                print(visible(_report(result)), flush=True)
        results.append(result)
    emit(args, results, "" if results else visible(f"There are no snapshots (*.json) in {sources[0]}."))
    if any("token" in result for result in results) and not args.json:
        remark(
            "The files are unchanged. If ChatCLI holds the same parks, /cancel-park them there, or both will resume."
        )
    return max((_EXIT_CODES[result["status"]] for result in results), default=0)


def _default_sources() -> list[str]:
    named = os.environ.get("CHATCLI_PARK_DIR")
    folder = named or os.path.join(platformdirs.user_config_dir("chatcli"), "parked")
    rules = os.path.expanduser("~/.chatcli/coder_policy.json")
    found = [path for path in (folder, rules) if os.path.exists(path)]
    if not found or (named and folder not in found):
        raise Refusal(f"ChatCLI's folder {shown(folder, 500)} does not exist. Give the path of a snapshot or a folder.")
    return found


def _files(source: str) -> list[str]:
    if not os.path.isdir(source):
        return [source]
    try:
        names = sorted(os.listdir(source))
    except OSError as error:
        raise Refusal(f"cannot list {shown(source, 500)}: {error.strerror}.") from None
    paths = [os.path.join(source, name) for name in names if name.lower().endswith(".json") and name[0] != "."]
    return [path for path in paths if os.path.isfile(path) or not os.path.exists(path)]  # a dead link is reported


def _load(path: str) -> tuple[Any, list[str]]:
    try:
        with open(path, "rb") as file:
            data = file.read(limits.REQUEST_BYTES + 1)
    except OSError as error:
        raise Refusal(f"it cannot be read: {error.strerror}.") from None
    if len(data) > limits.REQUEST_BYTES:
        raise Refusal("it is over the limit of 16 MiB. Remove the oldest messages from its history.")
    return parse(data)


def _import_policy(client: Client, path: str, document: Json, *, trusted: bool) -> Json:
    """A policy file that only lay among snapshots may be a stranger's, so it cannot allow anything unasked."""
    made = policy.translate(document)
    rules = msgspec.to_builtins(made.rules)
    if not trusted and (allowing := [rule_text(rule) for rule in rules if rule["decision"] == "allow"]):
        print(visible("\n  │ ".join([f"{path} asks to add these rules:", *allowing])), file=sys.stderr, flush=True)
        if not _said_yes():
            return {"status": "declined"}
    done = client.send(policy_ops.edit(add=rules))
    view: Json = {"status": "imported" if done["added"] else "skipped", "kind": "policy", "config": done["file"]}
    return view | {"added": done["added"], "leftOut": made.left_out}


def _import(client: Client, args: Namespace, path: str, *, named: bool) -> Json:
    document, remarks = _load(path)
    if policy.is_policy(document):
        return _import_policy(client, path, document, trusted=named or args.yes)
    snapshot, remarks = from_document(document, remarks)
    if resumed := snapshot.resumed():
        reason = f"ChatCLI resumed it at {rfc3339(resumed)}. To resume it again, remove its last_resume_at"
        return {"status": "skipped", "reason": reason}
    park: SnapshotPark = {
        "token": snapshot.token,
        "mode": snapshot.park.mode,
        "created_at": snapshot.created(),
        "due_at": snapshot.due(),
        "fields": snapshot.park_fields(),
        "notes": [note for note in snapshot.pending_user_directives if note.strip()],
    }
    plan = client.send(transfer_ops.check_import(park=park))
    if plan["status"] == "skipped":
        return dict(plan)
    entries = history.to_journal(snapshot)
    model = _model(client, args.model, snapshot, remarks) if entries else ""
    if plan["probe"] and not _agreed(path, plan["probe"], plan["resumeAt"], args.yes):
        return {"status": "declined"}
    title = snapshot.original_query or next((e.text for e in entries if isinstance(e, Said)), snapshot.park.note)
    mode: Mode = "coder" if snapshot.is_coder_mode else "agent"
    result = client.send(
        transfer_ops.add_import(
            park=park, entries=msgspec.to_builtins(entries), title=title[:1000], model=model, mode=mode
        )
    )
    if result["status"] == "skipped":
        return dict(result)
    if result["token"] != snapshot.token.lower():
        remarks.append(f"Its token was {snapshot.token}, and is now {result['token']}.")
    if model and (variable := providers.missing_variable(model, os.environ)):
        remarks.append(
            f"Warning: {variable} is not set, so the agent will stop when it wakes, and keep its place. "
            f"Set it, then run `bide agent --continue {result['conversation']}`."
        )
    if MARK in snapshot.park.url + snapshot.park.command + snapshot.park.success_when:
        remarks.append(f"Warning: its probe has {MARK} where a secret was, and may never match.")
    if advice := result.pop("advice"):
        remarks.append(advice)
    return {**result, "model": model or None, "remarks": remarks}


def _model(client: Client, named: str | None, snapshot: Snapshot, remarks: list[str]) -> str:
    found = client.send(conversation_ops.defaults())
    usual = None if found.get("guessed") else found["model"]
    model, why = providers.choose(snapshot.provider, snapshot.model, named, usual)
    remarks.append(f"Model: {model} ({why}).")
    return model


def _agreed(path: str, probe: ProbeView, deadline: str, yes: bool) -> bool:
    pace = f"every {span(probe['interval'])} until {deadline}" if seconds_until(deadline) > 0 else "one last time"
    text = approval_text(
        {**probe, "headers": {}, "purpose": f"{'request this' if 'url' in probe else 'run this'} {pace}"}
    )
    if probe.get("headers"):
        text += f"\n  │ with the headers {', '.join(probe['headers'])}"
    print(f"{visible(path)} asks to {text}", file=sys.stderr, flush=True)
    return yes or _said_yes()


def _said_yes() -> bool:
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        raise Refusal("this needs your agreement, and there is no terminal to ask on. Run it again with --yes.")
    print("Import it? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.buffer.readline().strip().lower() in (b"y", b"yes")


def _report(result: Json) -> str:
    if result.get("kind") == "policy":
        count = len(result["added"])
        lines = [f"Added {count or 'no new'} rule{'s' * (count != 1)} from {result['file']} to {result['config']}."]
        lines += map(rule_text, result["added"])
        lines += [f"Left out {o['action']} {shown(o['pattern'], 200)}: {o['reason']}." for o in result["leftOut"]]
        return "\n  ".join(lines)
    if result["status"] != "imported":
        return f"Skipped {result['file']}: {result.get('reason', 'you said no')}."
    timer = result["mode"] in ("delay", "until")
    if seconds_until(result["resumeAt"]) > 0:
        due = f"{'It wakes' if timer else 'Its deadline is'} {relative(result['resumeAt'])}."
    else:
        due = f"It was due {relative(result['resumeAt'])}, so it wakes {'now' if timer else 'after one last probe'}."
    follow = f"It has no history, so no agent resumes: the wake goes to owner {shown(result['owner'])}."
    if result["conversation"]:
        follow = f"`bide agent --show {result['conversation']}` prints the conversation."
    head = f"Imported {result['token'][:8]}, parked on {result['summary']}."
    return "\n  ".join([head, due, *result["remarks"], follow])


def define_export(parser: ArgumentParser) -> None:
    parser.add_argument("token", metavar="TOKEN", help="a park's token, or the start of it")
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="a file, a folder, or - for stdout (default: TOKEN.json)"
    )


def run_export(args: Namespace) -> None:
    made = client_for(args).send(transfer_ops.export(token=args.token))
    data, short = made["text"].encode(), made["token"][:8]
    lines = [f"Left out: {what}." for what in made["leftOut"]]
    lines.append(f"The park still waits here. If it is to resume elsewhere: bide cancel-park {short}")
    if args.output == "-":
        sys.stdout.buffer.write(data)
        remark("\n".join(lines))
        return
    path = os.path.expanduser(args.output or ".")
    if os.path.isdir(path) or path.endswith("/"):
        path = os.path.normpath(os.path.join(path, f"{made['token']}.json"))
        if os.path.lexists(path):  # perhaps ChatCLI's original, which has the secrets that this one lacks
            raise Refusal(f"{shown(path, 500)} exists. To replace it, name it with -o.")
    try:
        _write_private(path, data)
    except OSError as error:
        raise Refusal(f"cannot write {shown(path, 500)}: {error.strerror}. Give another place with -o.") from None
    view = {"token": made["token"], "path": os.path.abspath(path), "leftOut": made["leftOut"]}
    emit(args, view, visible("\n".join([f"Wrote park {short} to {path}.", *lines])))


def _write_private(path: str, data: bytes) -> None:
    """Whole or not at all, and with mode 0600 whatever the file that it replaces had."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must not be replaced
        with open(path, "wb") as stream:
            stream.write(data)
        return
    replace_file(os.path.realpath(path), data)
