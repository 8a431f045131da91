"""Changes rules and other values in config.toml, leaving its other settings, comments and layout as they are."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from bide.core.approvals import Rule
from bide.core.errors import Refusal, shown
from bide.core.setting_keys import Setting
from bide.core.settings import Settings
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
    present = rules_of(file.load({}).policy)
    added = [rule for rule in dict.fromkeys(add) if rule not in present]
    removed = [rule for rule in dict.fromkeys(remove) if rule in present]
    if not added and not removed:
        return [], []

    def change(document: Any) -> None:
        for rule in added:
            _list(document, rule).append(rule.text)
        for rule in removed:
            while rule.text in (listed := _list(document, rule)):
                listed.remove(rule.text)

    wanted = {*present, *added} - {*removed}
    _rewrite(file, change, lambda settings: set(rules_of(settings.policy)) == wanted)
    return added, removed


def set_value(file: SettingsFile, setting: Setting, value: object) -> None:
    """None removes the key. Each key keeps the spelling that the file has for it."""

    def change(document: Any) -> None:
        *tables, key = setting.keys
        table, _ = _table(document, [one.spellings for one in tables])
        name = next((spelling for spelling in key.spellings if spelling in table), key.name)
        if value is None:
            table.pop(name, None)
        else:
            table[name] = value

    try:
        _rewrite(file, change, lambda _: True)
    except Refusal:
        file.load({})  # a mistake that was there already explains it better
        raise


def _rewrite(file: SettingsFile, change: Callable[[Any], None], is_right: Callable[[Settings], bool]) -> None:
    import tomlkit

    def check(draft: str) -> None:
        with suppress(Refusal):
            if is_right(SettingsFile(draft).load({})):
                return
        raise ValueError

    path = os.path.realpath(file.path)  # it may be a link into somebody's dotfiles
    try:
        data = b""
        if os.path.exists(path):
            with open(path, "rb") as old:
                data = old.read()
        document = tomlkit.parse(decoded(data, path))
        change(document)
        text = tomlkit.dumps(document)
        make_private(os.path.dirname(path))
        replace_file(
            path, (text.replace("\n", "\r\n") if b"\r" in data else text).encode(), keep_mode=True, check=check
        )
    except OSError as error:
        raise Refusal(f"cannot write {shown(path, 500)}: {error.strerror}. Nothing was changed.") from None
    except (tomlkit.exceptions.TOMLKitError, ValueError, TypeError):
        raise Refusal(f"{path} is laid out in a way that bide cannot edit. Change it by hand.") from None


def _list(document: Any, rule: Rule) -> Any:
    import tomlkit

    table, inline = _table(document, [("policy",)] if rule.table == "commands" else [("policy",), (rule.table,)])
    if rule.decision not in table:
        table[rule.decision] = tomlkit.array().multiline(not inline)
    return table[rule.decision]


def _table(document: Any, path: Sequence[Sequence[str]]) -> tuple[Any, bool]:
    """The table at these names, each with its spellings, made if need be. Also whether it is written on one line."""
    import tomlkit
    from tomlkit.items import InlineTable

    table = document
    # Under `policy.allow = …` at the top of the file, a new heading would capture the settings that follow.
    inline = any(key and key.key in path[0] and key.is_dotted() for key, _ in document.body)
    for depth, spellings in enumerate(path, 1):
        name = next((spelling for spelling in spellings if spelling in table), spellings[0])
        if name not in table:
            table[name] = tomlkit.inline_table() if inline else tomlkit.table(is_super_table=depth < len(path) or None)
        table = table[name]
        inline |= isinstance(table, InlineTable)
    return table, inline
