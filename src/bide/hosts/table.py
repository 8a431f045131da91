"""The table of hosts. Hooks load it at every turn, so a host's file imports little."""

from bide.hosts.base import Host, WakeableHost
from bide.hosts.claude_code import ClaudeCode
from bide.hosts.codex import Codex
from bide.hosts.cursor import Cursor
from bide.hosts.gemini import Gemini
from bide.hosts.opencode import Opencode

_ALL: list[Host] = [Codex(), Opencode(), ClaudeCode(), Gemini(), Cursor()]

HOSTS = {host.name: host for host in _ALL}
WAKEABLE = {host.name: host for host in _ALL if isinstance(host, WakeableHost)}
