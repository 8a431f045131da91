"""The terminal: a transcript that scrolls, and below it an area that is redrawn in place."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from prompt_toolkit.application import Application
from prompt_toolkit.data_structures import Size
from prompt_toolkit.key_binding import KeyBindingsBase
from prompt_toolkit.layout import Layout
from prompt_toolkit.output import ColorDepth, DummyOutput
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import Style

from bide.core.style import is_dumb, wants_colour
from bide.core.width import text_width

_STYLE = {
    "prompt": "bold",
    "state": "ansiyellow",
    "question": "bold ansiyellow",
    "status": "ansibrightblack",
    "status.urgent": "ansiyellow",
    "completion-menu": "bg:default fg:default",
    "completion-menu.completion.current": "bg:default fg:default reverse",
    "completion-menu.meta.completion": "bg:default ansibrightblack",
    "completion-menu.meta.completion.current": "bg:default fg:default",
}


def size() -> Size:
    with suppress(OSError):
        columns, rows = os.get_terminal_size(1)
        return Size(rows or 24, columns or 80)
    return Size(24, 80)


class _Output(Vt100_Output):
    """Sends each frame in one piece, so that nothing flickers and a paste never finds its brackets switched off."""

    def __init__(self) -> None:
        # Nothing asks where the cursor is: a late answer would be typed into a slash command.
        super().__init__(sys.stdout, lambda: self.frame_size, os.environ.get("TERM"), enable_cpr=False)
        self.frame_size = size()  # read once for each frame, since the window can change in the middle of one
        self.drawing = False
        self.reflowed: Callable[[], int] = lambda: 0

    def disable_bracketed_paste(self) -> None:
        if not self.drawing:
            super().disable_bracketed_paste()

    def erase_down(self) -> None:
        self.cursor_up(self.reflowed())
        super().erase_down()

    def flush(self) -> None:
        if not self.drawing:
            with suppress(OSError):  # the window has been closed, and there are still things to save
                super().flush()


class PromptScreen:
    def __init__(self, layout: Layout, keys: KeyBindingsBase, plain_line: Callable[[], str]) -> None:
        """A dumb terminal gets `plain_line` in place of the layout."""
        self.dumb = is_dumb()
        self.lent = False
        self._plain_line = plain_line
        self._plain_drawn = ""
        self._output = _Output()
        self._output.reflowed = self._reflowed_rows
        self._drawn_columns = 0
        self._unwritten: list[str] = []
        self._drawn = asyncio.Event()
        self._running: asyncio.Task[None] | None = None
        self.on_end: Callable[[], None] = lambda: None
        self.app: Application[None] = Application(
            layout,
            style=Style.from_dict(_STYLE),
            key_bindings=keys,
            output=DummyOutput() if self.dumb else self._output,
            color_depth=ColorDepth.DEPTH_4_BIT if wants_colour() else ColorDepth.DEPTH_1_BIT,
            erase_when_done=True,
            terminal_size_polling_interval=None,
            before_render=lambda _: self._before(),
            after_render=lambda _: self._after(),
        )
        self.app.ttimeoutlen = 0.15  # how long Esc may be the start of a longer key

    def write(self, text: str) -> None:
        """Add to the transcript. While the terminal is lent, this waits its turn."""
        self._unwritten.append(text)
        self.refresh()

    def clear(self) -> None:
        """The terminal's scrollback is left alone."""
        if not self.dumb:
            self.write("\x1b[H\x1b[2J")

    def refresh(self) -> None:
        self.app.invalidate()

    async def shown(self) -> None:
        """Return once all that was written has reached the terminal."""
        self._drawn.clear()
        self.refresh()
        await self._drawn.wait()

    def open(self) -> None:
        async def run() -> None:
            with suppress(EOFError, OSError):
                await self.app.run_async(handle_sigint=False, set_exception_handler=False)
                return
            self.on_end()

        self._running = asyncio.create_task(run())

    async def close(self) -> None:
        """Erase the live area, and leave the terminal as it was found."""
        if running := self._running:
            await asyncio.sleep(0)  # it may not have begun
            if self.app.future and not self.app.future.done():
                self.app.exit()
            await running
        self._running = None
        self._paint_plain("")
        self._write_out()
        self._output.flush()

    @asynccontextmanager
    async def lend(self) -> AsyncIterator[None]:
        await self.close()
        self.lent = True
        try:
            yield
        finally:
            self.lent = False
            # The command may have left a line unfinished. This wraps only then, and so keeps it from being erased.
            self._output.write_raw(" " * (size().columns - self.dumb) + "\r")
            self.open()

    def _before(self) -> None:
        self._output.drawing = True
        self._output.frame_size = size()
        # A frame can come before the signal of a resize. The renderer would then forget which rows have wrapped.
        if self._unwritten or self._output.frame_size.columns < self._drawn_columns:
            self.app.renderer.erase()
        if self._unwritten:
            self._paint_plain("")
            self._write_out()

    def _after(self) -> None:
        if self.dumb:
            self._paint_plain(self._plain_line())
        self._drawn_columns = self._output.frame_size.columns
        self._output.drawing = False
        self._output.flush()
        self._drawn.set()

    def _write_out(self) -> None:
        self._output.write_raw("".join(self._unwritten))
        self._unwritten.clear()

    def _paint_plain(self, line: str) -> None:
        """With nothing but carriage returns and spaces."""
        line, old = line[-(size().columns - 1) :], self._plain_drawn
        self._output.write_raw(line[len(old) :] if line.startswith(old) else f"\r{' ' * text_width(old)}\r{line}")
        self._plain_drawn = line

    def _reflowed_rows(self) -> int:
        """How many rows the live area has gained above the cursor, because a narrower window has wrapped it."""
        drawn, columns = self.app.renderer.last_rendered_screen, size().columns
        if not drawn or columns >= self._drawn_columns or "XTERM_VERSION" in os.environ:  # xterm cuts rows instead
            return 0
        self._drawn_columns = columns
        cursor = drawn.get_cursor_position(self.app.layout.current_window)
        rows = (drawn.data_buffer[y] for y in range(cursor.y))
        ends = [max((x for x, cell in row.items() if cell.char != " "), default=0) for row in rows]
        return sum(end // columns for end in [*ends, cursor.x])
