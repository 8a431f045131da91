"""ChatCLI's providers and models, as bide names them."""

from collections.abc import Mapping

from bide.core.errors import Refusal, shown

_PREFIXES = {
    "CLAUDEAI": "anthropic",
    "ANTHROPIC": "anthropic",
    "OPENAI": "openai-chat",
    "OPENROUTER": "openrouter",
    "OLLAMA": "ollama",
}
_PROVIDERS = {prefix: provider for provider, prefix in reversed(_PREFIXES.items())} | {"openai": "OPENAI"}
# Any one of a provider's variables is enough to reach it.
_VARIABLES = {
    "CLAUDEAI": ("ANTHROPIC_API_KEY",),
    "OPENAI": ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
    "OPENROUTER": ("OPENROUTER_API_KEY",),
    "OLLAMA": ("OLLAMA_BASE_URL",),
}


def choose(provider: str, model: str, named: str | None, usual: str | None) -> tuple[str, str]:
    """The model to resume on, and why. `usual` is bide's own, which is known to work here."""
    prefix = _PREFIXES.get(provider.strip().upper())
    own = f"{prefix}:{model.strip()}" if prefix and model.strip() else None
    if named:
        return named, "as --model says"
    if usual and usual != own:
        return usual, "bide's usual model" + (f"; the snapshot's was {own}" if own else "")
    if own:
        return own, "the snapshot's own"
    problem = (
        f"bide has no counterpart of its provider {shown(provider)}" if provider and model else "it names no model"
    )
    raise Refusal(f"{problem}. Choose one with --model or BIDE_MODEL, such as openai-chat:NAME.")


def missing_variable(name: str, env: Mapping[str, str]) -> str | None:
    """The variable, usually a key, without which this model cannot be used."""
    variables = _VARIABLES.get(split(name)[0], ())
    return variables[0] if variables and not any(map(env.get, variables)) else None


def split(name: str) -> tuple[str, str]:
    """ChatCLI's provider and model, or two blanks if it has no such provider."""
    prefix, _, model = name.partition(":")
    return (_PROVIDERS[prefix], model) if prefix in _PROVIDERS else ("", "")
