"""`bide approvals`, `approve` and `deny`."""

from argparse import ArgumentParser, Namespace

from bide.cli import items
from bide.cli.show import client_for, emit, relative
from bide.core.cleaning import visible
from bide.core.errors import BideError, Refusal
from bide.core.style import paint
from bide.protocol import policy_ops
from bide.protocol.approval_text import approval_text
from bide.protocol.views import ApprovalView


def define_approvals(parser: ArgumentParser) -> None:
    parser.add_argument("--always", action="store_true", help="list what --always, --rule and grants allow instead")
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
        texts.append("Answer with `bide approve ID [--task | --rule | --always]` or `bide deny ID`.")
    emit(args, views, "\n\n".join(texts) or "None.")


def _listed(view: ApprovalView, *, granted: bool) -> str:
    head = f"{paint(view['id'], 'bold')}  {visible(view['owner'])} {'asked' if granted else 'asks'} to"
    note = f"Allowed: {view['always']}." if granted else f"{view['reason']} It expires {relative(view['expiresAt'])}."
    notes = [" ".join(note.split())]
    if view["rule"] and not granted:
        flags = "--task or --rule" if view["owner"].startswith("agent:") else "--rule"
        notes += [f"{flags} would let it {line}." for line in view["rule"]["covers"]]
    return f"{head} {approval_text(view)}" + "".join(f"\n  {paint(visible(note), 'dim')}" for note in notes)


def define_deny(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", nargs="?", help="its id, or the start of it (default: offer the only one)")


def define_approve(parser: ArgumentParser) -> None:
    define_deny(parser)
    scope = parser.add_mutually_exclusive_group()
    scope.add_argument("--task", action="store_true", help="grant the rule that it shows, until the agent's task ends")
    scope.add_argument("--rule", action="store_true", help="grant that rule in this project, from now on")
    scope.add_argument("--always", action="store_true", help="allow exactly this, in this project, from now on")


def _chosen(args: Namespace, verb: str) -> str:
    """With no ID, the only one that waits, once the person has read it: it may have come since they last looked."""
    if args.id is not None:
        return str(args.id)
    client = client_for(args)
    views = client.send(policy_ops.approvals())
    if len(views) != 1:
        raise items.which(f"bide {verb} ID", items.under_way(client, "approval"), "nothing waits for an approval.")
    asked = _listed(views[0], granted=False)
    agreed = items.agrees(args, f"{asked}\n{verb.capitalize()} it?")
    if agreed is None:
        raise Refusal(f"one is waiting. `bide {verb} {views[0]['id']}` answers it.\n{visible(asked)}")
    if not agreed:
        raise BideError("it is still waiting.")
    return views[0]["id"]


def run_approve(args: Namespace) -> None:
    chosen = _chosen(args, "approve")
    answer = policy_ops.answer(id=chosen, approve=True, always=args.always, task=args.task, rule=args.rule)
    view = client_for(args).send(answer)
    lines = []
    if args.always:
        lines = [f"From now on, this allows {view['always']}." if view["always"] else "This can be approved only once."]
    elif (args.task or args.rule) and (rule := view["rule"] or view.get("grant")):
        lead = "From now on, in this project," if args.rule else "Until its task ends,"
        lines = [f"{lead} it may {line}." for line in rule["covers"]]
    emit(args, view, "\n".join([f"Approved to {approval_text(view)}", *map(visible, lines)]))


def run_deny(args: Namespace) -> None:
    view = client_for(args).send(policy_ops.answer(id=_chosen(args, "deny"), approve=False))
    emit(args, view, f"Denied {view['id']}.")
