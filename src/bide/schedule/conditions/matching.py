"""What the conditions that take `success_when` and `fail_when` share."""

import asyncio
import json
from collections.abc import Collection, Mapping
from typing import Annotated, Literal, NamedTuple, TypedDict

from bide.core import matchers
from bide.core.arguments import about
from bide.core.cleaning import clean
from bide.core.conditions import MatcherCondition
from bide.core.errors import Refusal, shown
from bide.core.jobs import Hit, Mark, mark_topic
from bide.core.matchers import Matcher, Observation, Term
from bide.core.states import Outcome
from bide.schedule.conditions.base import DeadlineArgs, Draft
from bide.schedule.conditions.scanning import line_at, shown_line
from bide.schedule.jobs import Jobs
from bide.secrets.masking import Masker

Matchers = str | list[str] | None
Since = Annotated[
    Literal["start", "now", "last"] | None,
    about("for_process, for_file: match from the start (default), from now, or after your last wake's match."),
]
_EXCERPT_CHARS, _LEAD_CHARS = 2000, 600


class MatcherArgs(DeadlineArgs, kw_only=True):
    success_when: Annotated[
        Matchers,
        about(
            "status=2xx, status<400, exit=0, exit!=1, body contains:TEXT, body matches:REGEX or json:JMESPATH. "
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


class Verdict(NamedTuple):
    outcome: Outcome | None = None
    lead: str = ""  # what a wake begins with
    hits: Mapping[str, Hit] = {}  # of the text matchers that decided it


def decide(both: tuple[Matcher, Matcher], seen: Observation, found: Mapping[str, Hit], masker: Masker) -> Verdict:
    """`found` has the text matchers that hold. The others are judged on `seen`."""
    success, failure = both
    outcomes: list[tuple[Outcome, Matcher]] = [("failed", failure), ("matched", success)]
    for outcome, matcher in outcomes:
        if matcher.terms and all(t.text in found if t.reads_text else t.holds(seen) for t in matcher.terms):
            hits = {term.text: found[term.text] for term in matcher.terms if term.reads_text}
            parts = [hit.line for hit in sorted(hits.values(), key=lambda hit: -hit.end)]
            parts += [_selected(term, seen, masker) for term in matcher.terms if term.kind == "json"]
            lead = " | ".join(dict.fromkeys(filter(None, parts)))[:_LEAD_CHARS]
            return Verdict(outcome, lead and f"Matched: {lead}", hits)
    return Verdict()


def _selected(term: Term, seen: Observation, masker: Masker) -> str:
    values = ", ".join(json.dumps(value, ensure_ascii=False) for value in term.values(seen.body))
    return f"{shown_line(values, masker)}, from {term.text[:200]}".removeprefix(", from ")


def judge_now(
    condition: MatcherCondition, seen: Observation, masker: Masker, found: Mapping[str, Hit] | None = None
) -> Verdict:
    """`found` is from a search of the whole output, where `seen` has only its head."""
    both = stored_matchers(condition, "cmd" if seen.status is None else "url")
    found = dict(found or {})
    for term in (*both[0].terms, *both[1].terms):
        if term.text not in found and not seen.searched and (location := term.locate(seen.body)):
            found[term.text] = Hit(clean(line_at(seen.body, location, masker).encode(errors="replace")))
    verdict = decide(both, seen, found, masker)
    if verdict.outcome:
        return verdict
    if any(term.kind == "json" for matcher in both for term in matcher.terms):
        refuse_cut_json(seen)
    return Verdict("matched") if not both[0].terms and both[0].holds(seen) else verdict


async def judge(
    condition: MatcherCondition, seen: Observation, masker: Masker, found: Mapping[str, Hit] | None = None
) -> Verdict:
    if any(text.startswith(("body matches", "json")) for text in condition.success_when + condition.fail_when):
        return await asyncio.to_thread(judge_now, condition, seen, masker, found)
    return judge_now(condition, seen, masker, found)


def refuse_cut_json(seen: Observation) -> None:
    """A long error page is no reason to give up, but JSON that is too long could never match."""
    if seen.cut and seen.body.lstrip("\ufeff \t\r\n")[:1] in ("{", "["):
        raise Refusal(
            "the JSON is over the limit of 1 MiB, so no query can read it. "
            'Ask for less, filter it with a command, or use "body contains:".'
        )


def earlier_marks(jobs: Jobs, owner: str, target: str) -> dict[str, Mark]:
    """Where the match ended that the owner's latest wake on this session or path reported."""
    parks = [job.park for job in jobs.store.jobs.latest_for(mark_topic(owner, target))]
    return max(parks, key=lambda park: park.reported_at).reported[target] if parks else {}


def is_stale(start: int, end: int, terms: Collection[str], earlier: Mark | None) -> bool:
    """Whether a match was reported before, or is older than one of the same matcher that was."""
    return (
        earlier is not None and start < earlier.offset and (end >= earlier.offset or bool({*terms} & {*earlier.terms}))
    )


def excerpt(body: str) -> str:
    half = _EXCERPT_CHARS // 2
    if len(body) > _EXCERPT_CHARS:
        body = f"{body[:half]}\n[… {len(body) - 2 * half:,} characters left out …]\n{body[-half:]}"
    return clean(body.encode(errors="replace")).strip()
