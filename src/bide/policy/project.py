"""A repository's own settings file. Whoever wrote the repository wrote it, so it can only tighten policy."""

import os
from functools import lru_cache
from typing import TypeVar

from msgspec.structs import replace

from bide.core.settings.policy import PathPolicySettings, PolicySettings, UrlPolicySettings
from bide.core.settings_file import SettingsFile
from bide.policy.files import PROJECT_FILE
from bide.system import identity

_Lists = TypeVar("_Lists", PolicySettings, UrlPolicySettings, PathPolicySettings)

settings_file = lru_cache(maxsize=256)(SettingsFile)


def project_files(*folders: str) -> list[str]:
    """Those in these directories and above them, nearest first."""
    found, seen = [], set()
    for folder in folders:
        while os.path.isabs(folder) and folder not in seen:
            seen.add(folder)
            if os.access(path := os.path.join(folder, PROJECT_FILE), os.F_OK) and not _planted(path):
                found.append(path)
            folder = os.path.dirname(folder)
    return found


def tightened(policy: PolicySettings, *folders: str, strict: bool = True) -> PolicySettings:
    """The user's policy, plus the ask and deny rules of each file. Unless `strict`, a slip in one is passed over."""
    for path in project_files(*folders):
        file = settings_file(path)
        extra = (file.load({}) if strict else file.last_good({})).policy
        policy = replace(
            _joined(policy, extra),
            ask_for=policy.ask_for + extra.ask_for,
            urls=_joined(policy.urls, extra.urls),
            paths=_joined(policy.paths, extra.paths),
        )
    return policy


def _joined(rules: _Lists, extra: _Lists) -> _Lists:
    return replace(rules, ask=rules.ask + extra.ask, deny=rules.deny + extra.deny)


def _planted(path: str) -> bool:
    """Another user's file in a folder such as /tmp must not stop this user's commands."""
    try:
        return identity.is_planted(path)
    except OSError:
        return True
