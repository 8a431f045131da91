"""The settings under `policy`."""

from typing import Annotated, Literal

from bide.core.settings.table import Table, Texts, key


class UrlPolicySettings(Table, frozen=True):
    allow: Annotated[Texts, key("URLs that may be probed without asking; * is a wildcard.")] = ()
    ask: Annotated[Texts, key("URLs that need an approval.")] = ()
    deny: Annotated[Texts, key("URLs that are never probed.")] = ()


class PathPolicySettings(Table, frozen=True):
    allow: Annotated[Texts, key("Paths that the agent's file tools may read and write without asking.")] = ()
    ask: Annotated[Texts, key("Paths that need an approval, even to read.")] = ()
    deny: Annotated[Texts, key("Paths that the file tools never read or write.")] = ()


class PolicySettings(Table, frozen=True):
    allow: Annotated[Texts, key("Commands that run without asking, by leading words; * is a wildcard.")] = ()
    ask: Annotated[Texts, key("Commands that need an approval.")] = ()
    deny: Annotated[Texts, key("Commands that never run, even if approved.")] = ()
    ask_for: Annotated[
        tuple[Literal["cli", "sdk", "mcp"], ...], key("Who needs approvals besides bide's agent: cli, sdk or mcp.")
    ] = ()
    urls: Annotated[UrlPolicySettings, key("Rules for the URLs that parks probe.")] = UrlPolicySettings()
    paths: Annotated[PathPolicySettings, key("Rules for the agent's file tools.")] = PathPolicySettings()
