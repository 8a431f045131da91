"""Follows ntfy's reply topics, and answers the approvals whose codes arrive there."""

import asyncio
import hmac
import re
from contextlib import aclosing

from msgspec.structs import replace

from bide.core.approvals import Approval, Subject
from bide.core.backoff import Backoff
from bide.core.errors import BideError, Refusal
from bide.core.states import ApprovalState
from bide.core.tasks import Tasks, log
from bide.delivery import ntfy
from bide.delivery.address import Address
from bide.delivery.base import DeliveryServices
from bide.policy import audit
from bide.policy.approvals import Approvals

_BACKOFF = Backoff(first=1.0, longest=20.0)  # well within the time that is left for late answers
_CODE = re.compile(r"(approve|deny)\.([0-9a-f]{8})\.[0-9a-f]{32}")


class Answers:
    def __init__(self, services: DeliveryServices, approvals: Approvals) -> None:
        self._services = services
        self._store = services.store
        self._approvals = approvals
        self._following: dict[str, tuple[Address, asyncio.Task[None]]] = {}
        self.problems: dict[str, str] = {}  # by owner: why its answers cannot be heard now
        self.tasks = Tasks()

    def follow(self, addresses: dict[str, Address]) -> None:
        """Follow these, by owner, and no others."""
        for owner, (address, task) in list(self._following.items()):
            if addresses.get(owner) != address or task.done():
                task.cancel()
                del self._following[owner]
                self.problems.pop(owner, None)
        for owner, address in addresses.items():
            if address.topic and owner not in self._following:
                self._following[owner] = address, self.tasks.spawn(self._follow(owner, address, address.topic))

    async def _follow(self, owner: str, address: Address, topic: ntfy.Topic) -> None:
        failures = 0
        while True:
            try:
                if not (route := self._store.wakes.route(owner)):
                    return
                async with aclosing(ntfy.replies(topic, route.heard, self._services.http, address.env)) as replies:
                    async for message in replies:
                        failures = 0
                        self.problems.pop(owner, None)
                        if message.event == "message":
                            self._hear(owner, address, message)
            except BideError as error:
                if owner not in self.problems:
                    log.warning("answers from %s cannot be heard: %s", topic.server, error)
                self.problems[owner] = str(error)
            failures += 1
            await asyncio.sleep(_BACKOFF.delay(failures))

    def _hear(self, owner: str, address: Address, message: ntfy.Message) -> None:
        """The place in the topic is stored after the answer. So a crash loses none, and a second reading is known."""
        if message.message != ntfy.SET_UP_CHECK:
            self._answer(address, message)
        with self._store.transaction(durable=False):
            if route := self._store.wakes.route(owner):
                self._store.wakes.set_route(owner, replace(route, heard=message.id))

    def _answer(self, address: Address, message: ntfy.Message) -> None:
        given = _CODE.fullmatch(message.message.strip())
        approval = next(iter(self._store.approvals.matching(given[2])), None) if given else None
        if not given or not approval:
            self._ignore(None, "Its code is for no open question.")
        elif not hmac.compare_digest(given[0], ntfy.code(address.key, approval, given[1])):
            self._ignore(approval, "Its code is wrong.")
        elif approval.state == "pending":
            state: ApprovalState = "approved" if given[1] == "approve" else "denied"
            try:
                self._approvals.answer(approval.id, state, by=message.id, at=message.time)
            except Refusal:
                self._ignore(approval, "It came too late.")
        elif approval.answered_by != message.id:
            self._ignore(approval, f"The question was already {approval.state}.")

    def _ignore(self, approval: Approval | None, why: str) -> None:
        """What was sent is not logged: anybody may have written it."""
        subject = (
            self._approvals.subject(approval) if approval else Subject(kind="input", text="an answer from the phone")
        )
        facts = {"approval": approval.id, "owner": approval.owner} if approval else {}
        audit.record("ignored", subject, {}, reason=f"An answer from the phone was ignored. {why}", **facts)
