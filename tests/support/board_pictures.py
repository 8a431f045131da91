"""The manual's pictures of `bide status` and `bide top`, from a real daemon with real work."""

import sys
import tempfile
from pathlib import Path

from support.board import reaches
from support.home import Home
from support.picture import COLUMNS, svg
from support.waiting import until
from support.web import Reply, Web

PROGRAMS = {
    "build.sh": 'for part in cart checkout search; do echo "Compiling $part"; done; sleep 1000',
    "backup.sh": "stty -echo; printf 'Passphrase: '; read -r word",
    "lint.sh": "echo 'cart.py:2: unused name'; exit 1",
}


def fill(home, url):
    for name, text in PROGRAMS.items():
        (home.work / name).write_text(f"#!/bin/sh\n{text}\n")
        (home.work / name).chmod(0o755)
    home.json("run", "--title", "build", "./build.sh")
    home.json("run", "--pty", "./backup.sh")
    home.json("run", "./lint.sh")
    home.json("park", "until", "02:00", "--title", "release 1.4", "--then", "./deploy.sh")
    home.json("park", "for_url", url, "--probe-now", "--title", "staging is up")
    home.json("schedule", "fetch", "--every", "15m", "--run", "git fetch")
    home.configure('[policy]\naskFor = ["sdk"]')
    home.new_client("ci").tool("exec", {"command": "git push origin main", "workdir": "/srv"})
    until(lambda: home.run("status", "--line").stdout.startswith("2 need you"), "the question")
    until(lambda: "503" in reaches(home, "staging is up", "waiting")["detail"], "the probe")


def draw(root):
    home = Home(root)
    try:
        with Web() as web:
            fill(home, web.serve("/health", Reply(503, "starting")))
            with home.terminal("status", cols=COLUMNS, rows=40) as terminal:
                assert terminal.wait() == 0
                status = _picture(terminal, "bide status", "what needs you, runs, waits and has finished")
            with home.terminal("top", cols=COLUMNS, rows=24) as terminal:
                terminal.wait_for("q quit")
                terminal.type("\x1b[B" * 2)
                terminal.wait_for("Compiling search")
                terminal.wait_for("k kill")
                top = _picture(terminal, "bide top", "the same list, above the chosen command's output")
    finally:
        home.close()
    assert str(root) not in status + top
    return {"status": status, "top": top}


def _picture(terminal, title, about):
    return svg(terminal.screen().rstrip().split("\n"), terminal.styles(), title, about)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name, picture in draw(Path(folder).resolve()).items():
            Path(sys.argv[1], f"{name}.svg").write_text(picture, encoding="utf-8")
