"""The prompt's transcript, and above the line whatever is still changing: a reply's end, or a command's output."""

import asyncio
from textwrap import TextWrapper
from typing import TYPE_CHECKING

from bide.agent.console import Console, question
from bide.agent.display import Answer
from bide.core.cleaning import visible
from bide.core.style import Style, paint
from bide.core.width import fit
from bide.protocol.views import ApprovalView
from bide.repl.line import InputLine
from bide.repl.screen import size

if TYPE_CHECKING:
    from bide.repl.markdown import Stream


def live_rows() -> int:
    return max(1, min(8, size().rows // 3))


class PromptConsole(Console):
    def __init__(self, line: InputLine, *, bell: bool) -> None:
        super().__init__(bell=bell)
        self.line = line
        self.live: list[str] = []
        self._screen = line.screen
        self._stream: Stream | None = None
        self._frame: asyncio.TimerHandle | None = None
        self._deferred: list[str] = []
        self._between_replies = asyncio.Event()
        self._between_replies.set()

    def put(self, text: str, style: Style | None = None, *, aside: bool = True) -> None:
        if self._stream:
            self._deferred.append(paint(text, style))  # other news does not cut into a reply
        else:
            self._write([paint(text, style)])

    def prose(self, text: str, style: Style) -> None:
        # One column is left over for a symbol that takes two.
        wrapper = TextWrapper(max(size().columns - 1, 20), break_long_words=False, break_on_hyphens=False)
        for line in text.split("\n"):
            wrapper.subsequent_indent = "" if line[:1].isalnum() else "  "
            self.put(wrapper.fill(line), style)

    async def shown(self) -> None:
        """Return once all that was put has reached the terminal."""
        await self._between_replies.wait()
        await self._screen.shown()

    def ring(self) -> None:
        if self._bell:
            self._screen.write("\a")

    def entered(self, text: str) -> None:
        self.put("\nbide> " + visible(text).replace("\n", "\n      "), "bold")

    def said(self, text: str) -> None:
        self.entered(text)

    def show_wake(self, text: str) -> None:
        self.put("")
        super().show_wake(text)

    def text(self, piece: str) -> None:
        from bide.repl.markdown import Stream  # rich would delay the first prompt

        self._stream = self._stream or Stream()
        self._stream.add(piece)
        self._between_replies.clear()
        self._frame = self._frame or asyncio.get_running_loop().call_later(self._stream.pause, self._draw)

    def replied(self, text: str) -> None:
        """Also the end of a reply that broke off."""
        if self._frame:
            self._frame.cancel()
        stream, self._stream, self._frame, self.live = self._stream, None, None, []
        deferred, self._deferred = self._deferred, []
        self._between_replies.set()
        self._write([*(stream.take(size().columns - 1, None)[0] if stream else ()), *deferred])

    def notice(self, text: str) -> None:
        first, *more = visible(text).split("\n")
        self.prose(first, "yellow")
        if more:
            self.put("\n".join(more), "yellow")  # these may be commands to copy

    def remark(self, text: str) -> None:
        self.prose(visible(text), "dim")

    def glimpse(self, output: str) -> None:
        """The last lines of the command that is running."""
        lines = [fit(f"  {visible(line).expandtabs()}", size().columns - 1) for line in output.splitlines()]
        self.live = [paint(line, "dim") for line in lines[-live_rows() :]]
        self._screen.refresh()

    async def ask(self, approval: ApprovalView) -> Answer | None:
        self.show_approval(approval)
        self.ring()
        return await self.line.choose(*question(approval))

    def _draw(self) -> None:
        self._frame = None
        if self._stream:
            settled, self.live = self._stream.take(size().columns - 1, live_rows())
            self._write(settled)

    def _write(self, lines: list[str]) -> None:
        if lines:
            self._screen.write("\n".join(lines) + "\n")
        self._screen.refresh()
