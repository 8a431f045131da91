"""The pinned agent hosts that scripts/hosts installs, each set up against the scripted model."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path

import pytest

from bide.hosts.table import KNOWN
from bide.system.locks import is_locked
from support import processes
from support.gemini_wire import Google
from support.model import Call, call
from support.programs import need
from support.terminal import Terminal
from support.waiting import until

PATIENCE = 600  # in seconds: OpenClaw takes a minute of CPU to start
MODULES = Path(__file__).parents[2] / ".cache" / "hosts" / "node_modules"
NODE = MODULES.parent / "node" / "bin" / "node"
# Plugins that have no use offline, and take most of its start.
_OPENCLAWS_OWN = """anthropic browser canvas cua-computer device-pair file-transfer geolocation github linux-node
memory-core ollama openai talk-voice xai"""
_PROGRAMS = ("bash", "sh", "env", "git", "rg", "ps", "sleep", "cat")


def installed(name):
    return MODULES / name if (MODULES / name).exists() else pytest.skip(f"needs {name}: run scripts/hosts")


class Host:
    """PATH holds a few named programs and no more, so that no other copy of a host can be found."""

    name: str
    command: str
    one_off: tuple[str, ...]  # runs one turn of a new conversation, and exits
    options: tuple[str, ...] = ()  # for every run
    narrow: tuple[str, ...] = ()  # options that allow less than its settings do
    prefix: str  # of the names of bide's tools
    skill = "Wait without sleeping or polling"  # how it lists bide's
    on_parking = "End your turn now"  # what its model is told
    shell = "bash"  # its own tool

    def __init__(self, home, model):
        self.home, self.model, self.terminals = home, model, []
        self.program = str(installed(f".bin/{self.command}"))
        self.user = Path(home.env["HOME"])
        programs = home.root / "bin"
        programs.mkdir()
        for program in _PROGRAMS:
            (programs / program).symlink_to(need(program))
        (programs / "node").symlink_to(NODE if NODE.exists() else pytest.skip("needs Node 24: run scripts/hosts"))
        (programs / self.command).symlink_to(self.program)
        (home.root / "tmp").mkdir()
        home.env |= {"PATH": str(programs), "SHELL": str(programs / "sh"), "TMPDIR": str(home.root / "tmp")}
        home.env["NODE_COMPILE_CACHE"] = str(MODULES.parent / "compiled")  # or each test compiles the host again
        home.env["DEPLOY_TOKEN"] = "hunter2"
        model.aside = self.aside
        self.prepare()

    def prepare(self):
        raise NotImplementedError

    def aside(self, request):
        return None if request.tools else "A title"

    def call(self, name, /, **args):
        return call(self.prefix + name, **args)

    def sleeps(self):
        """A call for each of its own ways to sleep for 300 s."""
        return [call(self.shell, command="sleep 300")]

    def offers(self, request):
        """The names of bide's tools that the model is given outright."""
        return [tool.removeprefix(self.prefix) for tool in request.tools if tool.startswith(self.prefix)]

    def assert_still_narrow(self, request):
        pass

    def set_up(self, *options):
        passed = ("--env", "BIDE_TEST_MARK", "--env", "DEPLOY_TOKEN") if KNOWN[self.name].filters_environment else ()
        return self.home.json("setup", self.name, "--yes", "--approve", *passed, *options)

    def put_bide_on_path(self):
        (self.home.root / "bin" / "bide").symlink_to(Path(sys.executable).with_name("bide"))

    def allow_exec(self):
        """As a user would who has answered "always" for that tool. Some hosts never ask."""

    def start(self, prompt, *arguments):
        """A new conversation in the terminal interface."""
        return self.open(*arguments, prompt)

    def wait_until_idle(self, terminal, reply):
        terminal.wait_for(reply, PATIENCE)

    def close(self, terminal):
        """Close the window, and wait until the host has gone. Some run in a child, which outlasts their launcher."""
        server = f"--host {self.name}"
        servers = [pid for pid in processes.marked(self.home.mark) if server in processes.command_line(pid)]
        hosts = [processes.parent(pid) for pid in servers]
        terminal.hang_up()
        terminal.wait(PATIENCE)
        until(lambda: not any(map(processes.alive, hosts)), "the host to exit", PATIENCE)

    def open(self, *arguments):
        argv = [self.program, *self.options, *arguments]
        self.terminals.append(Terminal(argv, self.home.env, self.home.work, cols=140, rows=50))
        return self.terminals[-1]

    def account(self):
        """What happened, for a test that has failed."""
        requests = [f"{number}: {request.last[-700:]}" for number, request in enumerate(self.model.requests, 1)]
        return "\n--------\n".join([*requests, *(terminal.screen().strip() for terminal in self.terminals)])

    def run(self, *arguments):
        done = subprocess.run(
            [self.program, *self.options, *arguments],
            env=self.home.env,
            cwd=self.home.work,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def allow(self, file, rule):
        settings = json.loads((self.user / file).read_text())
        settings["permissions"]["allow"].append(rule)
        self.write(file, settings)

    def write(self, name, text):
        (self.user / name).parent.mkdir(parents=True, exist_ok=True)
        (self.user / name).write_text(text if isinstance(text, str) else json.dumps(text))


class Codex(Host):
    name = command = "codex"
    one_off = ("exec", "--skip-git-repo-check")
    narrow = ("--sandbox", "read-only")
    prefix = "mcp__bide."
    skill = "bide/SKILL.md"

    def prepare(self):
        self.home.env["SCRIPTED_KEY"] = self.model.key
        self.write(
            ".codex/config.toml",
            f"""\
model = "gpt-6.2-sol"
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
""",
        )

    def aside(self, request):
        return "A title" if "single-line task title" in request.last else None

    def assert_still_narrow(self, request):
        assert '"sandbox_mode":"read-only"' in request.headers["x-codex-turn-metadata"]

    def allow_exec(self):
        with open(self.user / ".codex" / "config.toml", "a") as config:
            config.write('\n[mcp_servers.bide.tools.exec]\napproval_mode = "approve"\n')

    def call(self, name, /, **args):
        return replace(call(name, **args), namespace="mcp__bide")

    def sleeps(self):
        script = '// @exec: {"yield_time_ms": 200000}\ntext(await tools.exec_command({cmd: "sleep 300"}))'
        return [replace(call("sleep", duration_ms=300_000), namespace="clock"), Call("exec", script, custom=True)]

    @contextmanager
    def open(self, *arguments):
        """The first time, it asks whether to trust the hook."""
        is_trusted = "trusted_hash" in (self.user / ".codex" / "config.toml").read_text()
        with super().open(*arguments) as terminal:
            if not is_trusted:
                terminal.wait_for("Trust all and continue", PATIENCE)

                def is_chosen():  # it drops the keys that come just after it has asked
                    terminal.type("2")
                    return "1. Review hooks" not in (screen := terminal.screen()) or "\u203a 2." in screen

                until(is_chosen, "the choice", PATIENCE)
                terminal.enter()
            yield terminal

    def close(self, terminal):
        """Its background server keeps a conversation going for a while after the window has closed."""
        terminal.hang_up()
        terminal.wait(PATIENCE)
        self.run("app-server", "daemon", "stop")
        until(lambda: not any(map(is_locked, self.user.glob(".codex/thread-writer-locks/[!.]*"))), "Codex to let go")

    def resume(self, conversation):
        return self.open("resume", conversation)


class Opencode(Host):
    name = command = "opencode"
    one_off = ("run",)
    narrow = ("--agent", "plan")
    prefix = "bide_"

    def prepare(self):
        self.home.env |= {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1"}
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.model.url}/v1", "apiKey": self.model.key},
            "models": {"gpt-4.1": {"tool_call": True}},
        }
        self.write(".config/opencode/opencode.json", {"model": "test/gpt-4.1", "provider": {"test": provider}})
        # It would otherwise fetch its plugin library as it starts.
        folder = self.user / ".config" / "opencode"
        (folder / "node_modules").symlink_to(MODULES)
        for name in ("package.json", "package-lock.json"):
            shutil.copy(MODULES.parent / name, folder)

    def assert_still_narrow(self, request):
        assert "changed from plan to build" not in request.text

    def start(self, prompt, *arguments):
        return self.open(*arguments, "--prompt", prompt)


class ClaudeCode(Host):
    name, command = "claude-code", "claude"
    one_off = ("--print",)
    narrow = ("--permission-mode", "dontAsk")
    prefix, shell = "mcp__bide__", "Bash"
    on_parking = "started server-side task"

    def prepare(self):
        self.home.env |= {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": self.model.key,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
        }
        state = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [self.model.key[-20:]], "rejected": []},
            "projects": {str(self.home.work): {"hasTrustDialogAccepted": True}},
        }
        self.write(".claude.json", state)
        self.write(".claude/settings.json", {"permissions": {"defaultMode": "acceptEdits"}})

    def assert_still_narrow(self, request):
        (transcript,) = self.user.glob(".claude/projects/*/*.jsonl")
        assert set(re.findall(r'"permissionMode":"(\w+)"', transcript.read_text())) == {"dontAsk"}

    def allow_exec(self):
        self.allow(".claude/settings.json", "mcp__bide__exec")

    @contextmanager
    def stream(self, prompt, *arguments):
        """A session as its editor extension and its SDK run one."""
        formats = ("--input-format", "stream-json", "--output-format", "stream-json", "--verbose")
        argv, message = [self.program, *arguments, *formats], {"role": "user", "content": prompt}
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "text": True}
        with subprocess.Popen([*argv, "--print"], env=self.home.env, cwd=self.home.work, **streams) as session:
            try:
                print(json.dumps({"type": "user", "message": message}), file=session.stdin, flush=True)
                yield
            finally:
                session.kill()

    def resume(self, conversation):
        return self.open("--resume", conversation)


class Pi(Host):
    name = command = "pi"
    one_off = ("--print",)
    prefix = "mcp__bide__"

    def prepare(self):
        self.home.env["PI_OFFLINE"] = "1"
        provider = {"baseUrl": f"{self.model.url}/v1", "api": "openai-completions", "apiKey": self.model.key}
        self.write(".pi/agent/models.json", {"providers": {"test": provider | {"models": [{"id": "gpt-4.1"}]}}})
        self.write(".pi/agent/settings.json", {"defaultProvider": "test", "defaultModel": "gpt-4.1"})

    def resume(self, conversation):
        return self.open("--session", conversation)


class Gemini(Host):
    name = command = "gemini"
    one_off = ("--prompt",)
    prefix, shell = "mcp_bide_", "run_shell_command"

    def prepare(self):
        self.home.env |= Google().env(self.model.url, self.model.key)
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "model": {"name": Google.model},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
        }
        self.write(".gemini/settings.json", settings)
        self.write(".gemini/trustedFolders.json", {str(self.home.work): "TRUST_FOLDER"})

    def call(self, name, /, **args):
        return super().call(name, **args, wait_for_previous=True)  # it adds that to every tool's schema

    def allow_exec(self):
        rule = '[[rule]]\nmcpName = "bide"\ntoolName = "exec"\ndecision = "allow"\npriority = 1\n'
        self.write(".gemini/policies/mine.toml", rule)

    def start(self, prompt, *arguments):
        return self.open(*arguments, "--prompt-interactive", prompt)


class Qwen(Host):
    name = command = "qwen"
    one_off = ("--prompt",)
    prefix, shell = "mcp__bide__", "run_shell_command"

    def prepare(self):
        self.home.env |= {"OPENAI_BASE_URL": f"{self.model.url}/v1", "OPENAI_API_KEY": self.model.key}
        settings = {
            "security": {"auth": {"selectedType": "openai"}},
            "model": {"name": "qwen3-coder-plus"},
            "tools": {"approvalMode": "auto-edit"},  # its default asks a second model about each command
            "general": {"enableAutoUpdate": False},
            "privacy": {"usageStatisticsEnabled": False},
        }
        self.write(".qwen/settings.json", settings)

    def allow_exec(self):
        self.allow(".qwen/settings.json", "mcp__bide__exec")

    def sleeps(self):
        """It refuses the first by itself."""
        return [call(self.shell, command=command) for command in ("sleep 300", "echo waiting; sleep 300")]

    def set_up(self, *options):
        view = super().set_up(*options)
        self.allow(".qwen/settings.json", "Bash(sleep *)")  # or it asks, before it runs the hook
        return view

    def aside(self, request):
        """It also asks the model for what to remember, and for what the user might type next."""
        own = "SUGGESTION MODE" in request.last or "managed memory" in request.system[:300].lower()
        return "Nothing." if own else super().aside(request)

    def start(self, prompt, *arguments):
        return self.open(*arguments, "--prompt-interactive", prompt)

    def resume(self, conversation):
        return self.open("--resume", conversation)


class Copilot(Host):
    name = command = "copilot"
    one_off = ("--prompt",)
    prefix = "bide-"

    def prepare(self):
        self.home.env |= {
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_BASE_URL": f"{self.model.url}/v1",
            "COPILOT_PROVIDER_API_KEY": self.model.key,
            "COPILOT_MODEL": "gpt-4.1",
            "XDG_CACHE_HOME": str(MODULES.parent / "unpacked"),  # or it unpacks itself again for each test
        }
        self.write(".copilot/config.json", {"trustedFolders": [str(self.home.work)]})

    def set_up(self, *options):
        """It keeps its provider from MCP servers, so this follows setup's advice for --reopen."""
        if "--reopen" not in options:
            return super().set_up(*options)
        variables = [f"{name}={value}" for name, value in self.home.env.items() if name.startswith("COPILOT_")]
        self.write("my-copilot", f'#!/bin/sh\nexec env {shlex.join([*variables, self.program])} "$@"\n')
        (self.user / "my-copilot").chmod(0o755)
        return super().set_up(*options, "--program", self.user / "my-copilot")

    def allow_exec(self):
        self.options = ("--allow-tool", "bide(exec)")

    def sleeps(self):
        return [call("bash", command="sleep 300", description="Wait")]

    def start(self, prompt, *arguments):
        return self.open(*arguments, "--interactive", prompt)

    def resume(self, conversation):
        return self.open(f"--resume={conversation}")


class OpenClaw(Host):
    """Its conversations run in its gateway, whose log stands for the terminal."""

    name = command = "openclaw"
    prefix, shell = "bide_", "exec"

    def prepare(self):
        provider = {"baseUrl": f"{self.model.url}/v1", "api": "openai-completions", "apiKey": self.model.key}
        self.settings = {
            "gateway": {"mode": "local", "auth": {"mode": "token", "token": "test-token"}},
            "models": {"providers": {"test": provider | {"models": [{"id": "gpt-4.1", "name": "gpt-4.1"}]}}},
            "agents": {"defaults": {"model": {"primary": "test/gpt-4.1"}, "workspace": str(self.home.work)}},
            "tools": {"profile": "coding"},
            "logging": {"file": str(self.home.root / "openclaw.log")},
            "plugins": {"deny": _OPENCLAWS_OWN.split(), "slots": {"memory": "none"}},
        }
        self.write(".openclaw/openclaw.json", self.settings)

    def gateway(self):
        return self.open("gateway", "run")

    def status_of_invoking(self, tool, **args):
        """Through the gateway's HTTP interface, with no model."""
        with closing(HTTPConnection("127.0.0.1", 18789, timeout=PATIENCE)) as connection:
            headers = {"Authorization": "Bearer test-token", "Content-Type": "application/json"}
            connection.request("POST", "/tools/invoke", json.dumps({"tool": tool, "args": args}), headers)
            return connection.getresponse().status

    def kill_gateway(self):
        pids = [pid for pid in processes.marked(self.home.mark) if processes.command_line(pid).startswith("openclaw")]
        assert pids
        processes.kill(*pids)
        until(lambda: not any(map(processes.alive, pids)), "the gateway to die")

    def start(self, prompt):
        return self._asked(self.gateway(), prompt)

    @contextmanager
    def _asked(self, gateway, prompt):
        with gateway:
            gateway.wait_for(re.compile(r"\[gateway\] ready"), PATIENCE)
            with self.open("agent", "--agent", "main", "--message", prompt):
                yield gateway

    def wait_until_idle(self, terminal, reply):
        pass  # it queues an event that comes in mid-turn
