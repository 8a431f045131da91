"""Changes a host's settings to register bide with it, or to take it out again."""

import json
import os
import re
import shlex
import shutil
import sys
import tomllib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any, Self

import tomlkit
from tomlkit.exceptions import TOMLKitError

from bide.core import jsonc
from bide.core.errors import Refusal
from bide.hosts.base import Host, Json
from bide.hosts.guidance import INSTRUCTIONS
from bide.system.paths import Paths
from bide.system.replacing import replace_file

Edit = Callable[[str], str | None]  # from a file's text to its new text, or to None to delete it
Edits = dict[Path, Edit]
TextEdit = Callable[[str], str]

_UNREADABLE = (ValueError, TypeError, AttributeError, RecursionError, TOMLKitError)


@dataclass(frozen=True)
class Change:
    path: Path
    before: str | None
    after: str | None

    def apply(self) -> None:
        """All or nothing, and through a symbolic link, as dotfile managers make."""
        if self.after is not None:
            target = self.path.resolve()
            target.parent.mkdir(parents=True, exist_ok=True)
            replace_file(str(target), self.after.encode(), keep_mode=True)
            return
        self.path.unlink()
        for folder in self.path.parents[:3]:  # those that were made for bide's own files
            if "bide" in folder.parts[-3:]:
                with suppress(OSError):
                    folder.rmdir()


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What the person chose, and the edits from which a host's file builds its settings. Each also undoes itself."""

    host: Host
    remove: bool = False
    reopen: bool = False
    approve: bool = False
    steer: bool = True
    program: str | None = None
    variables: tuple[str, ...] = ()
    installed: Sequence[str] = ()  # the server's command, as the host's settings have it now

    def plan(self) -> list[Change]:
        """Only the files that would differ."""
        changes = []
        for path, edit in self.host.settings(self).items():
            try:
                before = path.read_bytes().decode() if path.exists() else None
                after = None if self.remove and before is None else edit(before or "")
            except _UNREADABLE as error:
                raise Refusal(f"cannot understand {path}: {error}. Mend it, and run this again.") from None
            if after != before and (after or before is not None):
                changes.append(Change(path, before, after))
        return changes

    # What is there now

    @property
    def is_found(self) -> bool:
        return self.host.folder(self).is_dir() or bool(shutil.which(self.host.program))

    @property
    def is_installed(self) -> bool:
        return bool(self.installed)

    @property
    def was_approved(self) -> bool:
        return "--approve" in self.installed

    def knowing_what_is_installed(self) -> Self:
        for path in self.host.settings(replace(self, remove=True)):
            with suppress(OSError, *_UNREADABLE):
                if command := _server_command(path, self.read):
                    return replace(self, installed=command)
        return self

    def as_installed(self) -> Self:
        """The choices that were made then."""
        words = list(self.installed)
        program = words[words.index("--program") + 1] if "--program" in words[:-1] else None
        files = [path for path in self.host.settings(self) if path.is_file()]
        was_offered = any(path.name == "SKILL.md" for path in files)  # 0.1.0 had neither the skill nor the hook
        steer = not was_offered or any(b"--steer" in path.read_bytes() for path in files)
        return replace(self, reopen="--reopen" in words, approve=self.was_approved, program=program, steer=steer)

    def allows_only_park(self, path: Path) -> bool:
        """By the `permissions.allow` of this file."""
        rules = self.read(path).get("permissions", {}).get("allow", [])
        return "mcp__bide__park" in rules and not {"mcp__bide", "mcp__bide__*", "mcp__bide__exec"} & set(rules)

    def read(self, path: Path) -> Json:
        text = path.read_bytes().decode() if path.exists() else ""
        return tomllib.loads(text) if path.suffix == ".toml" else jsonc.load(text)

    def folder(self, in_home: str, variable: str = "") -> Path:
        return Path(os.environ.get(variable) or Path.home() / in_home)

    # The commands

    @property
    def server(self) -> list[str]:
        flags = [flag for flag, chosen in (("--reopen", self.reopen), ("--approve", self.approve)) if chosen]
        return self.command("--host", self.host.name, *flags, *(["--program", self.program] if self.program else []))

    @property
    def hook(self) -> list[str]:
        return self.command("--hook", self.host.name)

    @property
    def steerer(self) -> list[str]:
        return self.command("--steer", self.host.name)

    def forgiving(self, command: list[str]) -> str:
        """A hook that lets the call through, even if bide cannot start."""
        return f"{shlex.join(command)} || exit 0"

    def command(self, *options: str) -> list[str]:
        """It names the interpreter and the home, since a host that starts from the desktop has neither."""
        home = Paths().home
        # On Windows each host runs its hooks in a different shell, and all of them take forward slashes.
        in_home = ["--home", Path(home).as_posix()] if home else []
        return [Path(sys.executable).as_posix(), "-P", "-m", "bide", "mcp", *in_home, *options]

    # The edits

    def chain(self, *edits: TextEdit) -> TextEdit:
        ordered = edits[::-1] if self.remove else edits
        return lambda text: reduce(lambda edited, edit: edit(edited), ordered, text)

    def value(self, path: list[str], value: object) -> TextEdit:
        return lambda text: jsonc.drop(text, path) if self.remove else jsonc.put(text, path, value)

    def entry(self, section: str, fields: Json) -> TextEdit:
        """Field by field, so that whatever the user has added to bide's entry stays."""

        def edit(text: str) -> str:
            if self.remove:
                return jsonc.drop(text, [section, "bide"])
            for name, value in reversed(dict(fields).items()):
                text = jsonc.put(text, [section, "bide", name], value)
            return text

        return edit

    def toml_entry(self, section: str, fields: Callable[[Mapping[str, Any], Mapping[str, Any]], Json]) -> TextEdit:
        """`fields` is given the whole file, and bide's entry as it stands. A field that it gives as None is deleted."""

        def edit(text: str) -> str:
            document = tomlkit.parse(text)
            entry = document.get(section, {}).get("bide")
            if self.remove:
                return text if entry is None else _without_bide(document, section, text)
            wanted = fields(document, entry or {})
            if entry is not None:
                for key, value in wanted.items():
                    if value is None:
                        entry.pop(key, None)
                    elif entry.get(key) != value:
                        entry[key] = value
                return tomlkit.dumps(document)
            # At the end if TOML allows it, since tomlkit would part the next table from its comment.
            appended = (f"{text.rstrip()}\n\n" if text.strip() else "") + tomlkit.dumps({section: {"bide": wanted}})
            with suppress(tomllib.TOMLDecodeError):
                tomllib.loads(appended)
                return appended
            document[section]["bide"] = wanted
            return tomlkit.dumps(document)

        return edit

    def toml_line(self, line: str) -> TextEdit:
        """A top-level setting, unless the user has their own."""

        def edit(text: str) -> str:
            if self.remove:
                return text.replace(line, "")
            if line.split()[0] in tomllib.loads(text):
                return text
            schema = re.match(r"(#:.*\n)?", text)  # which must stay first
            assert schema
            return schema[0] + line + text[schema.end() :]

        return edit

    def passing(self, *usual: str) -> TextEdit:
        """Has the host pass these variables, and those of --env, on to the server."""

        def edit(text: str) -> str:
            for name in () if self.remove else (*usual, *self.variables):
                if name not in jsonc.load(text)["mcpServers"]["bide"].get("env", {}):
                    text = jsonc.put(text, ["mcpServers", "bide", "env", name], f"${{{name}:-}}")
            return text

        return edit

    def allowing(self, tool: str) -> TextEdit:
        """For --approve, in `permissions.allow`. A rule that the user wrote stays."""

        def edit(text: str) -> str:
            path, rules = ["permissions", "allow"], jsonc.load(text).get("permissions", {}).get("allow", [])
            if self.approve and not self.remove:
                return text if tool in rules else jsonc.put(text, path, [*rules, tool])
            if not (self.was_approved and tool in rules):
                return text
            kept = [rule for rule in rules if rule != tool]
            return jsonc.put(text, path, kept) if kept else jsonc.drop(text, path)

        return edit

    def file(self, text: str | None) -> Edit:
        """A whole file of bide's own."""
        return lambda _: None if self.remove else text

    def skill(self, folder: Path) -> Edits:
        return {folder / "skills" / "bide" / "SKILL.md": self.file(packaged("SKILL.md"))}

    def plugin(self, name: str) -> Edit:
        """A host's script, after `plugin.js`, which they all share."""
        steerer = self.steerer if self.steer else None
        values = {"SERVER": self.server, "HOOK": self.hook, "STEER": steerer, "INSTRUCTIONS": INSTRUCTIONS}
        shared = re.sub(r"__([A-Z]+)__", lambda found: json.dumps(values[found[1]]), packaged("plugin.js"))
        return self.file(shared + packaged(name))

    def hook_group(self, matcher: str | None = None, /, **options: object) -> Json:
        hooks = [{"type": "command", "command": shlex.join(self.hook), **options}]
        return {"matcher": matcher, "hooks": hooks} if matcher else {"hooks": hooks}

    def readiness(self) -> Json:
        """The group that holds back a first turn until the host has the tools."""
        return self.hook_group(command=shlex.join(self.command("--ready", "--hook", self.host.name)))

    def steering(self, matcher: str | None) -> list[Json]:
        """The group for the host's own shell tool, unless it is left out."""
        return [self.hook_group(matcher, command=self.forgiving(self.steerer))] if self.steer else []

    def hooks(self, groups: Mapping[str, list[Json]]) -> TextEdit:
        """bide's groups for each event, after the user's own."""

        def edit(text: str) -> str:
            for event, wanted in reversed(dict(groups).items()):
                path, before = ["hooks", event], jsonc.load(text).get("hooks", {}).get(event, [])
                ours = [] if self.remove else wanted
                theirs = [kept for group in before if (kept := self._without_our_hook(group))]
                if [group for group in before if group not in theirs] != ours:
                    text = jsonc.put(text, path, theirs + ours) if theirs or ours else jsonc.drop(text, path)
            return text

        return edit

    def _without_our_hook(self, group: Json) -> Json | None:
        hooks, ours = group.get("hooks", []), re.compile(rf" --(hook|steer) {self.host.name}( \|\| exit 0)?$")
        others = [hook for hook in hooks if not ours.search(hook.get("command", ""))]
        return group if others == hooks else group | {"hooks": others} if others else None


def packaged(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _server_command(path: Path, read: Callable[[Path], Json]) -> list[str]:
    if path.suffix in (".js", ".mjs"):
        line = re.search(r"^const SERVER = (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
        return list(json.loads(line[1])) if line else []
    document = read(path)
    for section in ("mcpServers", "mcp_servers", "mcp"):
        if command := (entry := document.get(section, {}).get("bide", {})).get("command"):
            return [*([command] if isinstance(command, str) else command), *entry.get("args", [])]
    return []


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
