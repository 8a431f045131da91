"""Changes a host's settings to register bide with it, or to take it out again."""

import json
import os
import shlex
import sys
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from bide.core import jsonc
from bide.core.errors import Refusal
from bide.hosts.base import Host
from bide.system.paths import Paths
from bide.system.replacing import replace_file

Edit = Callable[[str], str | None]  # from a file's text to its new text, or to None to delete it
Edits = dict[Path, Edit]
Json = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What the person chose, and the edits from which a host's file builds its settings. Each also undoes itself."""

    host: Host
    remove: bool = False
    reopen: bool = False
    program: str | None = None
    variables: tuple[str, ...] = ()

    @property
    def server(self) -> list[str]:
        program = ["--program", self.program] if self.program else []
        return [*_bide_mcp(), "--host", self.host.name, *(["--reopen"] if self.reopen else []), *program]

    @property
    def hook(self) -> list[str]:
        return [*_bide_mcp(), "--hook", self.host.name]

    def folder(self, in_home: str, variable: str = "") -> Path:
        return Path(os.environ.get(variable) or Path.home() / in_home)

    def entry(self, section: str, fields: Json) -> Edit:
        """Field by field, so that whatever the user has added to bide's entry stays."""

        def edit(text: str) -> str:
            if self.remove:
                return jsonc.drop(text, [section, "bide"])
            for name, value in reversed(dict(fields).items()):
                text = jsonc.put(text, [section, "bide", name], value)
            return text

        return edit

    def toml_entry(self, section: str, fields: Callable[[Json, Json], Json]) -> Edit:
        """`fields` is given the whole file, and bide's entry as it stands."""

        def edit(text: str) -> str:
            document = tomlkit.parse(text)
            entry = document.get(section, {}).get("bide")
            if self.remove:
                return text if entry is None else _without_bide(document, section, text)
            wanted = fields(document, entry or {})
            if entry is not None:
                entry.update({key: value for key, value in wanted.items() if entry.get(key) != value})
                return tomlkit.dumps(document)
            # At the end if TOML allows it, since tomlkit would part the next table from its comment.
            appended = (f"{text.rstrip()}\n\n" if text.strip() else "") + tomlkit.dumps({section: {"bide": wanted}})
            with suppress(tomllib.TOMLDecodeError):
                tomllib.loads(appended)
                return appended
            document[section]["bide"] = wanted
            return tomlkit.dumps(document)

        return edit

    def plugin(self, name: str) -> Edit:
        """A copy of a file in this package, in which __HOOK__ stands for the hook's command."""
        text = Path(__file__).with_name(name).read_text().replace("__HOOK__", json.dumps(self.hook))
        return lambda _: None if self.remove else text

    def hook_group(self, matcher: str | None = None, /, **options: object) -> Json:
        hooks = [{"type": "command", "command": shlex.join(self.hook), **options}]
        return {"matcher": matcher, "hooks": hooks} if matcher else {"hooks": hooks}

    def hooks(self, groups: Mapping[str, Json]) -> Edit:
        """bide's group for each event, after the user's own."""

        def edit(text: str) -> str:
            for event, ours in reversed(dict(groups).items()):
                path, before = ["hooks", event], jsonc.load(text).get("hooks", {}).get(event, [])
                theirs = [kept for group in before if (kept := self._without_our_hook(group))]
                if self.remove and theirs != before:
                    text = jsonc.put(text, path, theirs) if theirs else jsonc.drop(text, path)
                elif not self.remove and ours not in before:
                    text = jsonc.put(text, path, [*theirs, ours])
            return text

        return edit

    def _without_our_hook(self, group: dict[str, Any]) -> Json | None:
        hooks = group.get("hooks", [])
        others = [hook for hook in hooks if not hook.get("command", "").endswith(f" --hook {self.host.name}")]
        return group if others == hooks else group | {"hooks": others} if others else None


@dataclass(frozen=True)
class Change:
    path: Path
    before: str | None
    after: str | None


def plan(setup: Setup) -> list[Change]:
    """Only the files that would differ."""
    changes = []
    for path, edit in setup.host.settings(setup).items():
        try:
            before = path.read_bytes().decode() if path.exists() else None
            after = None if setup.remove and before is None else edit(before or "")
        except (ValueError, TypeError, AttributeError, RecursionError, TOMLKitError) as error:
            raise Refusal(f"cannot understand {path}: {error}. Mend it, and run this again.") from None
        if after != before:
            changes.append(Change(path, before, after))
    return changes


def apply(change: Change) -> None:
    """All or nothing, and through a symbolic link, as dotfile managers make."""
    if change.after is None:
        change.path.unlink()
        return
    target = change.path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    replace_file(str(target), change.after.encode(), keep_mode=True)


def _bide_mcp() -> list[str]:
    """It names the interpreter and the home, since a host that starts from the desktop has neither of this shell's."""
    home = Paths().home
    return [sys.executable, "-P", "-m", "bide", "mcp", *(["--home", home] if home else [])]


def _without_bide(document: tomlkit.TOMLDocument, section: str, text: str) -> str:
    """tomlkit counts the comments above the next table as part of this one, so this goes by lines where it can."""
    del document[section]["bide"]
    by_library, inside = tomlkit.dumps(document), False
    kept: list[str] = []
    for line in text.splitlines(keepends=True):
        if line.startswith("["):
            inside = line.startswith((f"[{section}.bide]", f"[{section}.bide."))
        if not inside or line.lstrip().startswith("#") or (not line.strip() and kept and kept[-1].strip()):
            kept.append(line)
    by_lines = "".join(kept).rstrip("\n") + "\n" * any(line.strip() for line in kept)
    return by_lines if tomlkit.parse(by_lines).unwrap() == tomlkit.parse(by_library).unwrap() else by_library
