"""bide under real systemd, in a virtual machine with no network. `scripts/systemd-vm --help` says how to run it."""

import argparse
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from support.waiting import until

ROOT = Path(__file__).parent.parent.parent
PACKAGES = "systemd-sysv,dbus,dbus-user-session,libpam-systemd,udev,python3,procps,kmod,linux-image-cloud-amd64"
PATIENCE = 1200
_SITE = "opt/bide/lib/python3.11/site-packages"
# A root shell on the second serial port. It is not a login, so the user's manager runs only by lingering.
_SHELL_UNIT = """\
[Unit]
After=systemd-user-sessions.service systemd-logind.service
[Service]
ExecStart=/bin/sh -c 'exec <>/dev/ttyS1 >&0 2>&0; stty raw -echo; echo shell-is-up; cat | sh'
"""
_AS_USER = "cd /home/ada && setpriv --reuid ada --regid ada --init-groups env -i HOME=/home/ada USER=ada LANG=C.UTF-8"
_AS_USER += " PATH=/usr/local/bin:/usr/bin:/bin XDG_RUNTIME_DIR=/run/user/1000"
_TRAPPING = "trap 'echo TERM >> {0}; exit' TERM; touch {0}.up; sleep 9999 & wait"


def run(*argv):
    subprocess.run(list(map(str, argv)), check=True, stdout=sys.stderr)


def _copy_dependencies(site):
    """From this environment: each package that bide requires, and what those require."""
    names = ["bide"]
    for name in names:
        for requirement in map(Requirement, metadata.requires(name) or ()):
            if requirement.name not in names and (not requirement.marker or requirement.marker.evaluate({"extra": ""})):
                names.append(requirement.name)
    for name in names[1:]:
        for file in metadata.files(name):
            if ".." not in file.parts and file.locate().exists():
                (site / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file.locate(), site / file)


def build(folder, disk):
    """Debian is kept between runs. bide and its dependencies are copied in afresh."""
    root = folder / "root"
    if not (folder / "bootstrapped").exists():
        shutil.rmtree(root, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        run("debootstrap", "--variant=minbase", f"--include={PACKAGES}", "bookworm", root)
        (folder / "bootstrapped").touch()
    if not (root / "home/ada").exists():
        run("chroot", root, "useradd", "--create-home", "--uid", "1000", "ada")
    if not (root / _SITE).exists():
        run("chroot", root, "python3", "-m", "venv", "--without-pip", "/opt/bide")
    _copy_dependencies(root / _SITE)
    shutil.rmtree(root / _SITE / "bide", ignore_errors=True)
    shutil.copytree(ROOT / "src/bide", root / _SITE / "bide", ignore=shutil.ignore_patterns("__pycache__"))
    (root / "usr/local/bin/bide").write_text('#!/bin/sh\nexec /opt/bide/bin/python -m bide "$@"\n')
    (root / "usr/local/bin/bide").chmod(0o755)
    # Its user cannot write there, so what the daemon loads is compiled now.
    run("chroot", root, "/opt/bide/bin/python", "-m", "compileall", "-qq", f"/{_SITE}/bide")
    run("chroot", root, "env", "-i", "/opt/bide/bin/python", "-c", "import bide.daemon.main, psutil")
    (root / "etc/systemd/system/shell.service").write_text(_SHELL_UNIT)
    (root / "etc/fstab").write_text("/dev/vda / ext4 defaults 0 0\n")
    for package in (root / "var/cache/apt/archives").glob("*.deb"):
        package.unlink()
    run("mke2fs", "-q", "-t", "ext4", "-d", root, disk, "3G")
    return next((root / "boot").glob("vmlinuz-*")), next((root / "boot").glob("initrd.img-*"))


class Machine:
    def __init__(self, scratch, disk, kernel, initrd):
        self._scratch = scratch
        options = "root=/dev/vda rw console=ttyS0 quiet systemd.wants=shell.service"
        self._argv = [shutil.which("qemu-system-x86_64"), "-accel", "tcg", "-cpu", "max", "-m", "1024", "-nic", "none"]
        self._argv += ["-display", "none", "-no-reboot", "-kernel", kernel, "-initrd", initrd, "-append", options]
        self._argv += ["-drive", f"file={disk},format=raw,if=virtio", "-serial", f"file:{scratch}/console"]
        self._qemu = None

    def boot(self):
        self._port, theirs = socket.socketpair()
        with theirs:
            serial = ["-chardev", f"socket,id=shell,fd={theirs.fileno()}", "-serial", "chardev:shell"]
            self._qemu = subprocess.Popen([*self._argv, *serial], env={}, pass_fds=[theirs.fileno()])
        self._port.settimeout(PATIENCE)
        self._read("shell-is-up")

    def root(self, command):
        self._port.sendall(f"({command}) </dev/null 2>&1; echo; echo ended-with-$?-$((6*7))\n".encode())
        return self._read(r"ended-with-\d+-42\n").strip()

    def user(self, command):
        return self.root(f"{_AS_USER} sh -c {shlex.quote(command)}")

    def bide(self, *words):
        said = self.user(shlex.join(["bide", "--json", *words]))
        assert said.startswith(("{", "[")), said
        return json.loads(said)

    def wait_for(self, name):
        """Without running bide, which would start the daemon."""
        until(lambda: time.sleep(1) or self.root(f"test -e /home/ada/{name} && echo yes"), name, PATIENCE)

    def daemon(self):
        return self.user("systemctl --user show --property=MainPID --value bide.service")

    def shut_down(self):
        self._port.sendall(b"systemctl poweroff\n")
        self._qemu.wait(PATIENCE)
        self._port.close()

    def cut_power(self):
        if self._qemu:
            self._qemu.kill()
            self._qemu.wait()
            self._port.close()

    def _read(self, pattern):
        heard = b""
        while not (found := re.search(pattern, text := heard.decode(errors="replace"))):
            piece = self._port.recv(65536)
            assert piece, f"the machine stopped; see {self._scratch}/console"
            heard += piece
        return text[: found.start()]


class Checks:
    def __init__(self, machine):
        self.machine, self.failed = machine, 0

    def expect(self, holds, claim, seen):
        self.failed += not holds
        print(f"{'ok    ' if holds else 'FAILED'} {claim}: {seen!r}", flush=True)

    def without_the_service(self):
        machine = self.machine
        machine.root("loginctl enable-linger ada")
        until(lambda: machine.user("systemctl --user is-active default.target") == "active", "the manager", PATIENCE)
        terminal = "systemd-run --user --quiet --scope --unit terminal"
        machine.user(f"{terminal} bide exec -b 'cat /proc/self/cgroup > group; sleep 9999'")
        machine.wait_for("group")
        daemon = machine.bide("daemon", "status")["pid"]
        groups = machine.user(f"cat /proc/{daemon}/cgroup group")
        own = "bide-daemon-" in groups and "bide-commands-" in groups
        self.expect(own, "the daemon and its commands leave a terminal's scope", groups)
        machine.user("systemctl --user kill --signal KILL terminal.scope")
        state = machine.bide("daemon", "status")
        self.expect((state["pid"], state["busy"]) == (daemon, 1), "both outlive that scope", state["busy"])

    def install(self):
        machine = self.machine
        said = machine.user("bide daemon install")
        pid = machine.daemon()
        state = machine.bide("daemon", "status")
        self.expect((str(state["pid"]), state["busy"]) == (pid, 1), "install hands the daemon to systemd", said)
        machine.root(f"kill -9 {pid}")
        again = until(lambda: (new := machine.daemon()) not in (pid, "0") and new, "a restart", PATIENCE)
        state = until(lambda: (state := machine.bide("daemon", "status"))["running"] and state, "its start", PATIENCE)
        seen = (str(state["pid"]), state["busy"])
        self.expect(seen == (again, 1), "it is restarted after kill -9, and still has its command", seen)
        watchers = machine.root("pgrep -fc 'bide-watche[r]'")
        self.expect(watchers == "0", "no watcher competes with systemd", watchers)

    def clean_shutdown(self):
        machine = self.machine
        machine.bide("exec", "-b", _TRAPPING.format("signals"))
        machine.wait_for("signals.up")
        machine.bide("park", "for_file", "/run/booted", "--interval", "5s", "--then", "echo ran >> after-shutdown")
        machine.shut_down()
        machine.boot()
        signals = machine.user("cat signals")
        self.expect(signals == "TERM", "a shutdown sends a command SIGTERM", signals)
        self._fires("after-shutdown", "a park fires after it, with nobody logged in")

    def power_cut(self):
        machine = self.machine
        machine.root("rm /run/booted")
        deploy = "echo ran >> deploys; sync deploys .; echo half way; touch deploying; sleep 9999"
        machine.bide("park", "delay", "1s", "--then", deploy, "--owner", "deploy")
        machine.wait_for("deploying")
        began = time.monotonic()
        time.sleep(10)
        machine.bide("park", "for_file", "/run/booted", "--interval", "5s", "--then", "echo ran >> after-cut")
        machine.cut_power()
        ran_for = time.monotonic() - began
        machine.boot()
        self._fires("after-cut", "a park made just before a power cut fires")
        wakes = machine.bide("inbox", "--owner", "deploy")
        (text,) = [wake["text"] for wake in wakes if wake["kind"] == "exec"]
        told = "It was running when the machine stopped: check what it did" in text and "half way" in text
        self.expect(told, "the --then that was running is reported, with its output", text)
        seconds = re.search(r"ran for at least (?:([\d.]+)s|\d+ms)\.", text)
        self.expect(seconds and float(seconds[1] or 0) <= ran_for, "the time off is not run time", round(ran_for))
        runs = machine.user("cat deploys after-shutdown")
        self.expect(runs.split() == ["ran", "ran"], "nothing has run a second time", runs)

    def _fires(self, name, claim):
        self.machine.root("touch /run/booted")
        self.machine.wait_for(name)
        runs = self.machine.user(f"cat {name}; sync")
        self.expect(runs == "ran", claim, runs)


def main():
    about = "Check bide under real systemd, in a virtual machine. Needs root, debootstrap, mke2fs and qemu-system-x86."
    parser = argparse.ArgumentParser(prog="scripts/systemd-vm", description=about)
    parser.add_argument("--cache", type=Path, default=ROOT / ".cache/systemd-vm", help="where Debian is kept")
    args = parser.parse_args()
    if os.geteuid() or not all(map(shutil.which, ("debootstrap", "mke2fs", "qemu-system-x86_64"))):
        parser.error("run it as root, after `apt-get install debootstrap e2fsprogs qemu-system-x86`")
    if sys.version_info[:2] != (3, 11) or os.uname().machine != "x86_64":
        parser.error("the machine gets this environment's packages, so this needs Python 3.11 on x86_64")
    scratch = Path(tempfile.mkdtemp(prefix="bide-vm-"))
    machine = Machine(scratch, scratch / "disk", *build(args.cache.absolute(), scratch / "disk"))
    checks = Checks(machine)
    print(f"The disk and the console's log are in {scratch}.", file=sys.stderr)
    try:
        machine.boot()
        print(machine.root("systemctl --version | head -1; uname -r"), flush=True)
        checks.without_the_service()
        checks.install()
        checks.clean_shutdown()
        checks.power_cut()
    finally:
        machine.cut_power()
    if checks.failed:
        sys.exit(f"{checks.failed} failed.")
    shutil.rmtree(scratch)


if __name__ == "__main__":
    main()
