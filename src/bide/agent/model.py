"""The one place that touches the model library. It takes seconds to import, so import this late, in a thread."""

import os
import warnings
from collections.abc import Callable
from typing import Any

os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")

import pydantic_ai
from pydantic import ValidationError
from pydantic_ai import messages as m
from pydantic_ai.direct import model_request_stream
from pydantic_ai.exceptions import AgentRunError, ModelHTTPError, UserError
from pydantic_ai.models import Model as LibraryModel
from pydantic_ai.models import ModelRequestParameters, infer_model
from pydantic_ai.tools import ToolDefinition

from bide.agent.failures import ModelFailure
from bide.core.journal import Answered, Call, Entry, Replied, Said, Usage, Woke

pydantic_ai.BANNER_ENABLED = False


class Model:
    def __init__(self, name: str) -> None:
        self.name = name
        self._model = self._build()  # now, so that a bad name or a missing key is reported before anything starts

    async def reply(
        self, instructions: str, entries: list[Entry], tools: list[dict[str, Any]], on_text: Callable[[str], None]
    ) -> Replied:
        parameters = ModelRequestParameters(
            function_tools=[
                # Not strict: that mode would make every optional field required.
                ToolDefinition(
                    name=t["name"], description=t["description"], parameters_json_schema=t["parameters"], strict=False
                )
                for t in tools
            ],
            instruction_parts=[m.InstructionPart(content=instructions)],
        )
        try:
            async with (
                self._model as model,
                model_request_stream(model, _messages(entries), model_request_parameters=parameters) as stream,
            ):
                async for event in stream:
                    if isinstance(event, m.PartStartEvent) and isinstance(event.part, m.TextPart):
                        on_text(event.part.content)
                    elif isinstance(event, m.PartDeltaEvent) and isinstance(event.delta, m.TextPartDelta):
                        on_text(event.delta.content_delta)
                response = stream.get()
        except ModelHTTPError as error:
            passing = error.status_code in (408, 409, 429) or error.status_code >= 500
            message = f"{self.name} answered HTTP {error.status_code}: {_reason(error.body)}"
            fix = " Check the provider's API key." if error.status_code in (401, 403) else ""
            raise ModelFailure(message + fix, passing=passing) from None
        except UserError as error:
            raise ModelFailure(f"{self.name}: {error}", passing=False) from None
        except (AgentRunError, OSError, ValueError) as error:
            raise ModelFailure(f"{self.name} failed: {getattr(error, 'message', error)}", passing=True) from None
        # A stream that ends early raises nothing, and Chat Completions even calls it complete.
        unfinished = self.name.startswith("openai-chat:") and "finish_reason" not in (response.provider_details or {})
        if response.state == "incomplete" or (unfinished and not response.usage.input_tokens):
            raise ModelFailure(f"{self.name} broke off its reply.", passing=True)
        return _entry(response)

    def _build(self) -> LibraryModel:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return infer_model(self.name)
        except (UserError, ValueError, ImportError) as error:
            cause = str(error).partition(" or pass it via")[0].split("\n")[0].rstrip(".")
            raise ModelFailure(
                f'model "{self.name}" cannot be used: {cause}. Names look like anthropic:claude-sonnet-4-6, '
                "openai:gpt-4.1 or openai-chat:NAME.",
                passing=False,
            ) from None


def _entry(response: m.ModelResponse) -> Replied:
    response.parts = [part for part in response.parts if not isinstance(part, m.TextPart) or part.content.strip()]
    return Replied(
        text=response.text or "",
        calls=tuple(Call(call.tool_call_id, call.tool_name, call.args or {}) for call in response.tool_calls),
        message=m.ModelMessagesTypeAdapter.dump_python([response], mode="json")[0],
        library=pydantic_ai.__version__,
        usage=Usage(response.usage.input_tokens, response.usage.output_tokens, response.usage.cache_read_tokens),
    )


def _messages(entries: list[Entry]) -> list[m.ModelMessage]:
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


def _response(entry: Replied) -> m.ModelMessage:
    try:
        return m.ModelMessagesTypeAdapter.validate_python([entry.message])[0]
    except ValidationError:  # imported, or written by a version of the library with other kinds of part
        parts: list[m.ModelResponsePart] = [m.TextPart(entry.text)] if entry.text else []
        return m.ModelResponse([*parts, *(m.ToolCallPart(call.name, call.args, call.id) for call in entry.calls)])


def _sendable(text: str) -> str:
    return text.encode(errors="replace").decode() or "(empty)"


def _reason(body: object) -> str:
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    return " ".join(str(body).split())[:300].rstrip(".") + "."
