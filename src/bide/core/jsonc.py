"""Reads and edits JSON that may have comments and trailing commas. An edit leaves the rest of its text as it is."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

_BLANK = re.compile(r"(?:[\s\ufeff]+|//[^\n]*|/\*.*?\*/)*", re.DOTALL)
_DECODER = json.JSONDecoder(strict=False)


@dataclass
class _Node:
    start: int
    end: int
    value: Any
    members: dict[str, tuple[int, "_Node"]] = field(default_factory=dict)  # each with where its key starts


def read(text: str) -> Any:
    """Any one value. Raises json.JSONDecodeError."""
    return _document(text).value


def load(text: str) -> dict[str, Any]:
    """Raises ValueError unless the text is an object, or empty."""
    value: dict[str, Any] = _root(_started(text)).value
    return value


def put(text: str, path: Sequence[str], value: Any) -> str:
    """Set a value, making the objects that lead to it."""
    text = _started(text)
    node = _root(text)
    for depth, key in enumerate(path):
        if not isinstance(node.value, dict):
            raise ValueError(f'"{".".join(path[:depth])}" is not an object')
        if key not in node.members:
            for inner in reversed(path[depth + 1 :]):
                value = {inner: value}
            return _insert(text, node, key, value)
        node = node.members[key][1]
    if node.value == value:
        return text
    return text[: node.start] + _spelt(value, _indent(text, node.start)) + text[node.end :]


def drop(text: str, path: Sequence[str]) -> str:
    """Remove a value, and the objects that it leaves empty."""
    node = parent = _root(_started(text))
    for key in path:
        if key not in node.members:
            return text
        parent, (start, node) = node, node.members[key]
    after = _skip(text, node.end)
    head, tail = text[:start].rstrip(" \t"), text[node.end :]
    if text[after] == ",":
        tail = text[node.end : after] + text[after + 1 :]
    elif earlier := [other.end for _, other in parent.members.values() if other.end < start]:
        comma = _skip(text, max(earlier))
        head = head[:comma] + head[comma + 1 :]
    if head.endswith("\n") and (blank := re.match(r"[ \t]*\r?\n", tail)):
        tail = tail[blank.end() :]
    elif head.endswith("\n"):
        tail = tail.lstrip(" \t")
        head += _indent(text, start)
    text = head + tail
    if not (emptied := re.compile(r"\{\s*\}").match(text, parent.start)):
        return text
    return drop(text, path[:-1]) if len(path) > 1 else text[: parent.start] + "{}" + text[emptied.end() :]


def _insert(text: str, parent: _Node, key: str, value: Any) -> str:
    """It goes first, where no other line needs a comma."""
    outer, at = _indent(text, parent.start), parent.start + 1
    first = min((start for start, _ in parent.members.values()), default=None)
    indent = _indent(text, first) if first and "\n" in text[at:first] else outer + "  "
    member = f"\n{indent}{json.dumps(key)}: {_spelt(value, indent)}{',' if first else ''}"
    if rest_of_line := re.compile(r"[ \t]*(//[^\r\n]*)?(?=\r?\n)").match(text, at):
        at = rest_of_line.end()
    else:
        member += f"\n{indent if first else outer}"
    return text[:at] + (member.replace("\n", "\r\n") if "\r\n" in text else member) + text[at:]


def _spelt(value: Any, indent: str) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False).replace("\n", f"\n{indent}")


def _indent(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _started(text: str) -> str:
    return text if _skip(text, 0) < len(text) else (f"{text}\n" if text.strip() else "") + "{}\n"


def _skip(text: str, at: int) -> int:
    blank = _BLANK.match(text, at)
    assert blank
    return blank.end()


def _document(text: str) -> _Node:
    node = _parse(text, _skip(text, 0))
    if (end := _skip(text, node.end)) < len(text):
        raise json.JSONDecodeError("Extra data", text, end)
    return node


def _root(text: str) -> _Node:
    node = _document(text)
    if not isinstance(node.value, dict):
        raise ValueError("it is not one JSON object")
    return node


def _parse(text: str, start: int) -> _Node:
    closer = {"{": "}", "[": "]"}.get(text[start : start + 1])
    if not closer:
        value, end = _DECODER.raw_decode(text, start)
        return _Node(start, end, value)
    node, at = _Node(start, start, {} if closer == "}" else []), _skip(text, start + 1)
    while not text.startswith(closer, at):
        item = _parse(text, at)
        if closer == "]":
            node.value.append(item.value)
        else:
            key, colon = item.value, _skip(text, item.end)
            if not isinstance(key, str) or not text.startswith(":", colon):
                raise json.JSONDecodeError("Expecting a name and a colon", text, colon if isinstance(key, str) else at)
            item = _parse(text, _skip(text, colon + 1))
            node.value[key], node.members[key] = item.value, (at, item)
        at = _skip(text, item.end)
        if text.startswith(",", at):
            at = _skip(text, at + 1)
        elif not text.startswith(closer, at):
            raise json.JSONDecodeError(f"Expecting a comma or {closer}", text, at)
    node.end = at + 1
    return node
