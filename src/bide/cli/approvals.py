"""`bide approvals`, `approve`, `deny` and `policy`."""

import shlex
from argparse import ArgumentParser, Namespace

from bide.cli.show import client_for, emit
from bide.core.approval_text import approval_text
from bide.core.cleaning import visible
from bide.core.style import paint


def define_approvals(parser: ArgumentParser) -> None:
    parser.add_argument("--always", action="store_true", help='list what "always" has allowed instead')
    parser.add_argument("--revoke", metavar="ID", help="take one of those back")


def run_approvals(args: Namespace) -> None:
    client = client_for(args)
    if args.revoke:
        view = client.request("grant.revoke", id=args.revoke)
        emit(args, view, f"Revoked {view['id']}. It will be asked about again.")
        return
    views = client.request("grant.list" if args.always else "approval.list")
    texts = [f"{paint(view['id'], 'bold')}  {visible(view['owner'])} asks to {approval_text(view)}" for view in views]
    if views and not args.always:
        texts.append("Answer with `bide approve ID [--always]` or `bide deny ID`.")
    emit(args, views, "\n\n".join(texts) or "None.")


def define_deny(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID")


def define_approve(parser: ArgumentParser) -> None:
    define_deny(parser)
    parser.add_argument("--always", action="store_true", help="allow exactly this, in this project, from now on")


def run_approve(args: Namespace) -> None:
    view = client_for(args).request("approval.answer", id=args.id, approve=True, always=args.always)
    emit(args, view, f"Approved to {approval_text(view)}")


def run_deny(args: Namespace) -> None:
    view = client_for(args).request("approval.answer", id=args.id, approve=False)
    emit(args, view, f"Denied {view['id']}.")


def define_policy(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=("check",))
    parser.add_argument("command", metavar="CMD", nargs="+")


def run_policy(args: Namespace) -> None:
    command = shlex.join(args.command) if args.command[1:] else args.command[0]
    view = client_for(args).request("policy.check", command=command)
    emit(args, view, visible(f"{view['decision']}: {view['reason']}"))
