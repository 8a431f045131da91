"""Push, wait for CI, fix it if it is red, deploy if it is green: on a real repository, with CI that runs its test."""

import json
import re
import subprocess
import sys
import tempfile

import pytest

from support.model import call
from support.scenes import conversation, repository
from support.web import Reply

TASK = "push, wait for CI, fix it if it is red, deploy if it is green"
BROKEN = b"def add(a, b):\r\n    return a - b\r\n"


def git(home, *arguments, cwd):
    return subprocess.run(["git", *arguments], cwd=cwd, env=home.env, check=True, capture_output=True, text=True).stdout


def continuous_integration(home, remote):
    """Each commit is pending when it is first asked about, and after that has been tested."""
    queued = set()

    def status(_):
        if (commit := git(home, "rev-parse", "main", cwd=remote)) not in queued:
            queued.add(commit)
            return Reply(body='{"state": "pending"}')
        clone = tempfile.mkdtemp(dir=home.root)
        git(home, "clone", "-qb", "main", str(remote), clone, cwd=home.root)
        test = subprocess.run([sys.executable, "check.py"], cwd=clone, capture_output=True, text=True)
        return Reply(body=json.dumps({"state": "red" if test.returncode else "green", "log": test.stderr[-30:]}))

    return status


def as_text(name, /, **args):
    """As ChatCLI's models write it."""
    if name == "park":
        tool, body = "@park", {"cmd": args.pop("mode"), "args": args}
    else:
        names = {"command": "cmd", "path": "file", "old": "search", "new": "replace"}
        tool, body = "@coder", {"cmd": name, "args": {names.get(key, key): value for key, value in args.items()}}
    return f"""\n<tool_call name="{tool}" args='{json.dumps(body, indent=1)}' />"""


@pytest.mark.parametrize(
    ("protocol", "make", "options"),
    [
        ("anthropic", call, []),
        ("openai", call, ["--detach"]),
        ("openai-chat", call, []),
        ("openai-chat", as_text, ["--detach"]),
    ],
)
def test_a_red_build_is_fixed_and_the_green_one_deployed(home, model, web, protocol, make, options):
    (home.work / "calc.py").write_bytes(BROKEN)
    (home.work / "check.py").write_text('from calc import add\nassert add(2, 2) == 4, "add is wrong"\n')
    remote = repository(home)
    url = web.serve("/status", continuous_integration(home, remote))
    home.env |= model.env(protocol) | {"DEPLOY_KEY": "the-deploy-key"}
    home.configure('[agent]\ntextCalls = ["gpt-4.1"]\n' * (make is as_text))
    when = {"success_when": "json:state == 'green'", "fail_when": "json:state == 'red'"}
    park = make("park", mode="for_url", url=url, interval="5s", probe_now=True, **when)
    deploy = make("exec", command="./deploy.sh")

    def on_red(request):
        assert "ended: failed" in request.last and not (home.work / "deploys").exists()
        return ["It is red.", make("search", term="def " + re.search(r"Error: (\w+) is wrong", request.last)[1])]

    def on_green(request):
        assert "ended: matched" in request.last
        return deploy

    model.script(
        ["Pushing.", make("exec", command="git push origin main"), park, deploy],
        on_red,
        lambda request: make("read", path=re.search(r"(\w+\.py):1:", request.last)[1]),
        lambda request: make("patch", path="calc.py", old=re.search(r"2\t *(.*)", request.last)[1], new="return a + b"),
        [make("exec", command="git commit -qam 'Mend add' && git push origin main"), park],
        on_green,
        "Fixed and deployed.",
    )
    done = home.run("agent", "-p", TASK, "--yes", *options)
    assert done.returncode == 0 and "tool_call" not in done.stdout, done.stderr
    shown = home.run("agent", "--show", conversation(home, "idle")["id"]).stdout
    assert "Fixed and deployed." in (shown if options else done.stdout)
    assert git(home, "log", "--format=%s", "main", cwd=remote) == "Mend add\nStart\n"
    assert (home.work / "calc.py").read_bytes() == BROKEN.replace(b"-", b"+")
    assert (home.work / "deploys").read_text() == "deployed with the-deploy-key\n"
    assert len(model.requests) == 7 and len(web.seen) == 4
    assert all(bool(request.tools) == (make is call) for request in model.requests)
