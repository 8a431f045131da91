"""What policy judges, and what is stored about the user's answers."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from bide.core.states import ApprovalState


class Rule(Struct, frozen=True):
    """One entry of a list under [policy]."""

    table: Annotated[str, Meta(pattern="^(commands|urls|paths)$")]
    decision: Annotated[str, Meta(pattern="^(allow|ask|deny)$")]
    text: str


class Grant(Struct, frozen=True, omit_defaults=True):
    """Allow rules that the user gives for a task or a project, and not in config.toml."""

    commands: tuple[str, ...] = ()
    urls: tuple[str, ...] = ()
    edits: bool = False  # of any file in the project
    site: str = ""  # the only one where its commands may run. Those that the user typed may run anywhere.

    def __bool__(self) -> bool:
        return bool(self.commands or self.urls or self.edits)

    def __str__(self) -> str:
        return ", ".join([*self.commands, *self.urls, *(["edits"] if self.edits else [])])

    def __add__(self, other: "Grant") -> "Grant":
        commands, urls = dict.fromkeys(self.commands + other.commands), dict.fromkeys(self.urls + other.urls)
        return Grant(tuple(commands), tuple(urls), self.edits or other.edits, self.site)

    def without(self, rule: str) -> "Grant":
        commands, urls = (tuple(own for own in rules if own != rule) for rules in (self.commands, self.urls))
        return Grant(commands, urls, self.edits and rule != "edits", self.site)


class Subject(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Something that policy judges, exactly as it would be done."""

    kind: Literal["command", "url", "file", "input", "grant", "wakes"]
    text: str  # the command, the URL, the resolved path, or the line typed into a session
    cwd: str = ""
    env: dict[str, str] = {}
    site: str = field(default="gateway", name="host")
    method: str = "GET"
    variables: tuple[str, ...] = ()  # whose values would be sent to the URL
    headers: dict[str, str] = {}  # as given, with no variable filled in
    body: str | None = None
    insecure: bool = False  # no certificate is checked, on a server that is not on this machine
    repeats: bool = False  # a probe, which runs again and again
    elevated: bool = False  # it leaves an enabled sandbox
    label: str = ""  # stands for the text in logs, where any part of that may be a secret
    write: bool = False  # of a file
    diff: str = ""  # what the write changes
    session: str = ""  # that the input goes to
    keys: str = ""  # the input as it was typed, where the line that it makes cannot be told
    screen: str = ""  # and then the line that the terminal shows
    grant: Grant | None = None  # that is asked for. `cwd` is then the project.


class Approval(Struct, kw_only=True):
    id: str
    owner: str
    fingerprint: str
    project_fingerprint: str  # what "always" would cover
    sealed: str  # its Subject, with the secrets that could be recognised masked
    purpose: str
    created_at: float
    expires_at: float
    reason: str = ""  # why policy asks
    always: str | None = None  # what "always" would cover, in words; None where it is not offered
    state: ApprovalState = "pending"
    used_by: str | None = None  # the key of the one call that the answer applied to
    grant: Grant | None = None  # what approving it gives, where that is the question
    offer: Grant | None = None  # the rule that would cover it and its like
    project: str = ""
    announced: bool = False  # the person has been told of it
    answered_by: str = ""  # the message from their phone that answered it
