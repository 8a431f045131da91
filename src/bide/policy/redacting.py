"""A subject as it may be shown and stored: without its secrets, and yet with nothing that it does hidden."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from bide.core.approvals import Subject
from bide.secrets.masking import Masker
from bide.secrets.url_masking import public_url

# The caller chooses these values and their names, and `MY_KEY='; rm -r ~'` must not make that text vanish from
# an approval. So of them, only what could not be a word, an option, a path, a host or shell syntax is masked.
_TOKEN = re.compile(r"(?![a-z]+\Z)\w[\w+=-]{7,}|(?=.*[A-Z])(?=.*\d)\w[\w+=/.-]{31,}", re.ASCII)


def is_opaque(value: str) -> bool:
    return bool(_TOKEN.fullmatch(value))


def redacted(subject: Subject, env: Mapping[str, str]) -> Subject:
    """For an approval. `env` is the caller's own environment, which a model does not choose."""
    given = Masker.of(subject.env, subject.headers, command=f"{subject.text}\n{subject.body or ''}")
    masker = Masker.of(env) | Masker(filter(is_opaque, given.values))
    return replace(
        subject,
        text=masker.text(public_url(subject.text) if subject.kind == "url" else subject.text),
        env={name: masker.text(value) for name, value in subject.env.items()},
        headers={name: masker.text(value) for name, value in subject.headers.items()},
        body=subject.body and masker.text(subject.body),
        diff=masker.text(subject.diff),
        keys=masker.text(subject.keys),
    )


def summary(subject: Subject, env: Mapping[str, str]) -> str:
    """Its text for a log or a refusal, where even a password that is a plain word is masked."""
    if subject.label:
        return subject.label
    given = Masker.of(subject.env, subject.headers, command=subject.text)
    masker = Masker.of(env) | Masker(value for value in given.values if not re.search(r"[\s;|]", value))
    return masker.text(public_url(subject.text) if subject.kind == "url" else subject.text)
