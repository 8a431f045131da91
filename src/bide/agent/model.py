"""The one place that touches the model library. It takes seconds to import, so import this late, in a thread."""

import os
import re
import time
import warnings
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import cast
from urllib.parse import urlsplit

os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")

import pydantic_ai
from pydantic import ValidationError
from pydantic_ai import exceptions as errors
from pydantic_ai import messages as m
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import Model as LibraryModel
from pydantic_ai.models import ModelRequestParameters, infer_model
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition as LibraryTool

from bide.agent import compatible, text_calls
from bide.agent.failures import ModelFailure, ModelUnreachable, Overflow, UsageLimit, seconds_to_reset
from bide.core.journal import Answered, Call, Entry, Replied, Said, Usage, Woke
from bide.core.models import key_variable
from bide.protocol.views import ToolDefinition
from bide.secrets.masking import Masker

pydantic_ai.BANNER_ENABLED = False

# Compatible servers each have words of their own for it, which the library does not all know.
_TOO_LONG = re.compile(r"context[ _](?:length|window|size)|prompt is too long|too many (?:input )?tokens", re.I)
_EMPTY = {
    "content_filter": "sent nothing: the provider's content filter withheld the reply. Put it another way.",
    "length": "reached its limit on output before it said anything. Ask for less at a time, or use another model.",
}


class Model:
    def __init__(self, name: str) -> None:
        self.name = name
        self._model = self._build()  # now, so that a bad name or a missing key is reported before anything starts

    @property
    def context_window(self) -> int | None:
        return self._model.context_window

    async def reply(
        self,
        instructions: str,
        entries: Sequence[Entry],
        tools: list[ToolDefinition],
        on_text: Callable[[str], None],
        *,
        as_text: bool = False,
        cache_key: str | None = None,
    ) -> Replied:
        """With `as_text`, calls are taught, sent and read as text. It raises nothing but a `ModelFailure`."""
        prose = text_calls.Prose(on_text) if as_text and tools else None
        if prose:
            instructions, tools = f"{instructions}\n\n{text_calls.teach(tools)}", []
        try:
            messages = _text_messages(entries) if as_text else _messages(entries)
            response = await self._request(instructions, messages, tools, prose.add if prose else on_text, cache_key)
            reply = self._entry(response)
        except ModelFailure:
            raise
        except Exception as error:
            raise self._failure(error) from None
        if prose:
            text, calls = text_calls.parse(reply.text, cut_short=reply.cut_short)
            prose.finish(text)
            return Replied(text=text, calls=(*calls, *reply.calls), usage=reply.usage, cut_short=reply.cut_short)
        return reply

    async def _request(
        self,
        instructions: str,
        messages: list[m.ModelMessage],
        tools: list[ToolDefinition],
        on_text: Callable[[str], None],
        cache_key: str | None,
    ) -> m.ModelResponse:
        parameters = ModelRequestParameters(
            function_tools=[
                # Not strict: that mode would make every optional field required.
                LibraryTool(
                    name=t["name"], description=t["description"], parameters_json_schema=t["parameters"], strict=False
                )
                for t in tools
            ],
            instruction_parts=[m.InstructionPart(content=_sendable(instructions))],
        )
        settings = self._caching(cache_key) if cache_key else ModelSettings()
        settings["max_retries"] = 0  # bide's own retries are shown, and outlast this process
        # It would tell the model that <system> blocks in a user's turn have authority, and wakes put output there.
        settings["framing_announcement"] = "never"
        async with (
            self._connected() as (model, client),
            model_request_stream(
                model, messages, model_settings=settings, model_request_parameters=parameters
            ) as stream,
        ):
            async for event in stream:
                if isinstance(event, m.PartStartEvent) and isinstance(event.part, m.TextPart):
                    on_text(event.part.content)
                elif isinstance(event, m.PartDeltaEvent) and isinstance(event.delta, m.TextPartDelta):
                    on_text(event.delta.content_delta)
            response = stream.get()
        if client and client.finished:
            response.provider_details = {"finish_reason": "stop"} | (response.provider_details or {})
        return response

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[tuple[LibraryModel, compatible.CompatibleClient | None]]:
        if self.name.startswith("openai-chat:") and os.environ.get("OPENAI_BASE_URL"):
            from pydantic_ai.providers.openai import OpenAIProvider  # an Anthropic user need not wait for it

            async with compatible.CompatibleClient() as client:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    model = infer_model(self.name, lambda _: OpenAIProvider(http_client=client))
                yield model, client
        else:
            async with self._model as model:
                yield model, None

    def _caching(self, key: str) -> ModelSettings:
        match self.name.partition(":")[0]:
            case "anthropic":  # marks on blocks, which gateways take too
                marked = ("tool_definitions", "instructions", "messages")
                return cast(ModelSettings, {f"anthropic_cache_{part}": True for part in marked})
            case "openai" | "openai-chat" | "openai-responses":
                return cast(ModelSettings, {"openai_prompt_cache_key": key})
        return {}

    def _entry(self, response: m.ModelResponse) -> Replied:
        response.parts = [part for part in response.parts if not isinstance(part, m.TextPart) or part.content.strip()]
        if not response.text and not response.tool_calls and response.finish_reason in _EMPTY:
            raise ModelFailure(f"{self.name} {_EMPTY[response.finish_reason]}", transient=False)
        # A stream that ends early raises nothing, and Chat Completions even calls it complete.
        unfinished = self.name.startswith("openai-chat:") and "finish_reason" not in (response.provider_details or {})
        incomplete = response.state == "incomplete" and response.finish_reason not in _EMPTY
        if incomplete or (unfinished and not response.usage.input_tokens):
            raise ModelFailure(f"{self.name} broke off its reply.", transient=True)
        calls = (Call(call.tool_call_id, call.tool_name, call.args or {}) for call in response.tool_calls)
        return Replied(
            text=response.text or "",
            calls=tuple(map(text_calls.translate, calls)),
            message=m.ModelMessagesTypeAdapter.dump_python([response], mode="json")[0],
            library=pydantic_ai.__version__,
            cut_short=response.finish_reason in _EMPTY,
            usage=Usage(response.usage.input_tokens, response.usage.output_tokens, response.usage.cache_read_tokens),
        )

    def _failure(self, error: Exception) -> ModelFailure:
        status = getattr(error, "status_code", None)
        detail = _reason(getattr(error, "body", None) or getattr(error, "message", None) or str(error) or repr(error))
        message = f"{self.name} answered HTTP {status}: {detail}" if status else f"{self.name} failed: {detail}"
        wait = getattr(error, "retry_after", None)
        if isinstance(error, errors.ModelRateLimitError | errors.ModelQuotaExceededError) or status == 429:
            headers, body = getattr(error, "headers", None) or {}, getattr(error, "body", None)
            wait = seconds_to_reset(headers, body, time.time()) if wait is None else wait
            transient = wait is not None or not isinstance(error, errors.ModelQuotaExceededError)
            return UsageLimit(message, transient=transient, wait=wait)
        if status == 400 and (wait := seconds_to_reset({}, getattr(error, "body", None), time.time())):
            return UsageLimit(message, transient=True, wait=wait)
        too_long = status == 413 or (status in (400, 422, 500) and _TOO_LONG.search(detail))
        if isinstance(error, errors.ModelContextWindowExceededError) or too_long:
            return Overflow(message, transient=False)
        if isinstance(error, errors.ModelConnectionError) and error.phase == "connect":
            place = urlsplit(self._model.base_url or "").netloc.rpartition("@")[2]
            return ModelUnreachable(f"{self.name} cannot be reached at {place}. Check the address.", transient=True)
        if status in (401, 403):
            return ModelFailure(f"{message} Check {key_variable(self.name)}.", transient=False)
        if status == 404:
            return ModelFailure(f"{message} Check the model's name, and the server's address.", transient=False)
        if status:
            return ModelFailure(message, transient=status in (408, 409) or status >= 500, wait=wait)
        refused = errors.UserError | errors.ModelRequestRejectedError | errors.ContentFilterError
        return ModelFailure(message, transient=not isinstance(error, refused), wait=wait)

    def _build(self) -> LibraryModel:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return infer_model(self.name)
        except Exception as error:
            cause = str(error).partition(" or pass it via")[0].split("\n")[0].rstrip(".")
            names = " Names look like anthropic:NAME, openai:NAME or openai-chat:NAME." * ("variable" not in cause)
            raise ModelFailure(f'model "{self.name}" cannot be used: {cause}.{names}', transient=False) from None


def _messages(entries: Sequence[Entry]) -> list[m.ModelMessage]:
    messages: list[m.ModelMessage] = []
    parts: list[m.ModelRequestPart] = []
    calls: list[Call] = []
    for entry in entries:
        if isinstance(entry, Said | Woke):
            parts.append(m.UserPromptPart(_sendable(entry.text)))
        elif isinstance(entry, Answered):
            call = calls.pop(0)
            parts.append(m.ToolReturnPart(call.name, _sendable(entry.text), call.id))
        elif isinstance(entry, Replied) and (entry.text or entry.calls):
            messages += [m.ModelRequest(parts), _response(entry)] if parts else [_response(entry)]
            parts, calls = [], list(entry.calls)
    return [*messages, m.ModelRequest(parts)]


def _text_messages(entries: Sequence[Entry]) -> list[m.ModelMessage]:
    """The roles strictly alternate, as the chat templates of many open models demand."""
    turns: list[tuple[bool, list[str]]] = []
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
            turns.append((isinstance(entry, Replied), []))
        turns[-1][1].extend(texts)
    joined = [(own, _sendable("\n".join(texts))) for own, texts in turns]
    return [m.ModelResponse([m.TextPart(t)]) if own else m.ModelRequest([m.UserPromptPart(t)]) for own, t in joined]


def _response(entry: Replied) -> m.ModelMessage:
    try:
        return m.ModelMessagesTypeAdapter.validate_python([entry.message])[0]
    except ValidationError:  # imported, or written by a version of the library with other kinds of part
        parts: list[m.ModelResponsePart] = [m.TextPart(entry.text)] if entry.text else []
        for call in entry.calls:
            args = call.args if isinstance(call.args, dict) else {"args": call.args}
            parts.append(m.ToolCallPart(re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64], args, call.id))
        return m.ModelResponse(parts)


def _sendable(text: str) -> str:
    return text.encode(errors="replace").decode() if text.strip() else "(empty)"


def _reason(body: object) -> str:
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    # Some servers repeat the key that they refuse.
    return " ".join(Masker.of(os.environ).text(str(body)).split())[:300].rstrip(".") + "."
