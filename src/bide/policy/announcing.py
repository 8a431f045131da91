"""An approval as it is put to a person who is not at the terminal."""

from bide.core.approvals import Approval, Subject
from bide.policy.redacting import is_opaque
from bide.policy.views import approval_view
from bide.protocol.approval_text import approval_text
from bide.secrets.masking import Masker, scrubbed, secrets_in


def whole_question(approval: Approval, subject: Subject) -> str:
    """With no more masked than could never be part of what it does. To approve it, a person must see all of this."""
    text = approval_text(approval_view(approval, subject))
    return Masker(filter(is_opaque, secrets_in(text))).text(text)


def announcement(who: str, approval: Approval, subject: Subject) -> str:
    """Here every secret is masked, even at the cost of hiding a word."""
    question = scrubbed(Masker.of(subject.env, subject.headers).text(whole_question(approval, subject)))
    lines = [f"{who} needs an approval", f"It asks to {question}"]
    return "\n".join([*lines, f"Answer with `bide approve {approval.id}` or `bide deny {approval.id}`."])
