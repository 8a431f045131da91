"""Conversations, their journals and their queued messages, as callers are shown them."""

from typing import Any

from bide.conversations.agenda import Agenda
from bide.core.caller import Place
from bide.core.conversations import Conversation
from bide.core.times import rfc3339
from bide.protocol.conversation_ops import ConversationView, MessageView
from bide.secrets.masking import Masker
from bide.secrets.sealing import Sealer
from bide.secrets.transcript import masked_entries


def conversation_view(conversation: Conversation, agenda: Agenda) -> ConversationView:
    usage = conversation.usage
    retry = conversation.state == "running" and conversation.retry_at
    return {
        "id": conversation.id,
        "owner": conversation.owner,
        "title": conversation.title,
        "model": conversation.model,
        "mode": conversation.mode,
        "cwd": conversation.cwd,
        "machine": conversation.machine,
        "yes": conversation.yes,
        "maxTurns": conversation.max_turns,
        "state": conversation.state,
        "awaiting": conversation.awaiting,
        "reason": conversation.reason,
        "cause": conversation.cause,
        "length": conversation.length,
        "seen": conversation.seen,
        "queued": len(conversation.queued),
        "parks": [token for token in conversation.parks if agenda.awaits(token)],
        "ready": agenda.has_work(conversation),
        "attempts": conversation.attempts,
        "retryAt": rfc3339(conversation.retry_at) if retry else None,
        "tokens": {
            "input": usage.input,
            "output": usage.output,
            "cached": usage.cached,
            "total": usage.input + usage.output,
            "context": conversation.context,
        },
        "updatedAt": rfc3339(conversation.updated_at),
    }


def journal_view(conversation: Conversation, sealed: list[str], sealer: Sealer, reader: Place | None) -> list[Any]:
    """For a `reader`, it lacks the secrets of either environment, and those that its calls spell out."""
    entries = [sealer.unseal(text, dict[str, Any]) for text in sealed]
    if not reader:
        return entries
    return masked_entries(entries, Masker.of(sealer.unseal(conversation.sealed, Place).env, reader.env))


def message_views(conversation: Conversation, sealer: Sealer) -> list[MessageView]:
    return [{"id": m.id, "text": sealer.unseal(m.sealed, str), "revives": m.revives} for m in conversation.queued]
