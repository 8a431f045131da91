"""Takes what the user says to the conversation in front. Nothing that was entered is dropped."""

import asyncio

from bide.agent.replies import USAGE_LIMIT
from bide.core.errors import Refusal
from bide.protocol import job_ops
from bide.repl.tab import Tab, first_of
from bide.repl.tabs import Tabs

_QUESTION = "Leave a [n]ote, [s]end it now, [c]ancel the park, or new [t]ask? "
_ANSWERS = {word: meaning for meaning in ("note", "send", "cancel", "task") for word in (meaning, meaning[0])}


async def send(tabs: Tabs, text: str, moving_on: asyncio.Event) -> None:
    """`moving_on` says that the user is not going to answer a question about this message."""
    tab = tabs.front or await tabs.begin(text)
    await tabs.changes.until("", lambda: tab.conversation.state != "parked" or tab.asking or not tab.in_turn, None)
    # In a park for a usage limit, a message is the way to try again now.
    if tab.conversation.state != "parked" or tab.asking or tab.conversation.view["reason"] == USAGE_LIMIT:
        await _tell(tabs, tab, text)
        return
    # The wake must not set the agent going before it has this message, which may be "don't deploy".
    async with tab.pause:
        token = tab.conversation.view["awaiting"] or ""
        choice = "note" if tab.noted == token else await _choose(tabs, tab, moving_on)
        if choice == "task":
            tabs.set_aside()
        elif choice == "note" and await _leave_note(tabs, tab, token, text):
            return
        else:
            if choice == "cancel":
                await tab.stop()
                tabs.console.remark("The park is cancelled, and so is whatever was approved ahead.")
            await _tell(tabs, tab, text)
            return
    await _tell(tabs, await tabs.begin(text), text)


async def _choose(tabs: Tabs, tab: Tab, moving_on: asyncio.Event) -> str:
    """With no answer, the message goes with the wake."""
    choice = "note"

    async def ask() -> None:
        nonlocal choice
        choice = await tabs.console.line.choose(_QUESTION, _ANSWERS)

    tabs.console.remark("The agent is parked. It reads a note when it wakes.")
    await first_of(ask(), tab.due.wait(), moving_on.wait())
    return choice


async def _leave_note(tabs: Tabs, tab: Tab, token: str, text: str) -> bool:
    try:
        await tab.conversation.client.send(job_ops.add_note(token=token, text=text))
    except Refusal:  # it is too long for a note, or the park is over
        return False
    tab.noted = token
    tabs.console.remark("It will read that when it wakes. /stop cancels the park; /new starts a task.")
    return True


async def _tell(tabs: Tabs, tab: Tab, text: str) -> None:
    working = tab.working
    await tab.tell(text)
    if working:
        tabs.console.remark("It will read that after this step. Esc interrupts.")
