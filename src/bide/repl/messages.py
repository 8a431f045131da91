"""Takes what the user says to the conversation in front. Nothing that was entered is dropped."""

import asyncio

from bide.core.errors import Refusal
from bide.repl.desk import Desk
from bide.repl.seat import Seat, first_of

_QUESTION = "Leave a [n]ote, [s]end it now, [c]ancel the park, or new [t]ask? "
_ANSWERS = {word: meaning for meaning in ("note", "send", "cancel", "task") for word in (meaning, meaning[0])}


async def send(desk: Desk, text: str, moving_on: asyncio.Event) -> None:
    """`moving_on` says that the user is not going to answer a question about this message."""
    seat = desk.front or await desk.begin(text)
    await desk.changes.until("", lambda: seat.conversation.state != "parked" or seat.asking or not seat.in_turn, None)
    # In a park for a usage limit, a message is the way to try again now.
    if seat.conversation.state != "parked" or seat.asking or seat.conversation.view["reason"] == "a usage limit":
        await _tell(desk, seat, text)
        return
    # The wake must not set the agent going before it has this message, which may be "don't deploy".
    async with seat.pause:
        token = seat.conversation.view["awaiting"]
        choice = "note" if seat.noted == token else await _choose(desk, seat, moving_on)
        if choice == "task":
            desk.set_aside()
        elif choice == "note" and await _leave_note(desk, seat, token, text):
            return
        else:
            if choice == "cancel":
                await seat.stop()
                desk.console.remark("The park is cancelled, and so is whatever was approved ahead.")
            await _tell(desk, seat, text)
            return
    await _tell(desk, await desk.begin(text), text)


async def _choose(desk: Desk, seat: Seat, moving_on: asyncio.Event) -> str:
    """With no answer, the message goes with the wake."""
    choice = "note"

    async def ask() -> None:
        nonlocal choice
        choice = await desk.console.line.choose(_QUESTION, _ANSWERS)

    desk.console.remark("The agent is parked. It reads a note when it wakes.")
    await first_of(ask(), seat.due.wait(), moving_on.wait())
    return choice


async def _leave_note(desk: Desk, seat: Seat, token: str, text: str) -> bool:
    try:
        await seat.conversation.client.request("park.note", token=token, text=text)
    except Refusal:  # it is too long for a note, or the park is over
        return False
    seat.noted = token
    desk.console.remark("It will read that when it wakes. /stop cancels the park; /new starts a task.")
    return True


async def _tell(desk: Desk, seat: Seat, text: str) -> None:
    working = seat.working
    await seat.tell(text)
    if working:
        desk.console.remark("It will read that after this step. Ctrl-C interrupts.")
