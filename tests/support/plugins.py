"""The files under plugins/, made from what `bide setup` writes. scripts/plugins rewrites them."""

import json
from pathlib import Path

from bide.core.version import VERSION
from bide.hosts.claude_code import ClaudeCode
from bide.hosts.setup import Setup, packaged

ROOT = Path(__file__).parents[2]
CLAUDE_CODE, AGENT_PLUGIN = ROOT / "plugins" / "claude-code", ROOT / "plugins" / "agent-plugin"

_SCHEMAS = "https://agent-plugins.org/schemas/1.0.0"
_DESCRIPTION = "Commands and waits that outlive the session, and cost no tokens. Needs the bide command on PATH."
_MANIFEST = {"name": "bide", "version": VERSION, "description": _DESCRIPTION, "author": {"name": "bide"}}


class _OnPath(Setup):
    def command(self, *options):
        return ["bide", "mcp", *options]


def files():
    host = ClaudeCode()
    setup = _OnPath(host=host)
    listed = {"name": "bide", "source": "./plugins/claude-code", "description": _DESCRIPTION}
    documents = {
        ROOT / ".claude-plugin" / "marketplace.json": {
            "name": "bide",
            "description": "bide's plugin for Claude Code.",
            "owner": {"name": "bide"},
            "plugins": [listed],
        },
        CLAUDE_CODE / ".claude-plugin" / "plugin.json": _MANIFEST,
        CLAUDE_CODE / ".mcp.json": {"mcpServers": {"bide": host.server_entry(setup)}},
        CLAUDE_CODE / "hooks" / "hooks.json": {"hooks": host.hook_groups(setup, "mcp__plugin_bide_bide__.*")},
        AGENT_PLUGIN / "plugin.json": {"$schema": f"{_SCHEMAS}/plugin.schema.json", **_MANIFEST},
        AGENT_PLUGIN / "mcp.json": {
            "$schema": f"{_SCHEMAS}/mcp.schema.json",
            "mcpServers": {"bide": {"type": "stdio", "command": "bide", "args": ["mcp", "--roots"]}},
        },
    }
    skills = [folder / "skills" / "bide" / "SKILL.md" for folder in (CLAUDE_CODE, AGENT_PLUGIN)]
    texts = {path: json.dumps(document, indent=2) + "\n" for path, document in documents.items()}
    return texts | dict.fromkeys(skills, packaged("SKILL.md"))


if __name__ == "__main__":
    for path, text in files().items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
