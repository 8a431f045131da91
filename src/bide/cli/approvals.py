"""`bide approvals`, `approve` and `deny`."""

from argparse import ArgumentParser, Namespace

from bide.cli.show import client_for, emit, relative
from bide.core.cleaning import visible
from bide.core.style import paint
from bide.protocol import policy_ops
from bide.protocol.approval_text import approval_text
from bide.protocol.views import ApprovalView


def define_approvals(parser: ArgumentParser) -> None:
    parser.add_argument("--always", action="store_true", help='list what "always" has allowed instead')
    parser.add_argument("--revoke", metavar="ID", help="take one of those back")


def run_approvals(args: Namespace) -> None:
    client = client_for(args)
    if args.revoke:
        view = client.send(policy_ops.revoke(id=args.revoke))
        emit(args, view, f"Revoked {view['id']}. It will be asked about again.")
        return
    views = client.send(policy_ops.grants() if args.always else policy_ops.approvals())
    texts = [_listed(view, granted=args.always) for view in views]
    if views and not args.always:
        texts.append("Answer with `bide approve ID [--always]` or `bide deny ID`.")
    emit(args, views, "\n\n".join(texts) or "None.")


def _listed(view: ApprovalView, *, granted: bool) -> str:
    head = f"{paint(view['id'], 'bold')}  {visible(view['owner'])} {'asked' if granted else 'asks'} to"
    note = f"Allowed: {view['always']}." if granted else f"{view['reason']} It expires {relative(view['expiresAt'])}."
    return f"{head} {approval_text(view)}\n  {paint(visible(' '.join(note.split())), 'dim')}"


def define_deny(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID")


def define_approve(parser: ArgumentParser) -> None:
    define_deny(parser)
    parser.add_argument("--always", action="store_true", help="allow exactly this, in this project, from now on")


def run_approve(args: Namespace) -> None:
    view = client_for(args).send(policy_ops.answer(id=args.id, approve=True, always=args.always))
    scope = f"From now on, this allows {view['always']}." if view["always"] else "This can be approved only once."
    emit(args, view, f"Approved to {approval_text(view)}" + f"\n{visible(scope)}" * args.always)


def run_deny(args: Namespace) -> None:
    view = client_for(args).send(policy_ops.answer(id=args.id, approve=False))
    emit(args, view, f"Denied {view['id']}.")
