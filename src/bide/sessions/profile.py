"""Gives a command the user's own PATH and profile, as `tools.exec.pathPrepend` and `tools.exec.login` ask."""

import os
import shlex
from collections.abc import Collection, Sequence

_LOGIN_SHELLS = ("bash", "dash", "fish", "ksh", "sh", "zsh")  # those that take -l together with -c
_KEPT = "_BIDE_KEPT_"


def prepend_path(env: dict[str, str], folders: Sequence[str]) -> str:
    """Returns what it has put in front."""
    home = env.get("HOME") or os.path.expanduser("~")
    first = os.pathsep.join(home + name[1:] if name[:2] in ("~", "~/", "~\\") else name for name in folders)
    if first:
        name = next((name for name in ("PATH", "Path") if name in env), "PATH")
        env[name] = os.pathsep.join([first, env.get(name) or os.defpath])
    return first


def under_login(argv: list[str], env: dict[str, str], kept: Collection[str], first: str, *, here: bool) -> list[str]:
    """The user's login shell reads its profile, and then becomes the command.

    A profile may change directory, replace PATH and set anything. So the directory and the variables in `kept`
    are put back afterwards, and the profile's PATH goes between `first` and the caller's.
    """
    if "-NoProfile" in argv:  # PowerShell has no login shell, and reads the profile itself
        return [word for word in argv if word != "-NoProfile"]
    names = sorted({name for name in (*kept, "PATH", "PWD") if name in env and name.isascii() and name.isidentifier()})
    env.update({_KEPT + name: env[name] for name in names})
    steps = [f'export {name}="${_KEPT}{name}"' for name in names if name in kept or name != "PATH"]
    if "PATH" not in kept:
        before = f"{shlex.quote(first)}:" if first else ""
        steps.append(f'export PATH={before}"$PATH${{{_KEPT}PATH:+:${_KEPT}PATH}}"')
    steps += [f'cd "${_KEPT}PWD" || exit 125', f"unset _BIDE_LOGIN {' '.join(_KEPT + name for name in names)}"]
    env["_BIDE_LOGIN"] = "\n".join([*steps, f"exec {shlex.join(argv)}"])
    login = env.get("SHELL", "")
    usable = os.path.basename(login) in _LOGIN_SHELLS and (not here or os.access(login, os.X_OK))
    return [login if usable else argv[0], "-l", "-c", 'exec /bin/sh -c "$_BIDE_LOGIN"']
