"""What the conditions that take `success_when` and `fail_when` share."""

import asyncio
from typing import Annotated, TypedDict

from bide.core import matchers
from bide.core.arguments import about
from bide.core.cleaning import clean
from bide.core.conditions import MatcherCondition
from bide.core.errors import Refusal, shown
from bide.core.matchers import Matcher, Observation
from bide.core.states import Outcome
from bide.schedule.conditions.base import DeadlineArgs, Draft

Matchers = str | list[str] | None
_EXCERPT_CHARS = 2000


class MatcherArgs(DeadlineArgs, kw_only=True):
    success_when: Annotated[
        Matchers,
        about(
            "status=200, status=2xx, exit=0, body contains:TEXT, body matches:REGEX or json:JMESPATH. "
            "Default: 2xx, or exit 0."
        ),
    ] = None
    fail_when: Annotated[
        Matchers, about("The same forms. Always set it when waiting for success, so that a failure wakes you at once.")
    ] = None


class MatcherFields(TypedDict):
    success_when: tuple[str, ...]
    fail_when: tuple[str, ...]


def plan_matchers(args: MatcherArgs, draft: Draft, subject: matchers.Subject, text_only: str = "") -> MatcherFields:
    """The matchers as they are stored. `text_only` names a mode that has no exit code."""

    def spell(spec: Matchers, field: str) -> tuple[str, ...]:
        matcher = matchers.parse(spec, subject, field)
        if text_only and any(term.kind == "exit" for term in matcher.terms):
            raise Refusal(f'{field} {shown(spec)} cannot apply to {text_only}. Use "body contains:TEXT".')
        draft.remarks += matcher.notes
        return tuple(term.text for term in matcher.terms)

    return {"success_when": spell(args.success_when, "success_when"), "fail_when": spell(args.fail_when, "fail_when")}


def stored_matchers(condition: MatcherCondition, subject: matchers.Subject) -> tuple[Matcher, Matcher]:
    success = matchers.parse(list(condition.success_when), subject, "success_when")
    return success, matchers.parse(list(condition.fail_when), subject, "fail_when")


async def judge(condition: MatcherCondition, seen: Observation) -> Outcome | None:
    def verdict() -> Outcome | None:
        success, failure = stored_matchers(condition, "cmd" if seen.status is None else "url")
        if failure.terms and failure.holds(seen):
            return "failed"
        return "matched" if success.holds(seen) else None

    slow = any(text.startswith(("body matches", "json")) for text in condition.success_when + condition.fail_when)
    return await asyncio.to_thread(verdict) if slow else verdict()


def excerpt(body: str) -> str:
    half = _EXCERPT_CHARS // 2
    if len(body) > _EXCERPT_CHARS:
        body = f"{body[:half]}\n[… {len(body) - 2 * half:,} characters left out …]\n{body[-half:]}"
    return clean(body.encode(errors="replace")).strip()
