"""Which turns OpenClaw's plugin gives the tools to. It runs on OpenClaw's own library, without the slow gateway."""

import json
import subprocess
from pathlib import Path

import pytest

from support.hosts import MODULES, NODE, installed
from support.offline import offline

TURN = {"sessionKey": "agent:main:main", "agentId": "main", "activeModel": {"modelId": "m"}, "senderIsOwner": True}
OFFERED = {
    "the owner's": {},
    "a wake's": {"senderIsOwner": False},
    "an isolated wake's": {"senderIsOwner": False, "sessionKey": "agent:main:main:heartbeat"},
    "with another tool denied": {"config": {"tools": {"deny": ["browser"]}}},
}
REFUSED = {
    "a stranger's": {"senderIsOwner": False, "requesterSenderId": "stranger"},
    "with no model": {"activeModel": None},
    "sandboxed": {"sandboxed": True},
    "that must ask": {"config": {"tools": {"exec": {"mode": "ask"}}}},
    "with an allowlist": {"config": {"agents": {"entries": {"main": {"tools": {"exec": {"security": "allowlist"}}}}}}},
    "on a node": {"config": {"tools": {"exec": {"host": "node"}}}},
    "with exec denied": {"config": {"tools": {"deny": ["group:runtime"]}}},
    "with exec denied in a channel": {"config": {"channels": {"chat": {"groups": {"*": {"tools": {"deny": ["*"]}}}}}}},
}
# Each turn that has the tools parks, with its own name as the note.
GATEWAY = """
import plugin from "./index.js"
let factory
plugin.register({ registerTool: (given) => (factory = given), on() {} })
for (const [note, turn] of Object.entries(JSON.parse(process.argv[1]))) {
  const park = factory(turn)?.find(({ name }) => name === "bide_park")
  await park?.execute("call", { mode: "for_event", name: "never", note })
}
process.exit(0)
"""


@pytest.mark.slow
def test_a_turn_gets_the_tools_only_if_its_own_exec_may_run_anything(home):
    program = installed(".bin/openclaw")
    turns = {name: TURN | turn for name, turn in (OFFERED | REFUSED).items()}
    with offline():
        home.json("setup", "openclaw", "--program", program)
        (folder := Path(home.env["HOME"], ".openclaw/extensions/bide")).joinpath("node_modules").symlink_to(MODULES)
        argv = [NODE, "--input-type=module", "--eval", GATEWAY, json.dumps(turns)]
        subprocess.run(argv, env=home.env, cwd=folder, check=True, timeout=240)
    owners = {park["note"]: park["owner"] for park in home.json("parked")}
    assert owners == dict.fromkeys(OFFERED, "openclaw:agent:main:main")
