"""The three provider wire formats, for the scripted model. No I/O."""

import json
import re
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

Json = dict[str, Any]


class Rejected(Exception):
    """A request that a provider would answer with a 400."""


@dataclass(frozen=True, eq=False)
class Call:
    """A tool call. `arguments` is sent as it is, so it need not be valid JSON."""

    name: str
    arguments: str = "{}"
    id: str = ""
    namespace: str = ""  # Responses only: Codex offers each MCP server's tools in one
    custom: bool = False  # Responses only: `arguments` is free text

    @property
    def args(self) -> Any:
        return json.loads(self.arguments)

    def __eq__(self, other: object) -> bool:
        """Ignore the id and the layout of the JSON, which clients rewrite when they send a call back."""
        if not isinstance(other, Call):
            return NotImplemented
        try:
            return (self.name, self.args) == (other.name, other.args)
        except ValueError:
            return (self.name, self.arguments) == (other.name, other.arguments)


@dataclass(frozen=True)
class Message:
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    call_id: str | None = None


@dataclass
class Request:
    """What a client sent, in one shape for every protocol. Header names are in lower case."""

    protocol: str
    body: Json = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    model: str = ""
    system: str = ""
    tools: list[str] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)

    @property
    def results(self) -> list[str]:
        """The tool results after the last assistant message, in order."""
        return [message.text for message in self._tail() if message.role == "tool"]

    @property
    def last(self) -> str:
        """All text after the last assistant message."""
        return "\n".join(message.text for message in self._tail())

    @property
    def text(self) -> str:
        """The system prompt and the whole conversation, tool calls included."""
        lines = [self.system]
        for message in self.messages:
            lines += [message.text, *(f"{call.name} {call.arguments}" for call in message.calls)]
        return join(*lines)

    def _tail(self) -> list[Message]:
        replies = [i for i, message in enumerate(self.messages) if message.role == "assistant"]
        return self.messages[max(replies, default=-1) + 1 :]


@dataclass(frozen=True)
class Reply:
    model: str
    parts: list[str | Call]
    input_tokens: int
    ended: str = ""  # "length", "content_filter" or a stop reason of Anthropic's, if that is what ended it

    @property
    def text(self) -> str:
        return "".join(part for part in self.parts if isinstance(part, str))

    @property
    def calls(self) -> list[Call]:
        return [part for part in self.parts if isinstance(part, Call)]

    @property
    def output_tokens(self) -> int:
        return tokens(self.text + "".join(call.name + call.arguments for call in self.calls))


def tokens(text: str) -> int:
    return len(text) // 4 + 1


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def join(*texts: str) -> str:
    return "\n".join(text for text in texts if text)


def deltas(text: str) -> list[str]:
    size = len(text) // 3 or 1
    return [text[start : start + size] for start in range(0, len(text), size)]


def blocks(content: str | list[Json] | None) -> list[Json]:
    """Every protocol takes a bare string in place of one text block."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def text_of(content: str | list[Json] | None) -> str:
    return join(*(block.get("text", f"[{block['type']}]") for block in blocks(content)))


def check_blocks(content: str | list[Json] | None) -> None:
    if not content:
        raise Rejected("all messages must have non-empty content")
    if any(not block["text"].strip() for block in blocks(content) if "text" in block):
        raise Rejected("text content blocks must contain non-whitespace text")


def check_pairing(messages: list[Message]) -> None:
    """Every call has an id of its own and exactly one result, before any other message."""
    seen: set[str] = set()
    waiting: list[str] = []
    for message in messages:
        if message.role == "tool":
            if message.call_id not in seen:
                raise Rejected(f"tool result {message.call_id} has no tool call before it")
            if message.call_id not in waiting:
                raise Rejected(f"tool call {message.call_id} has more than one result")
            waiting.remove(message.call_id)
        elif waiting:
            break
        for call in message.calls:
            if call.id in seen:
                raise Rejected(f"tool call ids must be unique, but {call.id} is repeated")
            seen.add(call.id)
            waiting.append(call.id)
    if waiting:
        raise Rejected(f"tool calls have no result immediately after them: {', '.join(waiting)}")


def add_to_reply(messages: list[Message], text: str = "", *calls: Call) -> None:
    """Consecutive assistant blocks or items make up one reply."""
    continues = messages and messages[-1].role == "assistant"
    before = messages.pop() if continues else Message("assistant")
    messages.append(Message("assistant", join(before.text, text), [*before.calls, *calls]))


class Wire(ABC):
    protocol: str
    path: str
    model: str
    call_prefix: str

    @abstractmethod
    def env(self, url: str, key: str) -> dict[str, str]:
        """The variables that point the provider's SDK at a server."""

    @abstractmethod
    def read(self, request: Request) -> None:
        """Fill in the system prompt, tools and messages from the body."""

    @abstractmethod
    def check(self, body: Json) -> None:
        """Reject faults that the normalised messages no longer show."""

    @abstractmethod
    def error(self, status: int, message: str, type: str | None) -> Json:
        """The body of an error. Without a `type`, it has the provider's usual one for that status."""

    @abstractmethod
    def whole(self, reply: Reply) -> Json:
        """The body of a reply that is not streamed."""

    @abstractmethod
    def events(self, reply: Reply) -> Iterator[Json]:
        """The events of a streamed reply."""

    @abstractmethod
    def is_delta(self, event: Json) -> bool:
        """Whether an event carries a piece of text."""

    def key(self, headers: dict[str, str]) -> str:
        return headers.get("authorization", "").removeprefix("Bearer ")

    def encode(self, events: list[Json], *, complete: bool) -> list[str]:
        return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]

    def stream(self, reply: Reply, *, complete: bool) -> list[str]:
        """Server-sent events. An incomplete stream stops after its last piece of text."""
        events = list(self.events(reply))
        while not complete and len(events) > 1 and not self.is_delta(events[-1]):
            events.pop()
        return self.encode(events, complete=complete)


class Anthropic(Wire):
    protocol = "anthropic"
    path = "/v1/messages"
    model = "claude-sonnet-4-6"
    call_prefix = "toolu"

    def env(self, url: str, key: str) -> dict[str, str]:
        return {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": key}

    def key(self, headers: dict[str, str]) -> str:
        return headers.get("x-api-key") or super().key(headers)

    def read(self, request: Request) -> None:
        body, messages = request.body, request.messages
        request.system = text_of(body.get("system"))
        request.tools = [tool["name"] for tool in body.get("tools", [])]
        for message in body["messages"]:
            for block in blocks(message["content"]):
                if block["type"] == "tool_result":
                    text = text_of(block.get("content"))
                    messages.append(Message("tool", text, call_id=block["tool_use_id"]))
                elif block["type"] == "tool_use":
                    add_to_reply(messages, "", Call(block["name"], json.dumps(block["input"]), block["id"]))
                elif message["role"] == "assistant":
                    add_to_reply(messages, block.get("text", ""))
                elif message["role"] == "system":
                    request.system = join(request.system, text_of([block]))
                else:
                    messages.append(Message("user", text_of([block])))

    def check(self, body: Json) -> None:
        for message in body["messages"]:
            check_blocks(message["content"])
            for block in blocks(message["content"]):
                if block["type"] != "tool_use":
                    continue
                if not isinstance(block["input"], dict):
                    raise Rejected("tool_use.input must be an object")
                if not re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]):
                    raise Rejected(f"tool_use.id {block['id']!r} must match ^[a-zA-Z0-9_-]+$")

    def error(self, status: int, message: str, type: str | None) -> Json:
        usual = {
            401: "authentication_error",
            403: "permission_error",
            404: "not_found_error",
            413: "request_too_large",
            429: "rate_limit_error",
            529: "overloaded_error",
        }.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": type or usual, "message": message}}

    def whole(self, reply: Reply) -> Json:
        ended = {"length": "max_tokens", "content_filter": "refusal"}.get(reply.ended, reply.ended)
        return {
            "id": new_id("msg"),
            "type": "message",
            "role": "assistant",
            "model": reply.model,
            "content": [self._block(part) for part in reply.parts],
            "stop_reason": ended or ("tool_use" if reply.calls else "end_turn"),
            "stop_sequence": None,
            "usage": {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens},
        }

    def _block(self, part: str | Call) -> Json:
        if isinstance(part, str):
            return {"type": "text", "text": part}
        try:
            args = part.args
        except ValueError:
            args = {}  # Only a stream can carry broken JSON here: `input` is an object, not a string.
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": args}

    def events(self, reply: Reply) -> Iterator[Json]:
        whole = self.whole(reply)
        opening = {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
        yield {"type": "message_start", "message": whole | opening}
        yield {"type": "ping"}
        for index, part in enumerate(reply.parts):
            if isinstance(part, str):
                block = self._block("")
                pieces = [{"type": "text_delta", "text": piece} for piece in deltas(part)]
            else:
                block = self._block(part) | {"input": {}}
                pieces = [{"type": "input_json_delta", "partial_json": p} for p in deltas(part.arguments)]
            yield {"type": "content_block_start", "index": index, "content_block": block}
            for piece in pieces:
                yield {"type": "content_block_delta", "index": index, "delta": piece}
            yield {"type": "content_block_stop", "index": index}
        stop = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": stop, "usage": whole["usage"]}
        yield {"type": "message_stop"}

    def is_delta(self, event: Json) -> bool:
        return event["type"] == "content_block_delta"


class OpenAI(Wire):
    model = "gpt-4.1"
    call_prefix = "call"

    def env(self, url: str, key: str) -> dict[str, str]:
        return {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": key}

    def error(self, status: int, message: str, type: str | None) -> Json:
        usual = "server_error" if status >= 500 else "invalid_request_error"
        code = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}.get(status)
        # Clients tell some errors apart by `type` and others by `code`, so a scripted one sets both.
        return {"error": {"message": message, "type": type or usual, "param": None, "code": type or code}}


class Chat(OpenAI):
    protocol = "openai-chat"
    path = "/v1/chat/completions"

    def read(self, request: Request) -> None:
        request.tools = [tool["function"]["name"] for tool in request.body.get("tools", [])]
        for message in request.body["messages"]:
            role, text = message["role"], text_of(message.get("content"))
            if role in ("system", "developer"):
                request.system = join(request.system, text)
                continue
            calls = [
                Call(call["function"]["name"], call["function"]["arguments"], call["id"])
                for call in message.get("tool_calls") or []
            ]
            request.messages.append(Message(role, text, calls, message.get("tool_call_id")))

    def check(self, body: Json) -> None:
        for message in body["messages"]:
            if message["role"] in ("user", "assistant") and not message.get("tool_calls"):
                check_blocks(message.get("content"))

    def whole(self, reply: Reply) -> Json:
        message: Json = {"role": "assistant", "content": reply.text or None}
        if reply.calls:
            message["tool_calls"] = [self._call(call, call.arguments) for call in reply.calls]
        finish = reply.ended or ("tool_calls" if reply.calls else "stop")
        return {
            "id": new_id("chatcmpl"),
            "object": "chat.completion",
            "created": int(time.time()),
            "model": reply.model,
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {
                "prompt_tokens": reply.input_tokens,
                "completion_tokens": reply.output_tokens,
                "total_tokens": reply.input_tokens + reply.output_tokens,
            },
        }

    def _call(self, call: Call, arguments: str) -> Json:
        return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}

    def events(self, reply: Reply) -> Iterator[Json]:
        whole = self.whole(reply) | {"object": "chat.completion.chunk"}

        def chunk(finish: str | None = None, **delta: Any) -> Json:
            return whole | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}], "usage": None}

        yield chunk(role="assistant", content="" if reply.text else None)
        for piece in deltas(reply.text):
            yield chunk(content=piece)
        for index, call in enumerate(reply.calls):
            yield chunk(tool_calls=[{"index": index, **self._call(call, "")}])
            for piece in deltas(call.arguments):
                yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
        yield chunk(whole["choices"][0]["finish_reason"])
        yield whole | {"choices": []}

    def is_delta(self, event: Json) -> bool:
        return any(choice["delta"].get("content") for choice in event["choices"])

    def encode(self, events: list[Json], *, complete: bool) -> list[str]:
        lines = [f"data: {json.dumps(event)}\n\n" for event in events]
        return [*lines, "data: [DONE]\n\n"] if complete else lines


class Responses(OpenAI):
    protocol = "openai"
    path = "/v1/responses"

    def _input(self, body: Json) -> list[Json]:
        given = body["input"]
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        return [{"type": "message"} | item for item in items]

    def read(self, request: Request) -> None:
        body, messages = request.body, request.messages
        request.system = body.get("instructions") or ""
        added = [tool for item in self._input(body) if item["type"] == "additional_tools" for tool in item["tools"]]
        for tool in [*body.get("tools", []), *added]:
            members = [f"{tool['name']}.{member['name']}" for member in tool.get("tools", [])]
            request.tools += members or [tool.get("name", tool["type"])]
        for item in self._input(body):
            match item:
                case {"type": "function_call"}:
                    add_to_reply(messages, "", Call(item["name"], item["arguments"], item["call_id"]))
                case {"type": "custom_tool_call"}:
                    add_to_reply(messages, "", Call(item["name"], item["input"], item["call_id"], custom=True))
                case {"type": "function_call_output" | "custom_tool_call_output"}:
                    messages.append(Message("tool", text_of(item["output"]), call_id=item["call_id"]))
                case {"type": "message", "role": "assistant"}:
                    add_to_reply(messages, text_of(item["content"]))
                case {"type": "message", "role": "system" | "developer"}:
                    request.system = join(request.system, text_of(item["content"]))
                case {"type": "message"}:
                    messages.append(Message("user", text_of(item["content"])))

    def check(self, body: Json) -> None:
        items = self._input(body)
        ids = [item["id"] for item in items if item.get("id")]
        if len(ids) != len(set(ids)):
            raise Rejected("input item ids must be unique")
        for item in items:
            if item.get("role") in ("user", "assistant"):
                check_blocks(item["content"])

    def whole(self, reply: Reply) -> Json:
        reason = reply.ended.replace("length", "max_output_tokens")
        return {
            "id": new_id("resp"),
            "object": "response",
            "created_at": int(time.time()),
            "model": reply.model,
            "status": "incomplete" if reason else "completed",
            "incomplete_details": {"reason": reason} if reason else None,
            "output": [self._item(part) for part in reply.parts],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": reply.input_tokens,
                "input_tokens_details": {"cached_tokens": 0},
                "output_tokens": reply.output_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": reply.input_tokens + reply.output_tokens,
            },
        }

    def _item(self, part: str | Call) -> Json:
        if isinstance(part, str):
            content = [{"type": "output_text", "text": part, "annotations": []}]
            item = {"type": "message", "id": new_id("msg"), "role": "assistant", "content": content}
        elif part.custom:
            item = {"type": "custom_tool_call", "id": new_id("ctc"), "call_id": part.id, "name": part.name}
            item["input"] = part.arguments
        else:
            item = {"type": "function_call", "id": new_id("fc"), "call_id": part.id, "name": part.name}
            item["arguments"] = part.arguments
            if part.namespace:
                item["namespace"] = part.namespace
        return item | {"status": "completed"}

    def events(self, reply: Reply) -> Iterator[Json]:
        for number, (kind, fields) in enumerate(self._steps(self.whole(reply))):
            yield {"type": f"response.{kind}", "sequence_number": number, **fields}

    def _steps(self, whole: Json) -> Iterator[tuple[str, Json]]:
        opening = {
            "response": whole | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
        }
        yield "created", opening
        yield "in_progress", opening
        for index, item in enumerate(whole["output"]):
            started = item | {"status": "in_progress"}
            at = {"output_index": index, "item_id": item["id"]}
            if item["type"] == "message":
                (part,) = item["content"]
                at["content_index"] = 0
                yield "output_item.added", {"output_index": index, "item": started | {"content": []}}
                yield "content_part.added", at | {"part": part | {"text": ""}}
                for piece in deltas(part["text"]):
                    yield "output_text.delta", at | {"delta": piece, "logprobs": []}
                yield "output_text.done", at | {"text": part["text"], "logprobs": []}
                yield "content_part.done", at | {"part": part}
            elif item["type"] == "function_call":
                yield "output_item.added", {"output_index": index, "item": started | {"arguments": ""}}
                for piece in deltas(item["arguments"]):
                    yield "function_call_arguments.delta", at | {"delta": piece}
                yield "function_call_arguments.done", at | {key: item[key] for key in ("name", "arguments")}
            yield "output_item.done", {"output_index": index, "item": item}
        yield whole["status"], {"response": whole}

    def is_delta(self, event: Json) -> bool:
        return event["type"] == "response.output_text.delta"


WIRES = {wire.protocol: wire for wire in (Anthropic(), Chat(), Responses())}
