"""Runs commands in PowerShell, as bide does on Windows."""

import os
import re
from collections.abc import Mapping, Sequence

from bide.core.errors import Refusal, shown

_PIECE = 16_000  # characters: a variable holds 32,767 units of UTF-16
_NAMES = ("pwsh.exe", "powershell.exe")
_QUOTES = re.compile("['\u2018-\u201b]")  # PowerShell takes the typographic ones for quotes too

# The only text on PowerShell's command line. The command is parsed once, as written, and its syntax errors are shown
# as such. PowerShell would exit with 0 or 1, so a last line notes whether the command's last statement succeeded.
_BOOT = """
$_bide = '' + {joined}; {forget}
try {{ [Console]::OutputEncoding = [Console]::InputEncoding = $OutputEncoding = [Text.UTF8Encoding]::new() }} catch {{}}
$ProgressPreference = 'SilentlyContinue'; $_bide_errors = $null
$null = [Management.Automation.Language.Parser]::ParseInput($_bide, [ref]$null, [ref]$_bide_errors)
if ($_bide_errors) {{ [Console]::Error.WriteLine($_bide_errors[0].ToString()); exit 2 }}
$_bide_ok = $true
{piped}. ([ScriptBlock]::Create($_bide + [char]10 + [char]10 + '$global:_bide_ok = $?'))
$host.SetShouldExit($(
if ($_bide_ok) {{ 0 }} elseif ($LASTEXITCODE) {{ $LASTEXITCODE }}
elseif ($Error[0].Exception -is [Management.Automation.CommandNotFoundException]) {{ 127 }}
elseif ($Error[0].FullyQualifiedErrorId -like 'NativeCommandError*') {{ 0 }} else {{ 1 }}))
"""


def find(configured: str | None, env: Mapping[str, str]) -> str:
    """PowerShell 7 if it is installed, or else the one that comes with Windows. Never one in the current directory."""
    if configured and os.path.basename(configured).lower().removesuffix(".exe") + ".exe" not in _NAMES:
        raise Refusal(
            f"tools.exec.shell is {shown(configured)}, and on Windows commands run only in PowerShell. "
            "Name pwsh or powershell in config.toml, or remove the setting."
        )
    variables = {name.upper(): value for name, value in {**os.environ, **env}.items()}
    folders = [folder.strip('"') for folder in variables.get("PATH", "").split(os.pathsep)]
    folders.append(os.path.join(variables.get("PROGRAMFILES", ""), "PowerShell", "7"))
    folders.append(os.path.join(variables.get("SYSTEMROOT", ""), "System32", "WindowsPowerShell", "v1.0"))
    for name in [configured.lower().removesuffix(".exe") + ".exe"] if configured else _NAMES:
        for folder in filter(os.path.isabs, folders):
            if os.path.lexists(path := os.path.join(folder, name)):  # the Store's is a link that cannot be followed
                return path
    wanted = f"tools.exec.shell {shown(configured)}" if configured else "PowerShell"
    raise Refusal(f"{wanted} is not found. Install PowerShell, or give its path as tools.exec.shell in config.toml.")


def invocation(shell: str, command: str, env: dict[str, str]) -> list[str]:
    """Returns the argv, and puts the command in `env`, where no rule of quoting applies."""
    names: list[str] = []
    for start in range(0, len(command), _PIECE):
        names.append(f"$env:_BIDE_{len(names)}")
        env[names[-1].removeprefix("$env:")] = command[start : start + _PIECE]
    for name in ("SYSTEMROOT", "PATHEXT"):  # without these PowerShell does not start, or finds no program
        if name in os.environ and name not in map(str.upper, env):
            env[name] = os.environ[name]
    env.setdefault("PYTHONIOENCODING", "utf-8")  # on a pipe Python would write the system's code page
    # PowerShell reads all its input first, if its command line names $input.
    piped = "$input | " if re.search(r"\$input\b", command, re.IGNORECASE) else ""
    boot = _BOOT.format(joined=" + ".join(names), forget=" = ".join([*names, "$null"]), piped=piped)
    return [shell, "-NoLogo", "-NoProfile", "-Command", boot.strip()]


def quote(word: str) -> str:
    plain = re.fullmatch(r"[A-Za-z][\w.:/\\-]*|--?[A-Za-z][\w-]*", word, re.ASCII)
    return word if plain else "'" + _QUOTES.sub(r"\g<0>\g<0>", word) + "'"


def join(argv: Sequence[str]) -> str:
    line = " ".join(map(quote, argv))
    return f"& {line}" if line.startswith("'") else line
