"""Stand-ins for systemctl, loginctl and launchctl, which record their calls and really run the service.

They read the unit or the plist as their manuals say, and restart its command only if the file asks for that.
Run as a script, this file is those programs.
"""

import json
import os
import plistlib
import re
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

_PROGRAMS = {"systemd": ("systemctl", "loginctl"), "launchd": ("launchctl",)}


class StandIn:
    """Gives `home` a PATH with nothing else on it, so that no real manager can be reached."""

    def __init__(self, home, kind):
        self.kind = kind
        self.folder = home.root / "manager"
        self.folder.mkdir(exist_ok=True)
        for name in _PROGRAMS[kind]:
            script = shlex.join([sys.executable, "-I", "-S", __file__, str(self.folder), name])
            (self.folder / name).write_text(f'#!/bin/sh\nexec {script} "$@"\n')
            (self.folder / name).chmod(0o755)
        self.env = {"PATH": str(self.folder)}

    def set(self, flag):
        """`linger`, or `unreachable`, or `refuse-` and a verb."""
        (self.folder / flag).touch()

    def calls(self):
        return (self.folder / "calls").read_text().splitlines()

    def pid(self, name):
        return _Service(self.folder, name).pid()

    def supervising(self, name):
        return _Service(self.folder, name).supervising()


class _Service:
    def __init__(self, folder, name):
        self.folder, self.name = folder, name
        self.plan, self.main, self.keeper = (folder / f"{name}.{part}" for part in ("plan", "main", "keeper"))

    def pid(self):
        with suppress(FileNotFoundError):
            return int(self.main.read_text() or 0)
        return 0

    def supervising(self):
        return self.keeper.exists()

    def start(self):
        with suppress(FileExistsError):
            self.keeper.touch(exist_ok=False)
            null = subprocess.DEVNULL
            argv = [sys.executable, "-I", "-S", __file__, str(self.folder), "keep", self.name]
            subprocess.Popen(argv, stdin=null, stdout=null, stderr=null, start_new_session=True)

    def stop(self):
        with suppress(FileNotFoundError), self.keeper.open("r+") as keeper:
            keeper.write("stop")
        while self.supervising():
            with suppress(ProcessLookupError):
                if pid := self.pid():
                    os.kill(pid, signal.SIGTERM)
            time.sleep(0.05)

    def keep(self):
        plan = json.loads(self.plan.read_text())
        while not self.keeper.read_text():
            with open(plan["log"], "a") as log:
                child = subprocess.Popen(plan["argv"], env=plan["env"], cwd="/", stdout=log, stderr=log)
            self.main.write_text(str(child.pid))
            code = child.wait()
            self.main.unlink()
            if plan["restart"] != "always" and not (plan["restart"] == "on-failure" and code):
                break
        self.keeper.unlink()


def _words(line, *, variables):
    line = re.sub("%(.)", lambda found: "%" if found[1] == "%" else "SPECIFIER", line)
    words = [re.sub(r"\\(.)", r"\1", quoted) or bare for quoted, bare in re.findall(r'"((?:\\.|[^"\\])*)"|(\S+)', line)]
    if variables:
        words = [re.sub(r"\$\$|\$\{[^}]*\}|^\$\w+$", lambda found: "$" * (found[0] == "$$"), word) for word in words]
    return words


def _systemctl(folder, words):
    assert words.pop(0) == "--user"
    verb, service = words[0], _Service(folder, words[-1])
    units = Path(os.environ["HOME"], ".config/systemd/user")
    link = units / "default.target.wants" / service.name
    if verb == "daemon-reload":
        for unit in units.glob("*.service"):
            keys = re.findall(r"^(\w+)=(.*)$", unit.read_text(), re.MULTILINE)
            env = dict(_words(value, variables=False)[0].split("=", 1) for key, value in keys if key == "Environment")
            argv, restart = _words(dict(keys)["ExecStart"], variables=True), dict(keys).get("Restart")
            plan = {"argv": argv, "env": env, "restart": restart, "log": os.devnull}
            _Service(folder, unit.name).plan.write_text(json.dumps(plan))
    if verb == "enable" and not link.is_symlink():
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(units / service.name)
    if verb == "disable":
        link.unlink(missing_ok=True)
    if verb in ("stop", "restart") or "--now" in words:
        service.stop()
    if verb in ("start", "restart"):
        service.start()
    if "--property=MainPID" in words:
        print(service.pid())
    return verb == "is-enabled" and not link.exists()


def _launchctl(folder, words):
    verb, target = words[:2]
    service = _Service(folder, target.split("/")[-1])
    if verb == "bootstrap":
        agent = plistlib.loads(Path(words[2]).read_bytes())
        service = _Service(folder, agent["Label"])
        if service.plan.exists():
            return "Bootstrap failed: 5: Input/output error"
        restart = "on-failure" if agent["KeepAlive"] == {"SuccessfulExit": False} else agent["KeepAlive"] and "always"
        plan = {"argv": agent["ProgramArguments"], "env": agent["EnvironmentVariables"], "restart": restart}
        service.plan.write_text(json.dumps(plan | {"log": agent["StandardErrorPath"]}))
    elif verb == "enable" or target.count("/") == 1:
        return None
    elif not service.plan.exists():
        return f'Could not find service "{service.name}"'
    if verb in ("bootstrap", "kickstart"):
        service.start()
    if verb == "bootout":
        service.stop()
        service.plan.unlink()
    if verb == "print" and service.pid():
        print(f"{target} = {{\n\tstate = running\n\tpid = {service.pid()}\n}}")
    return None


def _main(folder, program, *words):
    folder = Path(folder)
    if program == "keep":
        return _Service(folder, words[0]).keep()
    with open(folder / "calls", "a") as calls:
        print(program, *words, file=calls)
    if (folder / "unreachable").exists():
        return "Failed to connect to bus: No medium found"
    if any((folder / f"refuse-{word}").exists() for word in words):
        return "Access denied"
    if program == "loginctl":
        return print("yes" if (folder / "linger").exists() else "no")
    return (_systemctl if program == "systemctl" else _launchctl)(folder, list(words))


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]) or 0)
