"""Which model the agent uses."""

from collections.abc import Mapping

from bide.core.errors import Refusal

ANTHROPIC, _OPENAI = "anthropic:claude-sonnet-5-5", "openai:gpt-6.2-sol"
NO_MODEL = f"""\
no model is configured. Set a provider's key, and BIDE_MODEL to choose the model. For example, one of:
  export BIDE_MODEL={ANTHROPIC} ANTHROPIC_API_KEY=...
  export BIDE_MODEL={_OPENAI} OPENAI_API_KEY=...
  export BIDE_MODEL=openai-chat:NAME OPENAI_BASE_URL=http://localhost:11434/v1   (Ollama and the like)"""
# Providers that serve many makers' models, so that none is the obvious one.
_UNNAMED = {"OPENAI_BASE_URL": "openai-chat", "OLLAMA_BASE_URL": "ollama", "OPENROUTER_API_KEY": "openrouter"}


def chosen_model(named: str | None, env: Mapping[str, str], configured: str | None) -> str | None:
    return named or configured or env.get("BIDE_MODEL") or None


def choose_model(named: str | None, env: Mapping[str, str], configured: str | None) -> str:
    """The user's choice, or else the usual model of a provider whose key is set."""
    if model := chosen_model(named, env, configured):
        return model
    if env.get("ANTHROPIC_API_KEY"):
        return ANTHROPIC
    if env.get("OPENAI_API_KEY") and not env.get("OPENAI_BASE_URL"):
        return _OPENAI
    for variable, provider in _UNNAMED.items():
        if env.get(variable):
            raise Refusal(f"{variable} is set, but no model is named. Name one: export BIDE_MODEL={provider}:NAME")
    raise Refusal(NO_MODEL)


def key_variable(model: str) -> str:
    provider = model.partition(":")[0].partition("-")[0]
    known = provider in ("anthropic", "openai", "openrouter", "deepseek", "groq", "mistral")
    return f"{provider.upper()}_API_KEY" if known else "the provider's API key"
