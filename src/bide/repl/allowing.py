"""/allow: shows, adds and drops the rules of the grant for the task in front, or for the next one."""

import shlex
from contextlib import suppress
from dataclasses import replace

from bide.agent import tasks
from bide.client.aio import AsyncClient
from bide.core.approvals import Grant
from bide.core.cleaning import visible
from bide.core.errors import Refusal, shown
from bide.protocol import policy_ops
from bide.repl.tabs import Tabs

_USAGE = "/allow RULE, /allow URL or /allow edits adds one. /allow drop RULE takes one back, and /allow drop all."


async def allow(client: AsyncClient, tabs: Tabs, text: str) -> None:
    verb, _, rest = text.partition(" ")
    if verb in ("drop", "--drop"):
        await _drop(client, tabs, "" if rest.strip() == "all" else _unquoted(rest))
    elif text:
        await _add(tabs, _grant(_unquoted(text)))
    if tabs.front:
        views = await client.send(policy_ops.task_grants(id=tabs.front.id))
    else:
        views = [await tasks.give(None, tabs.options.grant)] if tabs.options.grant else []
    tabs.console.prose(visible(tasks.granted(views)) if views else "Nothing is granted for this task.", "bold")
    if not text:
        tabs.console.remark(_USAGE)


async def _add(tabs: Tabs, grant: Grant) -> None:
    await tasks.give(tabs.front.id if tabs.front else None, grant)
    if not tabs.front:
        tabs.options = replace(tabs.options, grant=(tabs.options.grant or Grant()) + grant)


async def _drop(client: AsyncClient, tabs: Tabs, rule: str) -> None:
    if tabs.front:
        await client.send(policy_ops.drop(id=tabs.front.id, rule=rule or None))
        return
    held = tabs.options.grant or Grant()
    if rule and held.without(rule) == held:
        raise Refusal(f"{shown(rule)} is not among this task's rules. /allow lists them.")
    tabs.options = replace(tabs.options, grant=held.without(rule) if rule else None)


def _grant(rule: str) -> Grant:
    if rule.startswith("-"):
        raise Refusal(f"/allow takes no options. {_USAGE}")
    if rule == "edits":
        return Grant(edits=True)
    return Grant(urls=(rule,)) if "://" in rule.partition(" ")[0] else Grant(commands=(rule,))


def _unquoted(text: str) -> str:
    """A rule is the rest of the line, but people quote it as they would for --allow."""
    with suppress(ValueError):
        if text.strip()[:1] in ("'", '"') and len(words := shlex.split(text)) == 1:
            return words[0]
    return text.strip()
