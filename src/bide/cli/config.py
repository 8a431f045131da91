"""`bide config`."""

import json
import os
import shutil
import subprocess
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from typing import TYPE_CHECKING

from bide.cli import items, policy
from bide.cli.show import client_for, emit, remark
from bide.core.cleaning import visible
from bide.core.errors import Refusal, choose, shown
from bide.core.style import paint
from bide.protocol import config_ops
from bide.system import shells
from bide.system.paths import Paths, make_private

if TYPE_CHECKING:
    from bide.core.setting_keys import Setting

ACTIONS = {name: name for name in ("show", "get", "set", "unset", "edit", "path", "security")}
ACTIONS |= {"list": "show", "policy": "security"}
_EXAMPLES = """\
actions:
  show [KEY]          the settings in force, or those under KEY
  get KEY
  set KEY VALUE…      a list takes several values
  unset KEY           go back to the default
  edit                in $VISUAL or $EDITOR, and check it before it takes effect
  path                where the file is, which is also what no action prints
  security ACTION …   the same as `bide policy`

examples:
  bide config set tools.exec.timeoutSec 2h
  bide config set tools.exec.pathPrepend '~/bin' /opt/tools/bin"""


def define_config(parser: ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.add_argument("area", metavar="ACTION", nargs="?", help="show, get, set, unset, edit, path or security")
    parser.add_argument("action", metavar="KEY", nargs="?", help="such as tools.exec.timeoutSec")
    policy.define_subject(parser, "VALUE", "for set; for security, a command, a URL or a rule")


def run_config(args: Namespace) -> None:
    action, key, path = choose(args.area or "path", "config:", ACTIONS), args.action, Paths().config
    if action == "security":
        args.action = choose(key or "rules", "action", policy.ACTIONS)
        policy.run_policy(args)
        return
    if action == "set" and key and "=" in key and not args.words:
        key, *args.words = key.split("=", 1)
    needs_key = action in ("get", "set", "unset")
    if (needs_key and not key) or (key and action in ("edit", "path")) or bool(args.words) != (action == "set"):
        usage = action + " KEY" * needs_key + " VALUE" * (action == "set")
        raise Refusal(f"write it as `bide config {usage}`. `bide config show` lists the keys.")
    if action == "path":
        emit(args, {"file": path}, visible(path))
    elif action == "edit":
        _edit(args, path)
    elif action in ("set", "unset"):
        done = client_for(args).send(config_ops.change(key=key, words=args.words if action == "set" else None))
        emit(args, done, visible(f"{done['key']} = {_spelt(done['value'])}"))
        if done["note"]:
            remark(done["note"])
    else:
        _show(args, path, key or "", bare=action == "get")


def _show(args: Namespace, path: str, key: str, *, bare: bool) -> None:
    from bide.core import setting_keys
    from bide.core.settings_file import SettingsFile

    settings, found = SettingsFile(path).load(os.environ), setting_keys.under(key)
    values = {setting.name: setting.value(settings) for setting in found}
    if bare and len(found) == 1:
        (value,) = values.values()
        emit(args, value, visible(value if isinstance(value, str) else "" if value is None else json.dumps(value)))
        return

    def line(setting: "Setting") -> str:
        text = visible(f"{setting.name} = {_spelt(values[setting.name])}")
        return f"{text}  {paint('# changed', 'yellow')}" if setting.is_changed(settings) else text

    emit(args, values, lambda: "\n".join([paint(visible(f"# {path}"), "dim"), *map(line, found)]))


def _spelt(value: object) -> str:
    return "(not set)" if value is None else json.dumps(value, ensure_ascii=False)


def _edit(args: Namespace, path: str) -> None:
    """The editor gets a copy, so that work under way never sees half a file."""
    from bide.core.settings_file import SettingsFile
    from bide.system.replacing import replace_file

    if "BIDE_SHELL" in os.environ:
        raise Refusal("a command that bide runs cannot change the settings. Use a terminal of your own.")
    editor, draft = _editor(), os.path.join(os.path.dirname(path), "config.draft.toml")
    make_private(os.path.dirname(path))
    before = _read(path)
    if os.path.exists(draft) and (not before or os.path.getmtime(draft) >= os.path.getmtime(path)):
        remark("Going on with the changes that were not saved last time.")
    else:
        replace_file(draft, before)
    while True:
        if code := subprocess.run([*editor, draft], check=False).returncode:
            os.remove(draft)
            raise Refusal(f"{shown(editor[0])} exited with code {code}, so nothing was changed.")
        try:
            SettingsFile(draft).load({})
            break
        except Refusal as mistake:
            if not items.agrees(args, visible(f"{mistake}\nEdit it again?")):
                raise Refusal(f"{mistake} Nothing was changed. `bide config edit` goes on with your draft.") from None
    if _read(path) != before:
        raise Refusal(f"{path} was changed meanwhile, so it was left alone. Your version is {draft}.")
    if changed := (after := _read(draft)) != before:
        replace_file(os.path.realpath(path), after, keep_mode=True)  # it may be a link into somebody's dotfiles
    os.remove(draft)
    emit(args, {"file": path, "changed": changed}, visible(f"Saved {path}." if changed else "Nothing was changed."))


def _editor() -> list[str]:
    named = os.environ.get("VISUAL") or os.environ.get("EDITOR")
    if not named and not os.isatty(0):
        raise Refusal("edit needs a terminal, or EDITOR. From a script, use `bide config set KEY VALUE`.")
    for text in [named] if named else ["editor", "nano", "vi", "notepad"]:
        with suppress(ValueError, IndexError):
            words = [text] if shutil.which(text) else shells.split(text)
            if program := shutil.which(words[0]):
                return [program, *words[1:]]
    raise Refusal(f"the editor {shown(named or 'vi')} was not found. Set EDITOR, or use `bide config set KEY VALUE`.")


def _read(path: str) -> bytes:
    with suppress(FileNotFoundError), open(path, "rb") as file:
        return file.read()
    return b""
