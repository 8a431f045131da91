"""The pinned agent hosts that scripts/hosts installs, each set up against the scripted model."""

import json
import shutil
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import pytest

from bide.system.locks import is_locked
from support.model import call
from support.programs import need
from support.terminal import Terminal
from support.waiting import until

MODULES = Path(__file__).parents[2] / ".cache" / "hosts" / "node_modules"
_PROGRAMS = ("node", "bash", "sh", "env", "git", "rg", "ps", "sleep", "cat")


def installed(name):
    return MODULES / name if (MODULES / name).exists() else pytest.skip(f"needs {name}: run scripts/hosts")


class Host:
    """PATH holds a few named programs and no more, so that no other copy of a host can be found."""

    name: str
    command: str
    one_off: tuple[str, ...]  # runs one turn of a new conversation, and exits
    setup_options: tuple[str, ...] = ()

    def __init__(self, home, model):
        self.home, self.model = home, model
        self.program = str(installed(f".bin/{self.command}"))
        self.user = Path(home.env["HOME"])
        programs = home.root / "bin"
        programs.mkdir()
        for program in _PROGRAMS:
            (programs / program).symlink_to(need(program))
        (home.root / "tmp").mkdir()
        home.env |= {"PATH": str(programs), "SHELL": str(programs / "sh"), "TMPDIR": str(home.root / "tmp")}
        model.aside = self.aside
        self.prepare()

    def prepare(self):
        raise NotImplementedError

    def aside(self, request):
        return None if request.tools else "A title"

    def set_up(self, *options):
        return self.home.json("setup", self.name, "--yes", *self.setup_options, *options)

    def start(self, prompt, *arguments):
        """A new conversation in the terminal interface."""
        return self.open(*arguments, prompt)

    def close(self, terminal):
        """Close the window, and wait until the host has gone."""
        terminal.hang_up()
        terminal.wait(60)

    def open(self, *arguments):
        return Terminal([self.program, *arguments], self.home.env, self.home.work, cols=140, rows=50)

    def run(self, *arguments):
        done = subprocess.run(
            [self.program, *arguments],
            env=self.home.env,
            cwd=self.home.work,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def write(self, name, text):
        (self.user / name).parent.mkdir(parents=True, exist_ok=True)
        (self.user / name).write_text(text if isinstance(text, str) else json.dumps(text))


class Codex(Host):
    name = command = "codex"
    one_off = ("exec", "--skip-git-repo-check")
    setup_options = ("--env", "BIDE_TEST_MARK")

    def prepare(self):
        self.home.env["SCRIPTED_KEY"] = self.model.key
        self.write(
            ".codex/config.toml",
            f"""\
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false

[model_providers.scripted]
name = "scripted"
base_url = "{self.model.url}/v1"
wire_api = "responses"
env_key = "SCRIPTED_KEY"

[projects."{self.home.work}"]
trust_level = "trusted"

[mcp_servers.bide]
default_tools_approval_mode = "approve"
required = true
startup_timeout_sec = 120
""",
        )

    def call(self, name, /, **args):
        return replace(call(name, **args), namespace="mcp__bide")

    def close(self, terminal):
        """Its background server keeps a conversation going for a while after the window has closed."""
        super().close(terminal)
        self.run("app-server", "daemon", "stop")
        until(lambda: not any(map(is_locked, self.user.glob(".codex/thread-writer-locks/[!.]*"))), "Codex to let go")

    def resume(self, conversation):
        return self.open("resume", conversation)


class Opencode(Host):
    name = command = "opencode"
    one_off = ("run",)

    def prepare(self):
        self.home.env |= {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1"}
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.model.url}/v1", "apiKey": self.model.key},
            "models": {"scripted": {"tool_call": True}},
        }
        self.write(".config/opencode/opencode.json", {"model": "test/scripted", "provider": {"test": provider}})
        # It would otherwise fetch its plugin library as it starts.
        folder = self.user / ".config" / "opencode"
        (folder / "node_modules").symlink_to(MODULES)
        for name in ("package.json", "package-lock.json"):
            shutil.copy(MODULES.parent / name, folder)

    def call(self, name, /, **args):
        return call(f"bide_{name}", **args)

    def start(self, prompt, *arguments):
        return self.open(*arguments, "--prompt", prompt)


class ClaudeCode(Host):
    name, command = "claude-code", "claude"
    one_off = ("--print",)

    def prepare(self):
        self.home.env |= {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": self.model.key,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "MCP_TIMEOUT": "120000",
        }
        state = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [self.model.key[-20:]], "rejected": []},
            "projects": {str(self.home.work): {"hasTrustDialogAccepted": True}},
        }
        self.write(".claude.json", state)
        self.write(".claude/settings.json", {"permissions": {"allow": ["mcp__bide"], "defaultMode": "acceptEdits"}})

    def call(self, name, /, **args):
        return call(f"mcp__bide__{name}", **args)

    def aside(self, request):
        """It begins a turn whether or not its MCP servers have started, so the model tries until bide has."""
        if not any("No such tool available" in result for result in request.results):
            return super().aside(request)
        time.sleep(1)
        return replace(next(message.calls[0] for message in reversed(request.messages) if message.calls), id="")

    def resume(self, conversation):
        return self.open("--resume", conversation)
