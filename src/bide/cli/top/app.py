"""The screen of `bide top`: the list, and beneath it the selected item."""

import asyncio
from typing import ClassVar

from textual import work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.screen import Screen
from textual.timer import Timer
from textual.widgets import Static
from textual.widgets.option_list import Option

from bide.cli import items
from bide.cli.items import Piece
from bide.cli.show import one_line, seconds_until
from bide.cli.top import feed
from bide.cli.top.actions import ACTIONS, Action
from bide.cli.top.contents import Contents
from bide.cli.top.widgets import ItemList, LineInput, Question, content, key_hints
from bide.cli.wording import with_local_times
from bide.client.passive import NotRunning, PassiveClient
from bide.core.errors import BideError
from bide.protocol.job_text import first_line
from bide.protocol.status_ops import SECTIONS, Item, Overview, short

_HELP = """\
up, down   Choose an item. Its output, conditions or transcript is below.
enter      Show that on the whole screen, where the arrows scroll it.
tab        Move between the list and what is below it.
a          Attach to a command; Ctrl-] comes back. Or answer an approval.
d          Answer an approval.
n          Add a note to a park, or send a message to the agent.
r          Resume a park, a paused job or a stopped conversation.
k          Kill a command, park, schedule or conversation.
/          Show only the items that have some words in them.
esc        Go back, or clear the filter.
q          Leave. Everything goes on."""


class Top(App[None]):
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c", "quit", priority=True)]
    CSS = """
    * { scrollbar-size: 0 0; }
    .line, #keys { height: 1; text-wrap: nowrap; text-overflow: ellipsis; }
    #keys { dock: bottom; }
    .pane { height: 1fr; }
    #list, #list:focus { height: auto; max-height: 55%; border: none; padding: 0; background-tint: transparent; }
    #list { text-wrap: nowrap; text-overflow: clip; }
    #list > .option-list--option-disabled { color: ansi_default; text-style: bold; }
    #list > .option-list--option-highlighted { color: ansi_default; background: ansi_default; text-style: bold; }
    #filter { display: none; }
    """

    def __init__(self, owner: str | None) -> None:
        super().__init__(ansi_color=True)  # without it, NO_COLOR draws black on black
        self._owner = owner
        self.theme = "ansi-dark"  # the terminal's own colours, on its own background
        self.animation_level = "none"

    def get_default_screen(self) -> Screen[None]:
        return ListScreen(self._owner)


class ListScreen(Screen[None]):
    AUTO_FOCUS = "#list"
    # With priority, a key has its effect before the next is read. Otherwise a filter typed quickly would act as keys.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q", "leave", priority=True),
        Binding("slash", "filter", priority=True),
        Binding("escape", "back", priority=True),
        Binding("question_mark", "help", priority=True),
        *(Binding(key, f"act('{key}')", priority=True) for key in dict(ACTIONS)),
    ]

    def __init__(self, owner: str | None) -> None:
        super().__init__()
        self._client = PassiveClient(owner, actor="person")
        self._listener = feed.PassiveAsyncClient(owner, actor="person")
        self._overview: Overview | None = None
        self._items: dict[str, Item] = {}  # those in the list, by id
        self._rows: list[tuple[str | None, list[Piece]]] = []
        self._selected: Item | None = None
        self._news = asyncio.Event()
        self._ticking: Timer | None = None
        self._trouble = self._said = ""
        self._acting = False
        self._list = ItemList(id="list")
        self._filter = LineInput(id="filter", placeholder="filter", compact=True)
        self._pane = VerticalScroll(Static(id="contents"), classes="pane")

    def compose(self) -> ComposeResult:
        yield Static(id="head", classes="line")
        yield self._filter
        yield self._list
        yield Static(id="rule", classes="line")
        yield self._pane
        yield Static(id="keys")

    def on_mount(self) -> None:
        self._keep_up()

    def on_resize(self) -> None:
        self._draw()

    @work
    async def _keep_up(self) -> None:
        async for news in feed.overviews(self._listener):
            was_away = bool(self._trouble)
            if isinstance(news, BideError):
                advice = " Any bide command starts it." if isinstance(news, NotRunning) else ""
                self._trouble = f"{one_line(news).rstrip('.')}.{advice}"
            else:
                self._overview, self._trouble = news, ""
                self._news.set()
                if was_away and self._selected:
                    self._show(self._selected)
            self._draw()

    # Drawing

    def _draw(self) -> None:
        if not self._overview:
            return
        rows = self._wanted_rows(self._overview)
        if rows != self._rows:
            self._fill(rows)
        counts = items.counted(self._overview) or [Piece("nothing is running or waiting", "dim")]
        head = [Piece(self._trouble, "red")] if self._trouble else counts
        self._put("#head", content([Piece("bide", "bold"), *head], "  "))
        self._select()
        if self._ticking:
            self._ticking.stop()
        nearest = min((abs(seconds_until(item["at"])) for item in self._items.values() if item["at"]), default=None)
        if nearest is not None:  # only the times need a clock, and they count seconds for two minutes
            self._ticking = self.set_timer(1 if nearest < 150 else 30, self._draw)

    def _wanted_rows(self, overview: Overview) -> list[tuple[str | None, list[Piece]]]:
        words, rows = self._filter.value.lower().split(), list[tuple[str | None, list[Piece]]]()
        self._items = {}
        for section in SECTIONS:
            found = [item for item in overview[section] if all(word in _searched(item) for word in words)]
            self._items |= {item["id"]: item for item in found}
            left_out = overview["counts"][section] - len(overview[section])
            more = f" ({left_out:,} older ones are not {'searched' if words else 'shown'})" if left_out > 0 else ""
            if found or more:
                rows.append((None, [Piece(items.HEADINGS[section]), Piece(more, "dim")]))
            rows += [(item["id"], items.row(item, self.size.width)) for item in found]
        return rows

    def _fill(self, rows: list[tuple[str | None, list[Piece]]]) -> None:
        """The selection stays with its item. If that has gone, it goes to the first."""
        ids = [item_id for item_id, _ in rows]
        if ids == [item_id for item_id, _ in self._rows]:
            for index, (old, new) in enumerate(zip(self._rows, rows, strict=True)):
                if old != new:
                    self._list.replace_option_prompt_at_index(index, content(new[1]))
        else:
            chosen = self._highlighted()
            self._list.set_options(Option(content(row), item_id, disabled=not item_id) for item_id, row in rows)
            chosen = chosen if chosen in self._items else next(iter(self._items), None)
            self._list.highlighted = ids.index(chosen) if chosen else None
        self._rows = rows

    def _highlighted(self) -> str | None:
        return option.id if (option := self._list.highlighted_option) else None

    def _select(self) -> None:
        before, item = self._selected, self._items.get(self._highlighted() or "")
        self._selected = item
        if item and (not before or before["id"] != item["id"]):
            self._put("#contents", Content())
            self._show(item)
        elif not item:
            self.workers.cancel_group(self, "contents")
            hint = "Nothing matches." if self._filter.value else "`bide run CMD` starts something."
            self._put("#contents", content([Piece(hint, "dim")]))
        title = f" {short(item['id'])} {one_line(with_local_times(first_line(item['detail'])))} " if item else ""
        self._put("#rule", content([Piece(items.padded(f"──{title}", self.size.width, "─"), "dim")]))
        keys = {key: action.name for key, action in ACTIONS if item and action.applies(item)}
        keys |= {"enter": "open", "/": "filter"} if self._list.display else {"esc": "back"}
        hints = key_hints(keys | {"?": "help", "q": "quit"})
        self._put("#keys", content([Piece(self._said, "yellow")]) if self._said else hints)

    def _put(self, selector: str, text: Content) -> None:
        line = self.query_one(selector, Static)
        if not (isinstance(line.content, Content) and line.content.is_same(text)):
            line.update(text)

    @work(exclusive=True, group="contents")
    async def _show(self, item: Item) -> None:
        """Until another is selected."""
        contents, first = Contents(self._client, item), True

        async def read() -> None:
            nonlocal first
            lines = await asyncio.to_thread(contents.read, self._selected or item)
            at_end = self._pane.scroll_y >= self._pane.max_scroll_y
            self._put("#contents", content(lines, "\n"))
            if item["kind"] in ("session", "conversation") and (first or at_end):
                self._pane.scroll_end(animate=False)
            elif first:
                self._pane.scroll_home(animate=False)
            first = False

        await asyncio.sleep(0.05)  # an arrow key may be held down
        try:
            if item["kind"] == "session":
                async for _ in feed.output_events(self._listener, item["id"]):
                    await read()
                return
            while True:
                self._news.clear()
                await read()
                await self._news.wait()
        except NotRunning:
            pass  # what was shown stays, until the daemon is back
        except BideError as error:
            self._put("#contents", content([Piece(str(error), "dim")]))

    # Keys

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action == "back" or self.focused is not self._filter

    def action_leave(self) -> None:
        self.app.exit()

    def on_key(self) -> None:
        if self._said:
            self._said = ""
            self._select()

    def on_option_list_option_highlighted(self) -> None:
        if self._highlighted() == next(iter(self._items), None):
            self._list.scroll_home(animate=False)  # so that its heading shows too
        self._select()

    def on_option_list_option_selected(self) -> None:
        self._list.display = False
        self._pane.focus()
        self._select()

    def action_filter(self) -> None:
        self._list.display = self._filter.display = True
        self._said = ""
        self.set_focus(self._filter)

    def on_input_changed(self) -> None:
        self._draw()

    def on_input_submitted(self) -> None:
        self._filter.display = bool(self._filter.value)
        self._list.focus()

    def action_back(self) -> None:
        if self._list.display:
            self._filter.value, self._filter.display = "", False
        self._list.display, self._said = True, ""
        self.set_focus(self._list)
        self._draw()

    def action_help(self) -> None:
        self.app.push_screen(Question("Keys", _HELP, {}))

    def action_act(self, key: str) -> None:
        item = self._selected
        action = next((action for its, action in ACTIONS if its == key and item and action.applies(item)), None)
        if item and action and not self._acting:
            self._acting = True
            self._act(action, item)

    @work
    async def _act(self, action: Action, item: Item) -> None:
        try:
            self._said = await action.run(self.app, self._client, item)
        except BideError as error:
            self._said = one_line(error)
        finally:
            self._acting = False
        self._select()


def _searched(item: Item) -> str:
    return " ".join([item["id"], item["kind"], item["state"], item["owner"], item["title"], item["detail"]]).lower()
