"""Google's wire format, which only Gemini CLI speaks to the scripted model."""

import json
import re

from support.model_wire import Call, Message, Wire, add_to_reply, join

PATH = re.compile(r"/v1beta/models/([^:]+):(streamGenerateContent|generateContent)")


class Google(Wire):
    protocol = "google"
    path = ""  # it holds the model's name: see PATH
    model = "gemini-2.5-pro"
    call_prefix = "call"

    def env(self, url, key):
        return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": key}

    def key(self, headers):
        return headers.get("x-goog-api-key", "")

    def read(self, request):
        body, messages = request.body, request.messages
        request.system = join(*(part["text"] for part in body.get("systemInstruction", {}).get("parts", [])))
        request.tools = [
            each["name"] for tool in body.get("tools", []) for each in tool.get("functionDeclarations", [])
        ]
        for content in body["contents"]:
            for part in content["parts"]:
                if call := part.get("functionCall"):
                    add_to_reply(messages, "", Call(call["name"], json.dumps(call["args"]), call.get("id", "")))
                elif result := part.get("functionResponse"):
                    text = join(*map(str, result["response"].values()))
                    messages.append(Message("tool", text, call_id=result.get("id", "")))
                elif content["role"] == "model":
                    add_to_reply(messages, part.get("text", ""))
                else:
                    messages.append(Message("user", part.get("text", "")))

    def check(self, body):
        pass

    def error(self, status, message, type):
        return {"error": {"code": status, "message": message, "status": type or "INVALID_ARGUMENT"}}

    def whole(self, reply):
        parts = [
            {"text": part}
            if isinstance(part, str)
            else {"functionCall": {"id": part.id, "name": part.name, "args": part.args}}
            for part in reply.parts
        ]
        usage = {"promptTokenCount": reply.input_tokens, "candidatesTokenCount": reply.output_tokens}
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": reply.model}

    def events(self, reply):
        yield self.whole(reply)

    def is_delta(self, event):
        return True

    def encode(self, events, *, complete):
        return [f"data: {json.dumps(event)}\n\n" for event in events]
