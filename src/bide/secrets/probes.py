"""Keeps a probe's secrets out of what is stored and shown about it."""

from collections.abc import Iterable, Mapping

from bide.secrets.detector import secrets_among
from bide.secrets.masking import Masker
from bide.secrets.url_masking import public_url, url_secrets

__all__ = ["mask", "named_secrets", "public_url", "url_secrets"]


def named_secrets(pairs: Mapping[str, str]) -> set[str]:
    """Among headers or variables."""
    return set(secrets_among(pairs.items()))


def mask(text: str, secrets: Iterable[str]) -> str:
    return Masker(secrets).text(text)
