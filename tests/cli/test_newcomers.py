"""What someone who has never seen bide might type. Each works, or is answered with the command that does."""

import re
import shlex

import pytest

from bide.cli.commands import COMMANDS
from support.home import Home
from support.web import Reply

pytestmark = pytest.mark.slow

# Each with something that it must print.
WORKS = {
    "status": "Running",
    "ls": "build",
    "ls -a": "nightly",
    "status build": "running",
    "status --json": '"needsYou"',
    "help": "Every day",
    "-h": "bide run",
    "help wait": "bide wait 5m",
    "-V": "bide ",
    "run sleep 0": "bide logs",
    "run -- ls -l": "bide logs",
    "run 'echo a | cat' --title piped": "bide logs",
    "run --timeout 1h true": "bide logs",
    "logs build": "compiling",
    "logs --tail 1 build": "compiling",
    "logs -f lint": "clean",
    "logs nightly": "every 1d",
    "wait 0.1": "Waited",
    "wait 0.1 seconds": "Waited",
    "wait for 0.1s": "Waited",
    "wait .": "matched",
    "wait lint": "code 0",
    "kill lint": "ended already",
    "stop lint": "ended already",
    "kill -9 lint": "ended already",
    "park 5m": "in 5m|in 4m",
    "park in 5 minutes": "in 5m|in 4m",
    "park 17:00": "17:00:00",
    "park tomorrow 9am": "09:00:00",
    "park until monday": "00:00:00",
    "park friday 17:00": "17:00:00",
    "park until friday 17:00": "17:00:00",
    "park ./report.txt --then 'cat report.txt'": "report.txt",
    "park build --then 'echo built'": "echo built",
    "jobs": "nightly",
    "config show": "timeoutSec",
    "config list": "timeoutSec",
    "config get timeoutSec": "1800",
}
# Each with what its answer must name.
ANSWERED = {
    "ps": "bide status",
    "list": "bide status",
    "stauts": '"status"',
    "watch": "bide top",
    "status --watch": "bide top",
    "top": "bide status",
    "add make": "bide run",
    "nohup ./serve": "bide run",
    "sh -c true": "bide run sh -c true",
    "run --name build make": "--title",
    "run -d make": "bide run CMD",
    "run --at 02:00 ./deploy.sh": "bide park 02:00 --then",
    "log build": "bide logs",
    "tail build": "bide logs ID -f",
    "logs": "bide logs ID",
    "rm build": "bide kill",
    "cancel nightly": "bide kill",
    "kill": "bide kill ID",
    "kill --all": "bide status -q",
    "kill nothing": "bide status",
    "jobs rm nightly": "bide kill",
    "sleep 5": "bide wait",
    "wait-on :3000": "bide wait",
    "wait": "bide wait 5m",
    "wait 8080": ":8080",
    "wait report.pdf": "./report.pdf",
    "at 02:00": "bide park 02:00 --then",
    "cron": "bide schedule",
    "schedule backup ./backup.sh": "--run ./backup.sh",
    "pause nightly": "bide jobs pause",
    "fg": "bide attach",
    "attach nightly": "bide kill",
    "approve": "bide approve ID",
    "yes": "bide approve",
    "fix the failing tests": "bide agent fix the failing tests",
    "agent fix the build": "BIDE_MODEL",
    "agent list": "bide agent --list",
    "daemon restart": "bide daemon stop",
    "settings": "bide config show",
    "config set timeout 1h": "tools.exec.timeoutSec",
    "version": "bide --version",
}


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("newcomer"))
    try:
        home.json("daemon", "start")  # one that this process started would lack the mark by which it is ended
        build = home.start("echo compiling; sleep 10000", title="build", stdin=False, timeout=0)
        home.park("for_process", sessionId=build, success_when="compiling")
        home.wake()
        home.ended(home.start("echo clean", title="lint"))
        home.json("schedule", "nightly", "--every", "1d", "--run", "true")
        yield home
    finally:
        home.close()


@pytest.mark.parametrize("line", WORKS)
def test_it_works(scene, line):
    done = scene.run(*shlex.split(line))
    assert done.returncode == 0, done.stderr
    assert re.search(WORKS[line], done.stdout + done.stderr), done.stdout


def test_a_url_needs_no_scheme(scene, web):
    address = web.serve("/", Reply()).removeprefix("http://").replace("127.0.0.1", "localhost").rstrip("/")
    assert scene.run("park", "for_url", address, "--probe-now", "--wait").returncode == 0


@pytest.mark.parametrize("line", ANSWERED)
def test_it_is_answered_with_the_right_command(scene, line):
    done = scene.run(*shlex.split(line))
    assert done.returncode and not done.stdout and ANSWERED[line] in done.stderr, done.stderr
    assert set(re.findall(r"`bide ([a-z][\w-]*)", done.stderr)) <= set(COMMANDS)
