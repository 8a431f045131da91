"""Which model the agent uses."""

from collections.abc import Mapping

from bide.core.errors import Refusal

NO_MODEL = """\
no model is configured. Set BIDE_MODEL and its provider's key, for example one of:
  export BIDE_MODEL=anthropic:claude-sonnet-4-6 ANTHROPIC_API_KEY=...
  export BIDE_MODEL=openai:gpt-4.1 OPENAI_API_KEY=...
  export BIDE_MODEL=openai-chat:NAME OPENAI_BASE_URL=http://localhost:11434/v1   (Ollama and the like)"""


def choose_model(named: str | None, env: Mapping[str, str], configured: str | None) -> str:
    if model := named or configured or env.get("BIDE_MODEL"):
        return model
    raise Refusal(NO_MODEL)
