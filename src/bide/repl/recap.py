"""Tells the user of conversations that they were not watching."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from bide.agent.console import brief, here, replay
from bide.agent.conversation import read
from bide.client.aio import AsyncClient
from bide.core.cleaning import visible
from bide.core.journal import Entry, Replied, Said
from bide.core.times import span
from bide.core.width import fit
from bide.protocol import conversation_ops, policy_ops, status_ops
from bide.protocol.approval_text import approval_text
from bide.protocol.conversation_ops import ConversationView
from bide.protocol.prompt_ops import RecentConversation
from bide.repl import changes
from bide.repl.console import PromptConsole
from bide.repl.screen import size

if TYPE_CHECKING:
    from bide.agent.cost import Cost

_TRANSCRIPTS = 3
_ENTRIES = 40
_EARLIER_DIFF_LINES = 120
_QUESTIONS = 5
_STATES = {"idle": "finished", "approval": "needs you", "running": "working"}


def label(view: ConversationView) -> str:
    return f'{view["id"]} "{fit(visible(view["title"]), 24)}"'


def is_news(view: RecentConversation) -> bool:
    """Whether it has got somewhere with nobody watching."""
    return view["seen"] < view["length"] and view["state"] != "running" and not (view["held"] or view["ready"])


async def meanwhile(client: AsyncClient, console: PromptConsole, views: list[RecentConversation]) -> None:
    """On opening. What is shown here is not shown again."""
    news = [view for view in views if is_news(view)]
    if news:
        console.put("\nWhile you were away:", "bold")
    if len(news) > _TRANSCRIPTS:
        listing(console, news[_TRANSCRIPTS:], None)
    for earlier in reversed(news[:_TRANSCRIPTS]):
        view, entries = await read(client, earlier["id"], masked=True)
        transcript(console, view, entries, max(view["seen"], len(entries) - _ENTRIES))
    if waiting := [view for view in views if view["state"] in ("parked", "approval") and view not in news]:
        console.put("\nStill waiting:", "bold")
        listing(console, waiting, None)
    if news or waiting:
        console.remark("/switch ID brings one to the front, and /diff ID shows its edits.")
    await _open_questions(client, console)
    await console.shown()
    for view in news:
        await client.send(conversation_ops.seen(id=view["id"], length=view["length"]))


async def _open_questions(client: AsyncClient, console: PromptConsole) -> None:
    """Anybody's, and each time that the prompt opens."""
    approvals = await client.send(policy_ops.approvals())
    board = await client.send(status_ops.overview(limit=_QUESTIONS))
    others = [item for item in board["needsYou"] if item["kind"] in ("session", "park", "schedule")]
    if approvals or others:
        console.put("\nNeeds you:", "bold")
    for approval in approvals[:_QUESTIONS]:
        console.put(f"{visible(approval['owner'])} asks to {approval_text(approval)}", "yellow")
        console.remark(f"/approve {approval['id']} or /deny {approval['id']}")
    for item in others:
        console.put(fit(visible(f"{item['title']}: {item['detail']}").splitlines()[0], size().columns - 1), "yellow")
        console.remark(item["action"].replace("bide ", "/", 1))
    if board["counts"]["needsYou"] > _QUESTIONS:
        console.remark("/status lists them all.")


def spending(console: PromptConsole, view: ConversationView, spent: "Cost") -> None:
    tokens, requests = view["tokens"], f"{spent.requests:,} request{'s' * (spent.requests != 1)}"
    console.put(f"{requests}: {tokens['input']:,} tokens in ({tokens['cached']:,} cached), {tokens['output']:,} out.")
    console.put(f"The next request carries about {tokens['context']:,}.")
    if spent.dollars or not spent.unpriced:
        console.put(f"About ${spent.dollars:.{2 if spent.dollars >= 1 else 4}f}, at list prices.")
    if spent.unpriced:
        console.remark(f"No price is known for {', '.join(sorted(spent.unpriced))}.")


def recent(console: PromptConsole, view: ConversationView, entries: Sequence[Entry]) -> None:
    """Enough to pick up the thread: what is unseen, and at least from the user's last message on."""
    spoke = max((number for number, entry in enumerate(entries) if isinstance(entry, Said)), default=0)
    transcript(console, view, entries, max(min(view["seen"], spoke), len(entries) - _ENTRIES))


def transcript(console: PromptConsole, view: ConversationView, entries: Sequence[Entry], start: int) -> None:
    head = fit(f"── {view['id']} · {_state(view)} · {visible(view['title'])} ", size().columns - 4)
    console.put("\n" + fit(head + "─" * size().columns, size().columns).removesuffix("…"), "bold")
    if view["cwd"] != here():
        console.remark(f"It works in {view['cwd']}.")
    if start > view["seen"]:
        console.remark(f"… /show {view['id']} prints what came before.")
        if earlier := changes.edits(entries[view["seen"] : start]):
            console.remark("It made these edits then:")
            changes.show(console, earlier, _EARLIER_DIFF_LINES)
    replay(entries, console, start)
    if view["state"] == "stopped":
        console.notice(f"It stopped: {view['reason'].rstrip('.')}.")


def outcome(console: PromptConsole, view: ConversationView, entries: Sequence[Entry]) -> None:
    """How a run ended, in a few lines."""
    name, last = label(view), entries[-1] if entries else None
    match view["state"]:
        case "idle":
            console.prose(f"✓ {name} finished. /switch {view['id']} shows it.", "green")
            if isinstance(last, Replied) and last.text:
                console.prose(brief(last.text), "dim")
        case "approval":
            console.notice(f"? {name} needs an approval. /switch {view['id']} asks it.")
            console.ring()
        case "parked":
            console.notice(f"⏸ {name} has parked. /switch {view['id']} shows it.")
        case "stopped":
            console.prose(f"✗ {name} stopped: {visible(view['reason']).rstrip('.')}.", "red")
            console.ring()


def listing(console: PromptConsole, views: Sequence[ConversationView], front: str | None) -> None:
    for view in views:
        ago = (datetime.now(UTC) - datetime.fromisoformat(view["updatedAt"])).total_seconds()
        when = f"{span(round(ago))} ago" if ago >= 1 else "now"
        mark = "*" if view["id"] == front else " "
        row = f"{mark} {view['id']}  {_state(view):<12}  {view['mode']:<5}  {when:<10}  {visible(view['title'])}"
        console.put(fit(row, size().columns - 1), "bold" if view["id"] == front else None)


def _state(view: ConversationView) -> str:
    return "resume ready" if view["ready"] else _STATES.get(view["state"], view["state"])
