"""`for_event`: a signal, sent with `bide signal`."""

from collections.abc import Collection
from typing import Annotated, final

from bide.core.arguments import about
from bide.core.conditions import EventCondition, ProbeSecrets
from bide.core.errors import Refusal, shown
from bide.core.jobs import Watch
from bide.core.matchers import Observation
from bide.schedule.conditions.base import Check, ConditionKind, Cooldown, Draft, Repeat
from bide.schedule.conditions.matching import MatcherArgs, excerpt, judge, plan_matchers
from bide.schedule.conditions.scanning import shown_line
from bide.secrets.masking import Masker


class ForEventArgs(MatcherArgs, kw_only=True):
    name: Annotated[str, about("for_event: ends on `bide signal NAME`.")]
    repeat: Repeat = False
    cooldown: Cooldown = None


@final
class EventKind(ConditionKind[ForEventArgs, EventCondition]):
    @classmethod
    def plan(cls, args: ForEventArgs, draft: Draft, deadline: float | None) -> Watch:
        if not args.name.strip() or len(args.name) > 200 or not args.name.isprintable():
            raise Refusal(f"name {shown(args.name)} must be one line of 1 to 200 characters.")
        draft.repeat(args.repeat, args.cooldown)
        return draft.watch(EventCondition(name=args.name, **plan_matchers(args, draft, "cmd", "for_event")), deadline)

    @classmethod
    def describe(cls, condition: EventCondition) -> str:
        return f"signal {shown(condition.name)}"

    @classmethod
    def is_local(cls, condition: EventCondition, secrets: ProbeSecrets | None, shared: Collection[str]) -> bool:
        return False

    async def check(self, condition: EventCondition, check: Check) -> None:
        watch = check.watch
        while watch.signals and not watch.verdict:
            text = watch.signals.pop(0)
            watch.last = f"signal {condition.name}\n{excerpt(text)}".strip()
            watch.last_at = self.jobs.clock.now()
            watch.verdict, watch.hit_line, _ = await judge(condition, Observation(text, exit=0), Masker())
            if text and not watch.hit_line:
                watch.hit_line = f"Signal: {shown_line(excerpt(text), Masker())}"
            if watch.verdict == "matched" and check.repeating:
                watch.verdict = None
                check.events.add([excerpt(text) or f"signal {condition.name}"])
        if not watch.verdict:
            watch.hit_line = ""
