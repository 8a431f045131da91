"""The input line. It stays live while the agent works, and a question borrows it without touching the draft."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol, TypeVar

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completer
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, has_focus, is_searching
from prompt_toolkit.formatted_text import ANSI, StyleAndTextTuples, fragment_list_to_text, fragment_list_width
from prompt_toolkit.history import History
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import AnyContainer, ConditionalContainer, Dimension, HSplit, Layout, Window
from prompt_toolkit.layout.controls import BufferControl, FormattedTextControl
from prompt_toolkit.layout.menus import CompletionsMenu
from prompt_toolkit.widgets import SearchToolbar

from bide.agent.console import QUIET_SECONDS
from bide.core.cleaning import visible
from bide.core.style import paint
from bide.repl.screen import PromptScreen, size
from bide.system import terminal

T = TypeVar("T")

_TOO_EARLY = "That was typed before the question was ready, so it does not count.\n"


class Surroundings(Protocol):
    def prefix(self) -> StyleAndTextTuples: ...
    def status(self, width: int) -> StyleAndTextTuples: ...
    def live(self) -> list[str]: ...
    def interrupt(self) -> bool:
        """Esc or Ctrl-C. Returns whether there was anything to interrupt."""

    def can_interrupt(self) -> bool: ...
    def say_how_to_leave(self) -> None: ...


@dataclass
class _Question:
    text: str
    words: frozenset[str]
    answer: "asyncio.Future[str]"
    over_draft: bool  # something had been typed when it came
    shown: bool = False  # what it asks about has been on the terminal for a moment
    open: bool = False  # it has the keyboard


class InputLine:
    def __init__(self, history: History, completer: Completer, around: Surroundings) -> None:
        self._around = around
        self._entered: asyncio.Queue[str | None] = asyncio.Queue()
        self._question: _Question | None = None
        self._one_question = asyncio.Lock()
        self._activity = asyncio.Event()
        self._draft = Buffer(history=history, completer=completer, complete_while_typing=False)
        self._draft.on_text_changed += lambda _: self._drop_restored_for_a_command()
        self._restored = ""  # a message that was put back, until the line is edited
        self._reply = Buffer(multiline=False)
        self._asking = Condition(lambda: bool(self._question and self._question.open))
        self.screen = PromptScreen(self._layout(), self._keys(), self._plain)
        self.screen.on_end = self.end
        self.screen.app.key_processor.after_key_press += lambda _: self._activity.set()

    async def read(self) -> str | None:
        """The next thing entered, or None when the user leaves."""
        return await self._entered.get()

    def end(self) -> None:
        self._entered.put_nowait(None)

    async def choose(self, text: str, answers: Mapping[str, T]) -> T:
        """Ask, and take only keys that are meant for the question.

        It gets the keyboard once it has been seen, the line is empty and typing has paused. Until then keys go to the
        draft, and with a draft only Tab moves to the question: no pause proves that a sentence is over.
        """
        async with self._one_question:
            answer = asyncio.get_running_loop().create_future()
            question = self._question = _Question(text, frozenset(answers), answer, bool(self._draft.text))
            opening = asyncio.create_task(self._open_when_quiet(question))
            try:
                return answers[await question.answer]
            finally:
                opening.cancel()
                # Answered elsewhere, perhaps while a message was being typed here.
                begun = "" if self._reply.text.strip().lower() in answers or self._draft.text else self._reply.text
                self._give_keyboard(to_question=False)
                self._draft.insert_text(begun)
                self._question = None

    def restore(self, text: str) -> None:
        """Put a message that was not sent back on the line, ahead of whatever has been typed since."""
        if self._draft.text.startswith("/"):
            return  # it would spoil the command, and Up still brings it back
        self._draft.document = Document("\n".join(filter(None, [text, self._draft.text])))
        self._restored = text if self._draft.text == text else ""
        self._activity.set()

    def _drop_restored_for_a_command(self) -> None:
        restored, self._restored = self._restored, ""
        if restored and self._draft.text.startswith(f"{restored}/"):
            self._draft.document = Document(self._draft.text.removeprefix(restored))

    async def _open_when_quiet(self, question: _Question) -> None:
        while True:
            await self.screen.shown()
            self._activity.clear()
            await asyncio.sleep(QUIET_SECONDS)
            unread = terminal.has_input()  # this process may have been too busy to read them
            if unread or self.screen.lent:
                continue
            question.shown = True
            if not (self._activity.is_set() or self._draft.text or self.screen.app.layout.is_searching):
                self._give_keyboard(to_question=True)
            self.screen.refresh()
            await self._activity.wait()

    def _give_keyboard(self, *, to_question: bool) -> None:
        if self._question and self._question.open != to_question:
            self._question.open = to_question
            self._reply.reset()
            self.screen.app.layout.focus(self._reply if to_question else self._draft)
        self.screen.refresh()

    def _submit(self) -> None:
        text, question = self._draft.text, self._question
        hasty = bool(question and not question.over_draft and text.strip().lower() in question.words)
        self._draft.reset(append_to_history=not hasty)
        if hasty:
            self.screen.write(paint(_TOO_EARLY, "dim"))
        elif text.strip():
            self._entered.put_nowait(text)

    def _answer(self, question: _Question) -> None:
        typed = self._reply.text
        self._reply.reset()
        if (word := typed.strip().lower()) in question.words:
            self.screen.write(f"{question.text}{word}\n")
            question.answer.set_result(word)
            question.shown = False
            self._give_keyboard(to_question=False)
        elif len(word) > 2 and not self._draft.text:  # a message, and not a slip of the finger
            self._give_keyboard(to_question=False)
            self._draft.text = typed
            self._submit()
        elif word:
            self.screen.write(f"{question.text}{visible(typed)}\n")

    def _tab_answers(self) -> bool:
        question = self._question
        return bool(question and question.shown and not question.open and not self._draft.text.startswith("/"))

    def _keys(self) -> KeyBindings:
        keys, draft = KeyBindings(), self._draft
        drafting = has_focus(draft)

        @keys.add("enter", filter=drafting)
        @keys.add("c-j", filter=drafting)  # what Enter becomes while the terminal is not in raw mode
        def _(event: KeyPressEvent) -> None:
            if event.data.startswith("\x1b"):  # Shift-Enter, where the terminal tells it apart
                draft.insert_text("\n")
            elif draft.complete_state and draft.complete_state.current_completion:
                draft.complete_state = None
            elif draft.document.text_before_cursor.endswith("\\"):
                draft.delete_before_cursor()
                draft.insert_text("\n")
            else:
                self._submit()

        @keys.add("escape", "enter", filter=drafting)
        def _(event: KeyPressEvent) -> None:
            draft.insert_text("\n")

        @keys.add("tab", filter=drafting)
        def _(event: KeyPressEvent) -> None:
            if self._tab_answers():
                self._give_keyboard(to_question=True)
            elif draft.complete_state:
                draft.complete_next()
            else:
                draft.start_completion(insert_common_part=True)

        @keys.add("enter", filter=self._asking)
        @keys.add("c-j", filter=self._asking)
        def _(event: KeyPressEvent) -> None:
            if self._question and not self._question.answer.done():
                self._answer(self._question)

        @keys.add("tab", filter=self._asking)
        def _(event: KeyPressEvent) -> None:
            self._give_keyboard(to_question=not draft.text)

        @keys.add("/", filter=self._asking & Condition(lambda: not draft.text and not self._reply.text))
        def _(event: KeyPressEvent) -> None:
            self._give_keyboard(to_question=False)
            draft.insert_text("/")

        # Alt with a key arrives as Esc and that key together, so an Esc with nothing behind it is the key itself.
        alone = Condition(lambda: not self.screen.app.key_processor.input_queue)
        escapable = Condition(lambda: bool(draft.complete_state) or self._around.can_interrupt())

        @keys.add("escape", filter=escapable & ~is_searching, eager=alone)
        def _(event: KeyPressEvent) -> None:
            if draft.complete_state:
                draft.cancel_completion()
            elif len(event.key_processor.key_buffer) == 1:
                self._around.interrupt()

        @keys.add("c-c", filter=~is_searching)
        def _(event: KeyPressEvent) -> None:
            if self._around.interrupt():
                return
            if not draft.text:
                self._around.say_how_to_leave()
            draft.reset(append_to_history=False)

        @keys.add("c-d", filter=Condition(lambda: draft.text in ("", self._restored) and not self._reply.text))
        def _(event: KeyPressEvent) -> None:
            self.end()

        return keys

    def _prefix(self) -> StyleAndTextTuples:
        if self._question and self._question.open:
            return [("class:question", self._question.text)]
        return self._around.prefix()

    def _line_prefix(self, number: int, wraps: int) -> StyleAndTextTuples:
        prefix = self._prefix()
        if wraps:
            return []
        return [("", " " * min(fragment_list_width(prefix), 6))] if number else prefix

    def _hint(self) -> str:
        if not (self._question and self._question.shown and self._draft.text):
            return ""
        if self._question.open:
            return "Your draft is kept. Tab goes back to it."
        return "A question is waiting." + " Press Tab to answer it: your draft is kept." * self._tab_answers()

    def _status(self) -> StyleAndTextTuples:
        return [("class:status.urgent", hint)] if (hint := self._hint()) else self._around.status(size().columns - 1)

    def _plain(self) -> str:
        text = visible((self._reply if self._asking() else self._draft).text).replace("\n", "\\n").expandtabs()
        waits = self._draft.text and self._tab_answers()
        return "[Tab to answer] " * bool(waits) + fragment_list_to_text(self._prefix()) + text

    def _layout(self) -> Layout:
        search = SearchToolbar(ignore_case=True)
        draft = BufferControl(self._draft, search_buffer_control=search.control, preview_search=True)

        def field(control: BufferControl) -> Window:
            return Window(control, get_line_prefix=self._line_prefix, wrap_lines=True, dont_extend_height=True)

        live = FormattedTextControl(lambda: ANSI("\n".join(self._around.live())))
        rows: list[AnyContainer] = [
            ConditionalContainer(Window(live, dont_extend_height=True), Condition(lambda: bool(self._around.live()))),
            ConditionalContainer(Window(height=1), Condition(lambda: not self._question)),
            ConditionalContainer(field(draft), ~self._asking),
            ConditionalContainer(field(BufferControl(self._reply)), self._asking),
            search,
            CompletionsMenu(max_height=8),
            Window(FormattedTextControl(self._status), height=1),
            Window(height=Dimension(preferred=0)),  # takes up the rows that the others have given back
        ]
        return Layout(HSplit(rows), focused_element=draft)
