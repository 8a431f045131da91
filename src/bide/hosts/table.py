"""The table of hosts. Hooks load it at every turn, so a host's file imports little."""

from bide.hosts.base import Host, WakeableHost
from bide.hosts.claude_code import ClaudeCode
from bide.hosts.codex import Codex
from bide.hosts.copilot import Copilot
from bide.hosts.cursor import Cursor
from bide.hosts.gemini import Gemini
from bide.hosts.openclaw import OpenClaw
from bide.hosts.opencode import Opencode
from bide.hosts.other import Other
from bide.hosts.pi import Pi
from bide.hosts.qwen import Qwen

_ALL: list[Host] = [Codex(), Opencode(), ClaudeCode(), Gemini(), Cursor(), Pi(), OpenClaw(), Copilot(), Qwen()]

KNOWN = {host.name: host for host in _ALL}  # to `bide setup`
HOSTS: dict[str, Host] = {**KNOWN, "other": Other()}
WAKEABLE = {name: host for name, host in HOSTS.items() if isinstance(host, WakeableHost)}
