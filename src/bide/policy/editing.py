"""Adds rules to config.toml and removes them, leaving its other settings, comments and layout as they are."""

import os
from collections.abc import Sequence
from typing import Any

from bide.core.approvals import Rule
from bide.core.errors import Refusal, shown
from bide.core.settings.policy import PolicySettings
from bide.core.settings_file import SettingsFile, decoded
from bide.system.paths import make_private
from bide.system.replacing import replace_file


def rules_of(policy: PolicySettings) -> list[Rule]:
    tables: dict[str, Any] = {"commands": policy, "urls": policy.urls, "paths": policy.paths}
    return [
        Rule(name, decision, text)
        for name, table in tables.items()
        for decision in ("deny", "ask", "allow")
        for text in getattr(table, decision)
    ]


def edit(file: SettingsFile, add: Sequence[Rule], remove: Sequence[Rule]) -> tuple[list[Rule], list[Rule]]:
    """Returns what was really added, and removed. The file is replaced whole or not at all."""
    import tomlkit

    present = rules_of(file.load({}).policy)
    added = [rule for rule in dict.fromkeys(add) if rule not in present]
    removed = [rule for rule in dict.fromkeys(remove) if rule in present]
    if not added and not removed:
        return [], []
    path = os.path.realpath(file.path)  # it may be a link into somebody's dotfiles
    try:
        data = b""
        if os.path.exists(path):
            with open(path, "rb") as old:
                data = old.read()
        text = decoded(data, path)
        document = tomlkit.parse(text)
        for rule in added:
            _list(document, rule).append(rule.text)
        for rule in removed:
            while rule.text in (listed := _list(document, rule)):
                listed.remove(rule.text)
        text = tomlkit.dumps(document)
        wanted = {*present, *added} - {*removed}
        _replace(path, (text.replace("\n", "\r\n") if b"\r" in data else text).encode(), wanted)
    except OSError as error:
        raise Refusal(f"cannot write {shown(path, 500)}: {error.strerror}. Nothing was changed.") from None
    except (tomlkit.exceptions.TOMLKitError, ValueError):
        raise Refusal(f"{path} is laid out in a way that bide cannot edit. Change its rules by hand.") from None
    return added, removed


def _list(document: Any, rule: Rule) -> Any:
    import tomlkit
    from tomlkit.items import InlineTable

    table = document
    # Under `policy.allow = …` at the top of the file, a new heading would capture the settings that follow.
    inline = any(key and key.key == "policy" and key.is_dotted() for key, _ in document.body)
    for name in ["policy"] if rule.table == "commands" else ["policy", rule.table]:
        if name not in table:
            table[name] = tomlkit.inline_table() if inline else tomlkit.table()
        table = table[name]
        inline |= isinstance(table, InlineTable)
    if rule.decision not in table:
        table[rule.decision] = tomlkit.array().multiline(not inline)
    return table[rule.decision]


def _replace(path: str, data: bytes, wanted: set[Rule]) -> None:
    def check(draft: str) -> None:
        try:
            if set(rules_of(SettingsFile(draft).load({}).policy)) != wanted:
                raise ValueError
        except Refusal:
            raise ValueError from None

    make_private(os.path.dirname(path))
    replace_file(path, data, keep_mode=True, check=check)
