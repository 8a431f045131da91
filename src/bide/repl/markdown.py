"""Markdown that arrives in pieces. Lines go to the transcript once nothing that follows can change them."""

from collections.abc import Iterator
from itertools import groupby
from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich import markdown
from rich.color import ColorSystem
from rich.console import Console, ConsoleOptions, RenderResult
from rich.padding import Padding
from rich.segment import Segment
from rich.syntax import Syntax
from rich.table import Table
from rich.theme import Theme

from bide.core.cleaning import visible
from bide.core.style import wants_colour

# What looks like HTML or a link definition is text: rich would drop it unseen.
_PARSER = (
    MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable(["reference", "lheading"])
)
_THEME = Theme(
    {
        "markdown.code": "cyan",
        "markdown.block_quote": "italic",
        "markdown.table.border": "dim",
        "markdown.table.header": "bold",
        **{f"markdown.h{level}": "bold" for level in range(2, 7)},
    }
)
_DEEPEST = 16  # past its limit on nesting, the parser drops text
_LONGEST_BLOCK = 20_000  # characters: a block is rendered again for every frame


class _Heading(markdown.Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _Code(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = Syntax(str(self.text).rstrip(), self.lexer_name, theme="ansi_dark", word_wrap=True)
        yield Padding(code, (0, 0, 0, 2))


class _Table(markdown.TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            if isinstance(table, Table):
                table.show_edge = False
                for column in table.columns:
                    column.overflow = "fold"
            yield table


class _Block(markdown.Markdown):
    elements: ClassVar = markdown.Markdown.elements | {
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
        "table_open": _Table,
    }

    def __init__(self, tokens: list[Token]) -> None:
        super().__init__("", hyperlinks=False)  # so that a link shows where it leads
        self.parsed = tokens
        for token in tokens:
            if token.type == "fence" and len(token.info.split()) > 1:  # more than a language's name
                token.content = f"{token.info.strip()}\n{token.content}"
            for child in token.children or ():
                child.type = "hardbreak" if child.type == "softbreak" else child.type
                child.content = visible(child.content)  # an entity can spell a control character


class Stream:
    """One reply."""

    def __init__(self) -> None:
        self._open = ""  # the source of the last block, which may yet grow
        self._given = 0  # how many of its lines are in the transcript
        self._width = 0  # those lines were wrapped to this
        self._first = True

    def add(self, piece: str) -> None:
        self._open += visible(piece.replace("\r", ""))

    def take(self, width: int, keep: int | None) -> tuple[list[str], list[str]]:
        """The lines that are settled, and at most `keep` that are not. None says that the reply is over."""
        source = self._open.split("\n")
        blocks = list(_blocks(self._open))
        # Half a line can look like the start of a block, as "2" does after a list.
        last = max((n for n, (start, _) in enumerate(blocks) if start < len(source) - 1), default=0)
        ends = [*(start for start, _ in blocks[1:]), len(source)]
        settled: list[str] = []
        unsettled: list[str] = []
        for number, (start, tokens) in enumerate(blocks):
            self._width = self._width if self._given else width
            lines = _render(tokens, source[start : ends[number]], self._width)
            lines = lines if self._first and not unsettled else ["", *lines]
            if keep is None or number < last:
                settled += lines[self._given :]
                self._given, self._first = 0, False
            else:
                unsettled += lines if unsettled else lines[self._given :]
        if keep is None or not blocks:
            return settled, []
        start, tokens = blocks[last]
        self._open = "\n".join(source[start:])
        # A table's columns move as it grows.
        if len(unsettled) > keep and last == len(blocks) - 1 and tokens[0].type != "table_open":
            settled += unsettled[:-keep]
            self._given += len(unsettled) - keep
        return settled, unsettled[-keep:]

    @property
    def pause(self) -> float:
        """Seconds to leave between frames, so that a huge block cannot keep the keyboard waiting."""
        return 0.05 + len(self._open) / _LONGEST_BLOCK


def _blocks(source: str) -> Iterator[tuple[int, list[Token]]]:
    """Each top-level block, with the line that it starts on."""
    block: list[Token] = []
    for token in _PARSER.parse(source):
        block.append(token)
        if token.level == 0 and token.nesting <= 0:
            yield (block[0].map or [0])[0], block
            block = []


def _render(tokens: list[Token], source: list[str], width: int) -> list[str]:
    if max(token.level for token in tokens) > _DEEPEST or _loses_cells(tokens, source):
        return "\n".join(source).rstrip().split("\n")
    console = Console(width=max(width, 20), theme=_THEME, color_system="standard", emoji=False, highlight=False)
    lines = [_painted(line) for line in console.render_lines(_Block(tokens), pad=False)]
    return "\n".join(lines).strip("\n").split("\n")


def _loses_cells(tokens: list[Token], source: list[str]) -> bool:
    """A row with more cells than the header is cut short, as one is that has a pipe in its code."""
    if tokens[0].type != "table_open":
        return False
    bars = [line.replace("\\|", "").strip().strip("|").count("|") for line in source]
    return max(bars) > bars[0]


def _painted(line: list[Segment]) -> str:
    while line and not line[-1].text.strip():
        line.pop()
    runs = [(style, "".join(part.text for part in parts)) for style, parts in groupby(line, lambda part: part.style)]
    runs[-1:] = [(style, text.rstrip()) for style, text in runs[-1:]]
    coloured = wants_colour()
    return "".join(
        style.render(text, color_system=ColorSystem.STANDARD) if style and coloured else text for style, text in runs
    )
