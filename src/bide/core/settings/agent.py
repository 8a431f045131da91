"""The settings under `agent`."""

from typing import Annotated

from bide.core.settings.table import Count, Positive, Table, Text, Texts, key
from bide.core.states import Effort, Mode


class AgentSettings(Table, frozen=True):
    model: Annotated[Text | None, key("A pydantic-ai model name, such as openai-chat:NAME.")] = None
    mode: Annotated[Mode, key("A new conversation's tools: coder (files and shell), agent (shell) or chat.")] = "coder"
    max_turns: Annotated[Positive, key("Most model replies in one run.")] = 100
    max_tokens: Annotated[Count, key("Most tokens between two messages of yours; 0 is no limit.")] = 0
    max_parks: Annotated[Positive, key("Most parks in a row with nothing else done.")] = 25
    text_calls: Annotated[Texts, key("Models that write their tool calls as text; * is a wildcard.")] = ()
    context_tokens: Annotated[Count, key("The context window to stay within; 0 is the model's own.")] = 0
    reasoning_effort: Annotated[Effort | None, key("How hard the model thinks; unset leaves it to the model.")] = None
    prompt_cache: Annotated[bool, key("Ask the provider to cache the conversation so far.")] = True
