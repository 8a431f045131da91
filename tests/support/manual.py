"""The manual's pages and examples, and the tables in it that come from the code. scripts/reference rewrites those."""

import argparse
import json
import re
from pathlib import Path

from bide.cli.commands import COMMANDS, parser_for
from bide.core.settings import Settings
from bide.core.settings_file import _all_keys
from bide.tools.registry import definitions

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
_SHARES_OPTIONS_WITH = {"wait": "park", "run": "exec", "jobs": "schedule", "config": "policy"}
_ACTIONS_LISTED = ("config", "daemon")  # the others' are on pages of their own
_GENERATED = re.compile(r"(<!-- (\w+): made by scripts/reference -->\n).*?(<!-- end -->)", re.S)


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M)


def section(page, heading):
    return (ROOT / "docs" / page).read_text().split(f"\n## {heading}\n")[1].partition("\n## ")[0]


def refreshed(page):
    makers = {"settings": _settings, "commands": _commands, "tools": _tools}
    return _GENERATED.sub(lambda found: f"{found[1]}\n{makers[found[2]]()}\n{found[3]}", page.read_text())


def _table(headings, rows):
    lines = [headings, *([cell.replace("|", "\\|").replace("<", "&lt;") for cell in row] for row in rows)]
    head, *body = ("| " + " | ".join(line) + " |\n" for line in lines)
    return head + "|---" * len(headings) + "|\n" + "".join(body)


def _settings():
    rows = []
    for path, key in _all_keys(Settings):
        if not key.table:
            default = "" if key.default is None else f"`{json.dumps(key.default)}`"
            meaning = key.annotation.__metadata__[-1].description
            meaning += " Clamped to {} to {}.".format(*key.clamp) if key.clamp else ""
            variable = f"`{key.variables[0]}`" if key.variables else ""
            rows.append([f"`{'.'.join((*path, key.name))}`", default, variable, meaning])
    return _table(["Key", "Default", "Variable", "Meaning"], rows)


def _commands():
    return "\n".join(map(_command, COMMANDS))


def _command(name):
    description = COMMANDS[name][1]
    parts, rows = [f"### bide {name}\n\n{description}\n"], _arguments(name)
    if description.startswith("The same as "):
        return parts[0]
    if other := _SHARES_OPTIONS_WITH.get(name):
        theirs = {spelling: meaning for spelling, meaning in _arguments(other).items() if spelling.startswith("`-")}
        lacking = ", ".join(spelling for spelling in theirs if spelling not in rows)
        exception = f", apart from {lacking}" if lacking else ""
        parts.append(f"It also takes the options of [`bide {other}`](#bide-{other}){exception}.\n")
        rows = {spelling: meaning for spelling, meaning in rows.items() if theirs.get(spelling) != meaning}
    if rows:
        parts.append(_table(["Argument", "Meaning"], rows.items()))
    if name in _ACTIONS_LISTED:
        parts.append("```\n" + parser_for(name).epilog.partition("\n\n")[0] + "\n```\n")
    return "\n".join(parts)


def _arguments(name):
    return {
        f"`{_spelling(action)}`": action.help or (", ".join(action.choices or ()) if action.metavar else "")
        for action in parser_for(name)._actions
        if action.dest not in ("help", "json", "owner") and action.help != argparse.SUPPRESS
    }


def _spelling(action):
    value = action.metavar or ("|".join(map(str, action.choices)) if action.choices else action.dest.upper())
    value = {0: "", "?": f"[{value}]", "*": f"[{value} …]", "+": f"{value} …", "...": f"{value} …"}.get(
        action.nargs, value
    )
    return f"{', '.join(action.option_strings)} {value}".strip()


def _tools():
    parts = []
    for tool in definitions(Settings(), for_agent=True):
        fields = ", ".join(map("`{}`".format, tool["parameters"]["properties"]))
        parts.append(f"### {tool['name']}\n\n> {tool['description']}\n\nFields: {fields}.\n")
    return "\n".join(parts)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(refreshed(page))
