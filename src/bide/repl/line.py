"""The input line. It stays live while the agent works, and a question borrows it without losing what was typed."""

import asyncio
import os
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from prompt_toolkit import PromptSession
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory

T = TypeVar("T")

PROMPT = "bide> "


class _SlashCompleter(Completer):
    def __init__(self, commands: Mapping[str, str]) -> None:
        self._commands = commands

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        typed = document.text_before_cursor
        for name, description in self._commands.items():
            if typed and f"/{name}".startswith(typed):
                yield Completion(f"/{name}", -len(typed), display_meta=description)


class Line:
    def __init__(self, history_path: str, commands: Mapping[str, str], status: Callable[[], str]) -> None:
        os.close(os.open(history_path, os.O_WRONLY | os.O_CREAT, 0o600))
        self._session: PromptSession[str] = PromptSession(
            lambda: self._question or status() + PROMPT,
            history=FileHistory(history_path),
            completer=_SlashCompleter(commands),
            complete_while_typing=False,
            reserve_space_for_menu=0,
            interrupt_exception=Interrupted,
        )
        self._question = ""
        self._on_answer: Callable[[str], None] = lambda _: None
        self._draft = Document()
        self._reading = asyncio.Event()
        self._one_question = asyncio.Lock()
        buffer = self._session.default_buffer
        self._submit = buffer.accept_handler
        buffer.accept_handler = self._accept

    async def read(self) -> str:
        """Raises `Interrupted` for Ctrl-C, and EOFError for Ctrl-D."""
        draft, self._draft = (Document(), self._draft) if self._question else (self._draft, Document())
        try:
            return await self._session.prompt_async(default=draft, pre_run=self._reading.set, handle_sigint=False)
        finally:
            self._reading.clear()

    async def choose(self, question: str, answers: Mapping[str, T]) -> T:
        """Only a whole answer and Enter count, so that words meant for the draft cannot approve anything."""
        async with self._one_question:
            await self._reading.wait()
            buffer = self._session.default_buffer
            chosen: asyncio.Future[T] = asyncio.get_running_loop().create_future()

            def on_answer(text: str) -> None:
                if (word := text.strip().lower()) not in answers:
                    self._draft = Document(self._draft.text + text)  # the user was still typing their message
                elif not chosen.done():
                    print(f"{question}{word}")
                    chosen.set_result(answers[word])

            self._question, self._on_answer, self._draft = question, on_answer, buffer.document
            buffer.document = Document()
            self.refresh()
            try:
                return await chosen
            finally:
                self._question = ""
                if self._reading.is_set():
                    buffer.document, self._draft = Document(self._draft.text + buffer.text), Document()
                self.refresh()

    def restore(self, text: str) -> None:
        """Put a message that could not be sent back on the line."""
        if self._reading.is_set() and not self._question:
            self._session.default_buffer.insert_text(text)
        else:
            self._draft = Document(text + self._draft.text)

    def refresh(self) -> None:
        self._session.app.invalidate()

    def _accept(self, buffer: Buffer) -> bool:
        if not self._question:
            return bool(self._submit and self._submit(buffer))
        text, buffer.text = buffer.text, ""  # emptied first, which keeps answers out of the history
        self._on_answer(text)
        return False


class Interrupted(Exception):
    """Ctrl-C. A real KeyboardInterrupt would tear through the event loop."""
