"""Makes requests through the model library. It takes seconds to import, so import this late, in a thread."""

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
from msgspec.structs import replace
from pydantic_ai import exceptions as errors
from pydantic_ai import messages as m
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import Model as LibraryModel
from pydantic_ai.models import ModelRequestParameters, infer_model
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition as LibraryTool

from bide.agent import compatible, messages, ollama, text_calls, wording
from bide.agent.failures import ModelFailure, ModelUnreachable, Overflow, UsageLimit, seconds_to_reset
from bide.core.journal import Answered, Call, Entry, Replied, Usage
from bide.core.models import key_variable
from bide.core.states import Effort
from bide.protocol.views import ToolDefinition
from bide.secrets.masking import Masker

pydantic_ai.BANNER_ENABLED = False

# Compatible servers each have words of their own for it, which the library does not all know.
_TOO_LONG = re.compile(r"context[ _](?:length|window|size)|prompt is too long|too many (?:input )?tokens", re.I)
_OVER_THE_RATE = re.compile(r"request too large", re.I)  # no wait would ever let it through
_OLLAMA_PORT, _SMALL_WINDOW = 11434, 16_000
_EMPTY = {
    "content_filter": "sent nothing: the provider's content filter withheld the reply. Put it another way.",
    "length": "reached its limit on output before it said anything. Ask for less at a time, or use another model.",
}


class Model:
    def __init__(self, name: str) -> None:
        self.name = name
        self._model = self._build()  # now, so that a bad name or a missing key is reported before anything starts

        self._window = self._model.context_window
        self._server_asked = False
        self._refused_images: set[str] = set()

    async def context_window(self, tell: Callable[[str], None]) -> int | None:
        """`tell` gets what the person should know of it."""
        provider, _, name = self.name.partition(":")
        url = self._model.base_url or ""
        is_ollama = provider == "ollama" or url.partition("//")[2].partition("/")[0].endswith(f":{_OLLAMA_PORT}")
        if self._server_asked or not (is_ollama or (self._is_compatible() and not self._window)):
            return self._window
        allocated, self._server_asked = await ollama.context_window(url, name), True
        self._window = allocated or self._window
        if allocated and allocated < _SMALL_WINDOW:
            tell(
                f"Ollama gives {name} only {allocated:,} tokens of context, which is too little for most tasks. "
                "Start it with OLLAMA_CONTEXT_LENGTH=64000."
            )
        elif is_ollama and not allocated:
            tell(f"Ollama did not say how much context {name} has, and drops what is over. Set agent.contextTokens.")
        return self._window

    def _is_compatible(self) -> bool:
        """Whether another server stands in for OpenAI's."""
        host = urlsplit(self._model.base_url or "").hostname or ""
        return self.name.startswith("openai") and not host.endswith("api.openai.com")

    async def reply(
        self,
        instructions: str,
        entries: Sequence[Entry],
        tools: list[ToolDefinition],
        on_text: Callable[[str], None],
        *,
        as_text: bool = False,
        cache_key: str | None = None,
        effort: Effort | None = None,
    ) -> Replied:
        """With `as_text`, calls are taught, sent and read as text. It raises nothing but a `ModelFailure`."""
        prose = text_calls.Prose(on_text) if as_text and tools else None
        if prose:
            instructions, tools = f"{instructions}\n\n{text_calls.teach(tools)}", []
        settings = self._settings(cache_key, effort)

        async def ask(left_out: set[str]) -> Replied:
            shown = [_without_image(entry, left_out) for entry in entries]
            try:
                sent = messages.as_text(shown) if as_text else messages.native(shown, self._model.system)
                return self._entry(await self._request(instructions, sent, tools, show, settings))
            except ModelFailure:
                raise
            except Exception as error:
                raise self._failure(error) from None

        show = prose.add if prose else on_text
        images = {entry.image.data for entry in entries if isinstance(entry, Answered) and entry.image}
        try:
            reply = await ask(self._refused_images)
        except ModelFailure as failure:
            # An image that the provider will not take would otherwise end the conversation for good.
            about_images = "image" in str(failure).lower() or not failure.transient
            if images <= self._refused_images or not about_images or isinstance(failure, Overflow | UsageLimit):
                raise
            reply = await ask(images)
            self._refused_images |= images
        if prose:
            text, calls = text_calls.parse(reply.text)
            prose.finish(text)
            return Replied(text=text, calls=(*calls, *reply.calls), usage=reply.usage, cut_short=reply.cut_short)
        return reply

    async def _request(
        self,
        instructions: str,
        sent: list[m.ModelMessage],
        tools: list[ToolDefinition],
        on_text: Callable[[str], None],
        settings: ModelSettings,
    ) -> m.ModelResponse:
        parameters = ModelRequestParameters(
            function_tools=[
                # Not strict: that mode would make every optional field required.
                LibraryTool(
                    name=t["name"], description=t["description"], parameters_json_schema=t["parameters"], strict=False
                )
                for t in tools
            ],
            instruction_parts=[m.InstructionPart(content=messages.sendable(instructions))],
        )
        # The library has already recovered from this, which any change to the instructions brings about.
        warnings.filterwarnings("ignore", ".* rejected a replayed thinking block")
        warnings.simplefilter("ignore", errors.DeprecatedModelWarning)  # the provider says so when one is retired
        async with (
            self._connected() as (model, client),
            model_request_stream(model, sent, model_settings=settings, model_request_parameters=parameters) as stream,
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

    def _settings(self, cache_key: str | None, effort: Effort | None) -> ModelSettings:
        settings = self._caching(cache_key) if cache_key else ModelSettings()
        settings["max_retries"] = 0  # bide's own retries are shown, and outlast this process
        # It would tell the model that <system> blocks in a user's turn have authority, and wakes put output there.
        settings["framing_announcement"] = "never"
        if effort and self._is_compatible() and not self._model.context_window:
            # The library sends no effort for a model that it does not know.
            settings |= cast(ModelSettings, {"openai_reasoning_effort": "none" if effort == "off" else effort})
        elif effort:
            settings["thinking"] = False if effort == "off" else effort
        return settings

    def _caching(self, key: str) -> ModelSettings:
        match self.name.partition(":")[0]:
            case "anthropic":  # marks on blocks, which gateways take too
                marked = ("tool_definitions", "instructions", "messages")
                return cast(ModelSettings, {f"anthropic_cache_{part}": True for part in marked})
            case "openai" | "openai-chat" | "openai-responses" if not self._is_compatible():  # some reject it
                return cast(ModelSettings, {"openai_prompt_cache_key": key})
        return {}

    def _entry(self, response: m.ModelResponse) -> Replied:
        response.parts = [part for part in response.parts if not isinstance(part, m.TextPart) or part.content.strip()]
        if (response.provider_details or {}).get("finish_reason") == "model_context_window_exceeded":
            raise Overflow(f"{self.name} ran out of context in the middle of its reply.", transient=False)
        if response.finish_reason == "content_filter":
            response.parts = [part for part in response.parts if not isinstance(part, m.ToolCallPart)]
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
        if status == 429 and _OVER_THE_RATE.search(detail):
            return Overflow(message, transient=False)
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
            if "proxy" in cause.lower():
                cause, names = "the proxy in the environment is of no known kind", " Use http:// or socks5://."
            raise ModelFailure(f'model "{self.name}" cannot be used: {cause}.{names}', transient=False) from None


def _without_image(entry: Entry, left_out: set[str]) -> Entry:
    if isinstance(entry, Answered) and entry.image and entry.image.data in left_out:
        return replace(entry, text=f"{entry.text}\n{wording.IMAGE_REFUSED}", image=None)
    return entry


def _reason(body: object) -> str:
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    # Some servers repeat the key that they refuse.
    return " ".join(Masker.of(os.environ).text(str(body)).split())[:300].rstrip(".") + "."
