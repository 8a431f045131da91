"""Turns the arguments of `park` into conditions, refusing now whatever could only fail later."""

import os
from typing import Any

from msgspec.structs import replace

from bide.core import limits
from bide.core.conditions import EveryCondition, PolledCondition, TimerCondition
from bide.core.errors import Refusal, fold
from bide.core.jobs import Group, Secrets
from bide.core.times import load_zone, span
from bide.schedule.conditions import KINDS, describe
from bide.schedule.conditions.base import ConditionArgs, DeadlineArgs, Draft
from bide.schedule.conditions.polled import PolledArgs
from bide.secrets.masking import Masker
from bide.sessions.sites.base import Destination
from bide.system import caller_paths
from bide.tools import park_args, sites
from bide.tools.call import ToolCall
from bide.tools.park_args import GroupArgs


def _paths_named(fields: dict[str, Any]) -> list[str]:
    """If one of these hangs, that must not be taken for the caller's directory, which others may share."""
    found, parts = [], [fields]
    for part in parts:
        for name, value in part.items():
            if isinstance(value, str) and fold(str(name)) in ("workdir", "cwd", "path", "cafile", "cacert"):
                found.append(value)
            elif name in ("of", "args"):
                parts += [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]
    return found


class Planner(Draft):
    def __init__(self, call: ToolCall) -> None:
        super().__init__(call.caller, call.settings, call.services.paths, call.now())
        self._call = call
        self.note = ""

    def path(self, name: str) -> str:
        return self._call.path(name)

    def site(self, host: str | None, node: str | None, workdir: str | None) -> Destination:
        return sites.choose(self._call, host, node, workdir)

    async def plan(self, mode: str, fields: dict[str, Any]) -> int | Group:
        """All but the clock is planned in a thread, since matchers can be slow to parse and paths slow to answer."""
        if mode in KINDS and KINDS[mode].stored in (TimerCondition, EveryCondition):
            return self._plan(mode, fields, None)
        touched = ", ".join(os.path.join(self.caller.place.cwd, name) for name in _paths_named(fields))
        root = await caller_paths.run(touched or self.caller.place.cwd, self._plan, mode, fields, None)
        for watch in self.watches:
            await self._call.services.scheduler.parks.kind(watch).bind(watch.condition, watch, self)
        return root

    def sealed(self) -> str | None:
        """The job's secrets, if it has any."""
        if not self.requests and not self.runs_commands:
            return None
        place = self.caller.place if self.runs_commands else replace(self.caller.place, env={})
        return self._call.services.scheduler.jobs.sealer.seal(Secrets(place, self.requests))

    def _plan(self, mode: str, fields: dict[str, Any], outer: GroupArgs | None) -> int | Group:
        args = park_args.parse_condition(mode, fields)
        if len(args.note) > limits.NOTE_CHARS:
            raise Refusal(f"note is {len(args.note)} characters, over the limit of {limits.NOTE_CHARS}. Shorten it.")
        args.note = Masker.of(self.caller.place.env).text(args.note)
        if args.note not in self.note:
            self.note = "; ".join(filter(None, [self.note, args.note]))
        args.tz = args.tz or (outer and outer.tz) or self.zone
        load_zone(args.tz)
        if not outer:
            self.zone = args.tz
        if outer and isinstance(args, PolledArgs | GroupArgs):
            args.interval = args.interval or outer.interval
            args.probe_now = outer.probe_now if args.probe_now is None else args.probe_now
        if isinstance(args, GroupArgs):
            return self._group(mode, args, outer)
        if len(self.watches) == limits.CONDITIONS:
            raise Refusal(f"of holds more than {limits.CONDITIONS} conditions, which is the limit. Use fewer.")
        self.watches.append(KINDS[mode].plan(args, self, self._deadline(args, outer, KINDS[mode].longest)))
        if outer and self.repeats:
            raise Refusal("a repeating condition cannot be in a group. Give it a park of its own.")
        if request := self.requests.get(len(self.watches) - 1):
            self.note = Masker.of(request.env, request.headers, command=request.command).text(self.note)
        return len(self.watches) - 1

    def ends_at(self, part: int | Group) -> float:
        """The latest time at which it can end."""
        if isinstance(part, int):
            return self.watches[part].deadline
        times = [self.ends_at(member) for member in part.of]
        watches = [self.watches[member] for member in part.of if isinstance(member, int)]
        timers = [w.deadline for w in watches if w.condition == TimerCondition(at=w.deadline)]  # those not cut short
        return min(timers) if timers and part.kind == "any" else max(times)

    def _group(self, mode: str, args: GroupArgs, outer: GroupArgs | None) -> Group:
        if not args.of:
            raise Refusal('of is empty. List conditions such as {"mode": "delay", "duration": "5m"}.')
        deadline = self._deadline(args, outer, limits.PARK_SECONDS)
        args.deadline = None if deadline is None else f"{deadline - self.now:.6f}s"
        members = []
        for position, member in enumerate(args.of):
            try:
                member_mode, fields = park_args.split(member)
                if member_mode not in park_args.CONDITIONS:
                    raise Refusal(f'mode "{member_mode}" is not a condition.')
                members.append(self._plan(member_mode, fields, args))
            except Refusal as error:
                raise Refusal(f"of[{position}]: {error}") from None
        group = Group("any" if mode == "any" else "all", tuple(members))
        if mode == "any" and deadline is None:
            self._warn_of_short_polls(group)
        return group

    def _warn_of_short_polls(self, group: Group) -> None:
        """A longer condition beside a polled one is easily taken for its deadline."""
        for watch in (self.watches[member] for member in group.of if isinstance(member, int)):
            if isinstance(watch.condition, PolledCondition) and watch.deadline < self.ends_at(group):
                self.remarks.append(
                    f"Warning: probing {describe(watch.condition)} stops after {span(watch.deadline - self.now)}, "
                    "before the park ends. To probe for longer, give a deadline."
                )

    def _deadline(self, args: ConditionArgs, outer: GroupArgs | None, longest: float) -> float | None:
        given = [(a.deadline, a.tz) for a in (args, outer) if isinstance(a, DeadlineArgs) and a.deadline]
        return min((max(self.instant(text, zone, "deadline", longest), self.now) for text, zone in given), default=None)
