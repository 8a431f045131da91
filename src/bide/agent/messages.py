"""A journal in the model library's form. Like `model.py`, it is slow to import."""

import base64
import hashlib
import re
from collections.abc import Sequence

from pydantic import ValidationError
from pydantic_ai import messages as m

from bide.agent import text_calls
from bide.core.journal import Answered, Call, Entry, Image, Replied, Said, Woke

_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")  # Anthropic limits the characters, and OpenAI the length


def native(entries: Sequence[Entry], provider: str) -> list[m.ModelMessage]:
    """With calls as the provider's own."""
    messages: list[m.ModelMessage] = []
    parts: list[m.ModelRequestPart] = []
    calls: list[tuple[Call, str]] = []
    seen: set[str] = set()
    for position, entry in enumerate(entries):
        if isinstance(entry, Said | Woke):
            parts.append(m.UserPromptPart(sendable(entry.text)))
        elif isinstance(entry, Answered):
            call, call_id = calls.pop(0)
            content = [sendable(entry.text), _image(entry.image)] if entry.image else sendable(entry.text)
            parts.append(m.ToolReturnPart(call.name, content, call_id))
        elif isinstance(entry, Replied) and (entry.text or entry.calls):
            response = _response(entry)
            for number, part in enumerate(response.tool_calls):
                # A provider gets its own ids back as they were, since some models read them.
                valid = _PORTABLE_ID.fullmatch(part.tool_call_id) and part.tool_call_id not in seen
                if not valid and response.provider_name != provider:
                    part.tool_call_id = f"call_{hashlib.sha256(f'{position}.{number}'.encode()).hexdigest()[:24]}"
                seen.add(part.tool_call_id)
            messages += [m.ModelRequest(parts), response] if parts else [response]
            parts, calls = [], list(zip(entry.calls, (part.tool_call_id for part in response.tool_calls), strict=True))
    return [*messages, m.ModelRequest(parts)]


def as_text(entries: Sequence[Entry]) -> list[m.ModelMessage]:
    """With calls written out. The roles strictly alternate, as the chat templates of many open models demand."""
    turns: list[tuple[bool, list[str], list[m.BinaryContent]]] = []
    calls: list[Call] = []
    for entry in entries:
        if isinstance(entry, Said | Woke):
            texts = [entry.text]
        elif isinstance(entry, Answered):
            texts = [text_calls.write_result(calls.pop(0), entry.text)]
        elif isinstance(entry, Replied) and (entry.text or entry.calls):
            calls = list(entry.calls)
            texts = [*filter(None, [entry.text]), *map(text_calls.write_call, calls)]
        else:
            continue
        if not turns or turns[-1][0] != isinstance(entry, Replied):
            turns.append((isinstance(entry, Replied), [], []))
        turns[-1][1].extend(texts)
        if isinstance(entry, Answered) and entry.image:
            turns[-1][2].append(_image(entry.image))
    return [_turn(own, sendable("\n".join(texts)), images) for own, texts, images in turns]


def _turn(own: bool, text: str, images: list[m.BinaryContent]) -> m.ModelMessage:
    if own:
        return m.ModelResponse([m.TextPart(text)])
    return m.ModelRequest([m.UserPromptPart([text, *images] if images else text)])


def _image(image: Image) -> m.BinaryContent:
    return m.BinaryContent(base64.b64decode(image.data), media_type=image.media_type)


def _response(entry: Replied) -> m.ModelResponse:
    try:
        stored = m.ModelMessagesTypeAdapter.validate_python([entry.message])[0]
        if isinstance(stored, m.ModelResponse) and len(stored.tool_calls) == len(entry.calls):
            return stored
    except ValidationError:  # imported, or written by a version of the library with other kinds of part
        pass
    parts: list[m.ModelResponsePart] = [m.TextPart(entry.text)] if entry.text else []
    for call in entry.calls:
        args = call.args if isinstance(call.args, dict) else {"args": call.args}
        parts.append(m.ToolCallPart(re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64], args, call.id))
    return m.ModelResponse(parts)


def sendable(text: str) -> str:
    return text.encode(errors="replace").decode() if text.strip() else "(empty)"
