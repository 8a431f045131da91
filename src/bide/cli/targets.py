"""Works out from its spelling what a word asks to wait for."""

import os
import re
import time
from collections.abc import Callable

from bide.cli.show import Json
from bide.core.errors import Refusal, shown
from bide.core.times import parse_duration, parse_when

FORMS = "a duration (5m), a time (02:00), a URL, HOST:PORT, :PORT, ./path or an id"
_ADDRESS = re.compile(r"(?:tcp:(?://)?|tcp(?=:))?(\[[0-9A-Fa-f:.%\w]+\]|[\w.-]*):([0-9]{1,5})([/?].*)?", re.ASCII)
_CLOCK = re.compile(r"[0-9]{1,2}:[0-9]{2}")
_PATH = re.compile(r"\.{1,2}([/\\]|$)|~[/\\]")


def by_spelling(word: str) -> Json | None:
    """The condition for a URL, an address or a path, none of which could be an id or a time."""
    if re.match(r"https?://", word, re.IGNORECASE):
        return {"mode": "for_url", "url": word}
    if _PATH.match(word) or os.path.isabs(word):
        return {"mode": "for_file", "path": word}
    if word.startswith("file:"):
        return {"mode": "for_file", "path": word.removeprefix("file:").removeprefix("//")}
    if (address := _ADDRESS.fullmatch(word)) and not _CLOCK.fullmatch(word) and not is_time(word):
        if address[3]:
            return {"mode": "for_url", "url": whole_url(word)}
        return {"mode": "for_port", "host": address[1] or "localhost", "port": int(address[2])}
    return None


def by_time(text: str) -> Json | None:
    if re.fullmatch("[0-9]{4,5}", text):
        clock = f", {text[:2]}:{text[2:]} for the time" if re.fullmatch("([01][0-9]|2[0-3])[0-5][0-9]", text) else ""
        raise Refusal(f"{shown(text)} could mean several things. Write :{text} for the port{clock}, or {text}s.")
    if is_duration(text) and not re.fullmatch("[0-9]{6,}", text):
        return {"mode": "delay", "duration": text}
    if is_time(text) or re.search(r"[0-9]:[0-9]{2}|[0-9]{4}-[0-9]|^next ", text):  # the daemon says what is wrong
        return {"mode": "until", "when": text}
    return None


def joined(words: list[str]) -> list[str]:
    """`friday 17:00` and `5 minutes` are one target each, and `5m 10m` is two."""
    words = words[1:] if words[1:] and words[0] in ("for", "until") else words
    text = " ".join(words)
    return [text] if not all(map(is_duration, words)) and (is_time(text) or words[0] == "next") else words


def whole_url(url: str) -> str:
    """With the scheme that a browser would assume."""
    if not (found := re.fullmatch(r"(\[[^\]]+\]|[\w.-]*)(:[0-9]+)?([/?#].*)?", url.strip(), re.ASCII | re.DOTALL)):
        return url
    hostname, port = found[1] or "localhost" * bool(found[2]), found[2] or ""
    local = hostname == "localhost" or bool(re.fullmatch(r"[0-9.]+|\[.*", hostname))
    if not (local or port or "." in hostname.strip(".")):
        return url
    secure = port in (":443", ":8443") or not (port or local)
    return f"{'https' if secure else 'http'}://{hostname}{port}{found[3] or ''}"


def is_duration(text: str) -> bool:
    return _reads(lambda: parse_duration(text, ""))


def is_time(text: str) -> bool:
    return _reads(lambda: parse_when(text, time.time(), "UTC", ""))


def _reads(parse: Callable[[], float]) -> bool:
    try:
        parse()
    except Refusal:
        return False
    return True
