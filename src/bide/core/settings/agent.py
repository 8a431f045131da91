"""The settings under `agent`."""

from typing import Annotated

from bide.core.settings.table import Positive, Table, Text, key
from bide.core.states import Mode


class AgentSettings(Table, frozen=True):
    model: Annotated[Text | None, key("A pydantic-ai model name, such as openai-chat:NAME.")] = None
    mode: Annotated[Mode, key("A new conversation's tools: coder (files and shell), agent (shell) or chat.")] = "coder"
    max_turns: Annotated[Positive, key("Most model replies in one run.")] = 100
