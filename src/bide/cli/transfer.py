"""`bide import` and `bide export`: parked agents in ChatCLI's snapshot format, and its policy."""

import os
import sys
from argparse import ArgumentParser, Namespace
from functools import partial

from bide.chatcli import files
from bide.chatcli.importer import Importer
from bide.cli.policy import rule_text
from bide.cli.show import Json, client_for, emit, relative, remark, said_yes, seconds_until
from bide.client.sync import Client
from bide.core.cleaning import visible
from bide.core.errors import Refusal, shown
from bide.core.times import span
from bide.protocol import transfer_ops
from bide.protocol.approval_text import approval_text
from bide.protocol.policy_ops import RuleView
from bide.protocol.transfer_ops import ProbeView
from bide.protocol.views import SubjectView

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
    sources = [os.path.expanduser(args.path)] if args.path is not None else files.default_sources()
    importer = Importer(
        Client(args.owner, actor="person", cwd=workdir),
        args.model,
        _ask_about_rules,
        partial(_ask_about_probe, yes=args.yes),
    )
    results = []
    for path in [path for source in sources for path in files.files_in(source)]:
        try:
            result = {"file": path} | importer.import_file(path, trusted=path in sources or args.yes)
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


def _ask_about_rules(path: str, rules: list[RuleView]) -> bool:
    lines = [f"{path} asks to add these rules:", *map(rule_text, rules)]
    print(visible("\n  │ ".join(lines)), file=sys.stderr, flush=True)
    return _agreed()


def _ask_about_probe(path: str, probe: ProbeView, deadline: str, *, yes: bool) -> bool:
    pace = f"every {span(probe['interval'])} until {deadline}" if seconds_until(deadline) > 0 else "one last time"
    if "url" in probe:
        subject = SubjectView(purpose=f"request this {pace}", url=probe["url"], method=probe["method"], body=None)
        subject["variables"] = probe["variables"]
    else:
        subject = SubjectView(purpose=f"run this {pace}", command=probe["command"], cwd=probe["cwd"], env={})
    text = approval_text(subject)
    if probe.get("headers"):
        text += f"\n  │ with the headers {', '.join(probe['headers'])}"
    print(f"{visible(path)} asks to {text}", file=sys.stderr, flush=True)
    return yes or _agreed()


def _agreed() -> bool:
    if (answer := said_yes("Import it?")) is None:
        raise Refusal("this needs your agreement, and there is no terminal to ask on. Run it again with --yes.")
    return answer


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
        files.write_private(path, data)
    except OSError as error:
        raise Refusal(f"cannot write {shown(path, 500)}: {error.strerror}. Give another place with -o.") from None
    view = {"token": made["token"], "path": os.path.abspath(path), "leftOut": made["leftOut"]}
    emit(args, view, visible("\n".join([f"Wrote park {short} to {path}.", *lines])))
