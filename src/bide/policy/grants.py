"""Allow rules that the user has given for one task, or for one project.

A task's grant is stored as an approval that is never used up, so it goes when the task's other approvals do.
A project's rule is stored beside the answers "always".
"""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from bide.core import codec, limits
from bide.core.approvals import Approval, Grant, Subject
from bide.core.arguments import check_text
from bide.core.clock import Clock
from bide.core.errors import Refusal, shown
from bide.core.settings.policy import PolicySettings
from bide.core.sites import is_remote
from bide.policy import audit, urls
from bide.policy.patterns import allows, pattern_of
from bide.secrets.masking import Masker
from bide.secrets.sealing import Sealer
from bide.shell.reader import read_line
from bide.shell.words import Word
from bide.store.store import Store
from bide.system.sandbox import within

FOR_THE_TASK = "be allowed for this task"
NEVER = 253_370_764_800.0  # the year 9999: a grant ends with its task, however long that takes
_TASK, _PROJECT = "grant:", "rule:"  # no digest starts so
_RULE_CHARS = 1000
_RELATIVE_PATH = re.compile(r"(?![-/\\~])[^:]*[./\\][^:]*\Z")


def checked(commands: Iterable[str], patterns: Iterable[str], edits: bool, env: Mapping[str, str]) -> Grant:
    """Refuses a rule that could never match, or could not be shown as it is."""
    grant = Grant(_distinct(commands), _distinct(patterns), edits)
    rules = (*grant.commands, *grant.urls)
    if len(rules) > limits.GRANT_RULES:
        raise Refusal(f"that is {len(rules)} rules, over the limit of {limits.GRANT_RULES}.")
    for rule in rules:
        check_text(rule, "the rule")
        if not rule or not rule.isprintable() or len(rule) > _RULE_CHARS:
            raise Refusal(f"the rule {shown(rule)} must be one line of 1 to {_RULE_CHARS} characters, like 'git push'.")
        if (masked := Masker.of(env, command=rule).text(rule)) != rule:
            raise Refusal(f"the rule {shown(masked)} holds a secret. End it before that, or name a variable.")
    for rule in grant.commands:
        found, reading = read_line(rule)
        if rule.lower().startswith(("http://", "https://")):
            raise Refusal(f"{shown(rule)} is an address, and not a command. Give it as a URL rule.")
        if len(found) != 1 or reading.syntax or reading.unfinished or found[0].places[0].start:
            raise Refusal(
                f"the rule {shown(rule)} is not a command's leading words. Give a rule for each command, "
                "with no pipe, list, redirection or variable before it."
            )
    for rule in grant.urls:
        parts = urls.parse(pattern := urls.pattern_of(rule))
        if not parts or not parts.host or " " in pattern or parts.scheme not in ("http", "https", "*"):
            raise Refusal(f"{shown(rule)} is not a URL pattern. Write it like https://ci.example.com/*.")
        if urls.named_variables(rule) - urls.released(rule):
            raise Refusal(f"{shown(rule)} would send a variable, so it must name its scheme and host with no *.")
    return grant


def _distinct(rules: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(rule.strip() for rule in rules))


def widened(policy: PolicySettings, grants: Iterable[Grant], site: str) -> PolicySettings:
    """Only the allow lists grow, so whatever the user's ask and deny rules say still holds."""
    for grant in grants:
        policy = replace(
            policy,
            allow=policy.allow + (grant.commands if grant.site in ("", site) else ()),
            urls=replace(policy.urls, allow=policy.urls.allow + grant.urls),
            paths=replace(policy.paths, allow=policy.paths.allow + ((".",) if grant.edits else ())),
        )
    return policy


def anywhere(grant: Grant) -> Grant:
    """The part that holds outside its project too. There, ./deploy.sh would be another program."""
    portable = (rule for rule in grant.commands if not any(map(_RELATIVE_PATH.match, pattern_of(rule))))
    return replace(grant, commands=tuple(portable))


def beyond(wanted: Grant, held: list[Grant]) -> Grant:
    """The part of a grant that those held do not cover."""
    patterns = [pattern_of(rule) for grant in held if grant.site in ("", wanted.site) for rule in grant.commands]

    def covered(rule: str) -> bool:
        words = tuple(map(Word, pattern_of(rule)))
        return pattern_of(rule) in patterns or ("*" not in rule and any(allows(pattern, words) for pattern in patterns))

    def reached(rule: str) -> bool:
        url, variables = urls.parse(urls.pattern_of(rule)), urls.named_variables(rule)
        wide_enough = [own for grant in held for own in grant.urls if variables <= urls.released(own)]
        return any(own == rule or (url and urls.matches(own, url, generous=False)) for own in wide_enough)

    return replace(
        wanted,
        commands=tuple(rule for rule in wanted.commands if not covered(rule)),
        urls=tuple(rule for rule in wanted.urls if not reached(rule)),
        edits=wanted.edits and not any(grant.edits for grant in held),
    )


def joined(wanted: Grant, offers: list[Grant | None]) -> Grant | None:
    """One grant for all of these. There is none if one has no rule, or is for another site."""
    for offer in offers:
        if not offer or offer.site not in ("", wanted.site):
            return None
        wanted += offer
    return wanted


def until_the_end(grant: Grant) -> str:
    return f"{grant}, until its task ends"


def as_subject(grant: Grant, project: str) -> Subject:
    return Subject(kind="grant", text=str(grant), cwd=project, site=grant.site or "gateway", grant=grant)


def task_fingerprint(grant: Grant) -> str:
    return _TASK + _digest(codec.encode(grant))


class Grants:
    def __init__(self, store: Store, clock: Clock, sealer: Sealer) -> None:
        self._store = store
        self._table = store.approvals
        self._clock = clock
        self._sealer = sealer

    def of_task(self, owner: str | None) -> list[Approval]:
        return [approval for approval in self._table.starting(owner, _TASK) if approval.state == "approved"]

    def held(self, owner: str, project: str, site: str) -> list[Grant]:
        """For what starts in this project."""
        standing = self._table.grants_starting(f"{_PROJECT}{_digest(project)}:")
        return self._task_grants(owner, project, site) + [approval.grant for approval in standing if approval.grant]

    def held_anywhere(self, owner: str) -> list[Grant]:
        return [anywhere(approval.grant) for approval in self.of_task(owner) if approval.grant]

    def _task_grants(self, owner: str, project: str, site: str) -> list[Grant]:
        """A node's folders cannot be compared with this machine's."""
        return [
            approval.grant if is_remote(site) or within(project, approval.project) else anywhere(approval.grant)
            for approval in self.of_task(owner)
            if approval.grant
        ]

    def give(self, owner: str, grant: Grant, project: str) -> None:
        """For the owner's task."""
        with self._store.transaction():
            if new := beyond(grant, self._task_grants(owner, project, grant.site)):
                self._table.put(approval := self._approved(owner, new, project))
                self.log("granted", approval, new)

    def keep(self, owner: str, grant: Grant, project: str) -> None:
        """For the project, from now on."""
        approval = self._approved(owner, grant, project)
        approval.purpose, approval.always = "be allowed from now on", f"{grant}, in {project}"
        approval.project_fingerprint = f"{_PROJECT}{_digest(project)}:{_digest(codec.encode(grant))}"
        self._table.grant(approval, approval.created_at)
        self.log("rule", approval, grant, project)

    def drop(self, owner: str, rule: str | None) -> None:
        """One of the task's rules, which may be "edits", or with None all of them."""
        with self._store.transaction():
            dropped = False
            for approval in self.of_task(owner):
                assert approval.grant
                kept = approval.grant.without(rule) if rule else Grant()
                if kept == approval.grant:
                    continue
                dropped = True
                self._table.delete(approval.id)
                if kept:
                    rest = self._approved(owner, kept, approval.project)
                    self._table.put(replace(rest, created_at=approval.created_at))
                self.log("dropped", approval, rule or approval.grant)
        if rule and not dropped:
            raise Refusal(f'{shown(rule)} is not among this task\'s rules. Give one as it is listed, or "edits".')

    def log(self, decision: str, approval: Approval, what: Grant | str, project: str = "") -> None:
        subject = Subject(kind="grant", text=str(what), cwd=project)
        self._store.after_commit(
            lambda: audit.record(decision, subject, {}, owner=approval.owner, approval=approval.id)
        )

    def _approved(self, owner: str, grant: Grant, project: str) -> Approval:
        return Approval(
            id=os.urandom(4).hex(),
            owner=owner,
            fingerprint=task_fingerprint(grant),
            project_fingerprint="",
            sealed=self._sealer.seal(as_subject(grant, project)),
            purpose=FOR_THE_TASK,
            created_at=self._clock.now(),
            expires_at=NEVER,
            always=until_the_end(grant),
            state="approved",
            grant=grant,
            project=project,
        )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
