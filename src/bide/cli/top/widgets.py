"""The parts of `bide top`'s screen. Text from outside reaches them as `Content`, which is never read as markup."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.events import Key
from textual.screen import Screen
from textual.strip import Strip
from textual.widgets import Input, OptionList, Static

from bide.cli.items import Piece
from bide.core.cleaning import visible

_STYLES = {None: "", "bold": "bold", "dim": "dim"}


def content(pieces: Iterable[Piece], between: str = "") -> Content:
    parts = [
        Content.styled(visible(piece.text).expandtabs(), _STYLES.get(piece.style, f"ansi_{piece.style}"))
        for piece in pieces
    ]
    return Content(between).join(parts)


def key_hints(keys: Mapping[str, str]) -> Content:
    return Content("  ").join(content([Piece(key, "bold"), Piece(f" {does}", "dim")]) for key, does in keys.items())


class ItemList(OptionList):
    """One line to an option. The chosen one is in reverse, which needs no colour, and which CSS cannot give it."""

    def render_line(self, y: int) -> Strip:
        line = super().render_line(y)
        if not self.has_focus or self.scroll_offset.y + y != self.highlighted:
            return line
        return Strip(Content.styled(line.text, "reverse").render_segments(), line.cell_length)


class Question(Screen[str | None]):
    """Gives the key that answered it. A yes counts only once the end of the text has been on the screen."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "dismiss(None)")]

    def __init__(self, title: str, text: str, answers: Mapping[str, str]) -> None:
        super().__init__()
        self._title, self._text, self._answers = title, text, answers

    def compose(self) -> ComposeResult:
        yield Static(content([Piece(self._title, "bold")]), classes="line")
        with VerticalScroll(classes="pane"):
            yield Static(content([Piece(self._text)]))
        yield Static(key_hints({**self._answers, "esc": "back"}), id="keys")

    def on_key(self, event: Key) -> None:
        pane = self.query_one(VerticalScroll)
        if event.key not in self._answers:
            return
        event.stop()
        if event.key == "n" or (pane.size.height and pane.scroll_y >= pane.max_scroll_y):
            self.dismiss(event.key)
        else:
            pane.scroll_page_down(animate=False)
            more = content([Piece("There is more to read first.  ", "yellow")])
            self.query_one("#keys", Static).update(more + key_hints({**self._answers, "esc": "back"}))


class LineInput(Input):
    def on_mount(self) -> None:
        self.cursor_blink = False  # which would redraw twice a second


class Note(Screen[str | None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss(None)")]

    def __init__(self, title: str) -> None:
        super().__init__()
        self._title = title

    def compose(self) -> ComposeResult:
        yield Static(content([Piece(self._title, "bold")]))
        yield LineInput(compact=True)
        yield Static(key_hints({"enter": "send", "esc": "back"}), id="keys")

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.dismiss(event.value)
