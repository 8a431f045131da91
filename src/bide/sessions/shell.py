"""Turns a command's text into the program and environment that run it."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache

from bide.core.errors import Refusal, shown
from bide.shell.reader import read_line
from bide.system import WINDOWS, powershell

_PIECE = 30_000  # characters: Linux takes at most 128 KiB in one variable

_HARMLESS = ("cd", "echo", "export", "sleep", "ulimit", "umask")  # these cannot set a trap or define a function
_PROGRAM = re.compile(r"[\w./][\w./+-]*")
# Shells do these themselves, even where a program of the same name exists.
_BUILT_IN = re.compile(
    r"[.]|alias|bg|cd|command|echo|false|fc|fg|getopts|hash|jobs|kill|printf|pwd|read|test|time|true|type|"
    r"ulimit|umask|unalias|wait"
)
# A node's PATH cannot be searched from here, so there every other word is taken for a program.
_SHELLS_OWN = re.compile(
    r"bind|break|builtin|caller|case|chdir|compgen|complete|compopt|continue|coproc|declare|dirs|disown|do|done|elif|"
    r"else|enable|esac|eval|exec|exit|export|fi|for|function|help|history|if|in|let|local|logout|mapfile|popd|pushd|"
    r"readarray|readonly|return|select|set|shift|shopt|source|suspend|then|times|trap|typeset|unset|until|while"
)

_DETACHES = re.compile(r"\b(?:nohup|setsid)\b.*(?<![&>])&(?![&>])|\bdisown\b", re.DOTALL)
_LIKE_SH = ("bash", "sh", "dash", "zsh", "ksh")

PAGERS = {"PAGER": "cat", "GIT_PAGER": "cat", "GH_PAGER": "cat", "MANPAGER": "cat", "SYSTEMD_PAGER": "cat"}
_NO_EDITOR = (
    'case "$EDITOR" in true|:|cat|sed\\ *) eval "$EDITOR \\"\\$@\\""; exit;; esac; '
    "echo 'bide: an editor needs a terminal. Give the text on the command line, or use pty: true.' >&2; false"
)


def find_shell(configured: str | None, env: Mapping[str, str]) -> str:
    if WINDOWS:
        return powershell.find(configured, env)
    path = env.get("PATH", "")
    shell = _which(configured or "bash", path)
    if not configured:
        return shell or "/bin/sh"
    if not shell:
        raise Refusal(f"tools.exec.shell {shown(configured)} is not a program. Mend it in config.toml.")
    if os.path.basename(os.path.realpath(shell)) not in _LIKE_SH and not _reads_sh(shell, path):
        raise Refusal(
            f"tools.exec.shell {shown(configured)} does not read the language of sh, in which commands are written "
            f"and judged. Set it to bash or zsh, or remove it. A command can still call `{configured} -c`."
        )
    return shell


@lru_cache(maxsize=8)
def _reads_sh(shell: str, path: str) -> bool:
    """fish would run nothing, and exit 0."""
    env = {"PATH": path or os.defpath}
    argv = invocation(shell, "exit $((6 * 7))", env)
    with suppress(OSError, subprocess.TimeoutExpired):  # its first command will tell
        done = subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=10)
        return done.returncode == 42
    return True


def _which(name: str, path: str) -> str | None:
    found = _search(name, path)
    if not found or not os.access(found, os.X_OK):
        _search.cache_clear()
        found = _search(name, path)
    return found


@lru_cache(maxsize=32)
def _search(name: str, path: str) -> str | None:
    folders = [folder for folder in path.split(":") if os.path.isabs(folder)]
    return shutil.which(name, path=":".join([*folders, "/usr/bin", "/bin"]))


def invocation(shell: str, command: str, env: dict[str, str], *, here: bool = True, pty: bool = False) -> list[str]:
    """Returns the argv, and puts the command in `env`: in argv, `ps` would show it and `pgrep -f` match it."""
    if WINDOWS:
        return powershell.invocation(shell, command, env)
    command = _exec_last(command, env, here)
    if pty and _DETACHES.search(command):
        # The shell exits, and its terminal hangs up, before the job has got as far as ignoring that.
        command = f"trap '' HUP; {command}"
    names: list[str] = []
    for start in range(0, len(command), _PIECE):
        names.append(f"_BIDE_{len(names)}")
        env[names[-1]] = command[start : start + _PIECE]
    joined = "".join(f"${name}" for name in names)
    return [shell, "-c", f'_bide="{joined}"; unset {" ".join(names)}; eval "$_bide"', os.path.basename(shell)]


def _exec_last(command: str, env: Mapping[str, str], here: bool) -> str:
    """Have the shell become a lone program, as `sh -c` does and `eval` does not.

    Otherwise a crash would reach the holder as the shell's exit code 139, and not as SIGSEGV.
    """
    if len(command) >= _PIECE:
        return command
    commands, reading = read_line(command)
    if not commands or reading.unfinished or not reading.syntax <= {"&&", ";", "\n"}:
        return command
    *earlier, last = commands
    if any(other.depth or other.words[0].text not in _HARMLESS for other in earlier) or last.depth:
        return command
    before, program = command[: last.places[0].start], command[last.places[0]]
    if not _PROGRAM.fullmatch(program) or command[last.places[-1].stop :].strip():
        return command
    if "/" not in program:
        shadowed = _BUILT_IN.fullmatch(program) or f"BASH_FUNC_{program}%%" in env or "BASH_ENV" in env
        if shadowed or "PATH=" in before:
            return command
        if not (shutil.which(program, path=env.get("PATH", "")) if here else not _SHELLS_OWN.fullmatch(program)):
            return command
    return f"{before}exec {command[len(before) :]}"


def environment(inherited: Mapping[str, str], additions: Mapping[str, str], cwd: str, *, pty: bool) -> dict[str, str]:
    """The caller's environment, set so that nothing waits for a person, unless `additions` says otherwise."""
    env = {"PYTHONUNBUFFERED": "1", **inherited, **PAGERS, "BIDE_SHELL": "exec", "OPENCLAW_SHELL": "exec"}
    if env.get("PWD") != cwd:
        env["PWD"] = cwd
    if "PAGER" in additions:
        env.update(dict.fromkeys(PAGERS, additions["PAGER"]))
    if pty:
        env["TERM"] = "xterm-256color"
        for name in env.keys() & {"COLUMNS", "LINES"}:
            env[name] = ""  # they describe the caller's terminal, and would win over this one's size
        _allow_editors(env)
    env.update(additions)
    if not pty:
        env.setdefault("GIT_TERMINAL_PROMPT", "0")
        if not additions.keys() & {"EDITOR", "VISUAL", "GIT_EDITOR"}:
            _refuse_editors(env)
    return env


def _allow_editors(env: dict[str, str]) -> None:
    """The caller may itself be a command that bide ran without a terminal."""
    if env.get("GIT_EDITOR") == _NO_EDITOR:
        del env["GIT_EDITOR"]
    for name in [name for name, value in env.items() if value == _NO_EDITOR]:
        env[name.replace("VALUE", "KEY")] = "bide.unused"  # removing it would leave a hole in git's numbering
        env[name] = ""
        env.pop("GIT_TERMINAL_PROMPT", None)


def _refuse_editors(env: dict[str, str]) -> None:
    if env.get("GIT_EDITOR", "true") not in ("true", ":"):
        env["GIT_EDITOR"] = _NO_EDITOR
    # As configuration rather than GIT_EDITOR, so that `git -c core.editor=true` still wins.
    count = env.get("GIT_CONFIG_COUNT") or "0"
    if count.isdecimal() and _NO_EDITOR not in env.values():
        env[f"GIT_CONFIG_KEY_{count}"] = "core.editor"
        env[f"GIT_CONFIG_VALUE_{count}"] = _NO_EDITOR
        env["GIT_CONFIG_COUNT"] = str(int(count) + 1)
