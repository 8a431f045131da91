"""Tab: commands, their options, tokens, session ids, conversations and file names."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document

from bide.client.sync import Client
from bide.core.cleaning import visible
from bide.core.errors import BideError
from bide.protocol import conversation_ops
from bide.repl.slash import OWN_COMMANDS

# Given the words so far and the one being typed, what could come next, each with its description.
Offers = Callable[[list[str], str], dict[str, str]]


class PromptCompleter(Completer):
    """It asks the daemon, so run it in a thread."""

    def __init__(self, commands: Mapping[str, str], offers: Offers) -> None:
        self._commands = {name: about for name, (_, about) in OWN_COMMANDS.items()}
        self._commands |= {name: about for name, about in commands.items() if name not in OWN_COMMANDS}
        self._offers = offers

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        typed = document.text_before_cursor
        current = typed.split()[-1] if typed[-1:].strip() else ""
        found: dict[str, str] = {}
        if typed.startswith("/"):
            with suppress(BideError):
                found = self._for_command(typed[1 : len(typed) - len(current)].split(), current)
        matches = [word for word in found if word.startswith(current) and word.isprintable()]
        for word in matches:
            about = visible(" ".join(found[word][:100].split()))
            escaped = re.sub(r"""[ '"\\]""", r"\\\g<0>", word)  # a title may be several words
            yield Completion(escaped + " " * (len(matches) == 1), -len(current), word, about)
        if current and not matches:
            current = current.removeprefix("@")
            for path in PathCompleter(expanduser=True).get_completions(Document(current), complete_event):
                if path.text.isprintable():
                    folder = os.path.isdir(os.path.expanduser(current + path.text))
                    yield Completion(path.text + "/" * folder, display=visible(path.display_text))

    def _for_command(self, before: list[str], current: str) -> dict[str, str]:
        match before:
            case []:
                return {f"/{name}": about for name, about in self._commands.items()}
            case ["help"]:
                return self._commands
            case ["switch" | "continue" | "show" | "stop" | "diff" | "cost"]:
                with Client() as client:
                    views = client.send(conversation_ops.recent())
                return {view["id"]: f"{view['state']}: {view['title']}" for view in views}
            case [name, *rest] if name not in OWN_COMMANDS or (name == "agent" and [*rest, current][0][:1] == "-"):
                return self._offers(before, current)
        return {}
