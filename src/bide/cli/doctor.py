"""`bide doctor`. It must run on a broken installation, so libraries are imported only inside its checks."""

import os
import re
import shutil
import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Callable, Iterator
from importlib import import_module, metadata
from importlib.util import find_spec
from typing import Literal, NamedTuple

from bide.cli.daemon import service_state, status, stored_fault
from bide.cli.parked import all_jobs
from bide.cli.show import client_for, emit, seconds_until
from bide.client.connect import connect
from bide.client.sync import Client
from bide.core.cleaning import visible
from bide.core.damage import kept_aside
from bide.core.errors import BideError, shown
from bide.core.limits import DAY, MIB
from bide.core.style import Style, paint
from bide.core.times import span
from bide.core.version import VERSION, installation
from bide.protocol import conversation_ops, host_ops, node_ops, policy_ops, wake_ops
from bide.system import identity, shells

_REINSTALL = "Install bide again, with its dependencies."
# These hold compiled code, which can be installed and still fail to load.
_COMPILED = ("msgspec", "re2", "tree_sitter", "tree_sitter_bash", "cryptography.hazmat.primitives.ciphers")
_KEYS = {"anthropic": "ANTHROPIC", "openai": "OPENAI", "openai-chat": "OPENAI", "openai-responses": "OPENAI"}
_DISK_FULL, _DISK_LOW = 50 * MIB, 1024 * MIB
_STYLES: dict[str, Style] = {"ok": "green", "warning": "yellow", "problem": "red", "skipped": "dim"}


class Finding(NamedTuple):
    status: Literal["ok", "warning", "problem", "skipped"]
    detail: str
    fix: str | None = None


Findings = Iterator[Finding]


def define_doctor(parser: ArgumentParser) -> None:
    parser.epilog = "It starts the daemon, runs test commands and mends nothing. It exits 1 on a problem."


def run_doctor(args: Namespace) -> int:
    client, rows = client_for(args), []
    broken: set[str] = set()
    for name, check, needs in _CHECKS:
        for finding in _run(check, client, [need for need in needs if need in broken]):
            if finding.status in ("problem", "skipped"):
                broken.add(name)
            rows.append({"check": name, **finding._asdict()})
    problems = sum(row["status"] == "problem" for row in rows)
    lines = []
    for row in rows:
        mark = paint(f"{row['status']:<8}", _STYLES[row["status"]])
        for number, line in enumerate(visible(f"{row['detail']}\n{row['fix'] or ''}").strip().split("\n")):
            lines.append(" " * 24 + line if number else f"{mark} {row['check']:<14} {line}")
    warnings = sum(row["status"] == "warning" for row in rows)
    found = [_count(number, noun) for number, noun in ((problems, "problem"), (warnings, "warning")) if number]
    lines.append(f"\n{' and '.join(found) or 'No problems'} found.")
    emit(args, {"ok": not problems, "findings": rows}, "\n".join(lines))
    return 1 if problems else 0


def _run(check: Callable[[Client], Findings], client: Client, missing: list[str]) -> Findings:
    if missing:
        yield Finding("skipped", f"Not checked until the {missing[0]} check passes.")
        return
    try:
        yield from check(client)
    except ImportError as error:
        yield Finding("problem", f"A library does not load: {error}.", _REINSTALL)
    except (BideError, OSError) as error:
        text = str(error)
        fix = f"Mend that and any problem above, then run this again. The daemon's log is {client.paths.log}."
        yield Finding("problem", text[:1].upper() + text[1:], fix)


def _python(client: Client) -> Findings:
    yield Finding("ok", f"Python {sys.version.split()[0]} at {sys.executable}, bide {VERSION}.")


def _libraries(client: Client) -> Findings:
    required = next((found.requires or [] for found in metadata.distributions(name="bide")), [])
    names = [re.split(r"[^\w.-]", line)[0] for line in required if ";" not in line]
    if missing := [name for name in names if not any(metadata.distributions(name=name))]:
        yield Finding("problem", f"Not installed: {', '.join(missing)}.", _REINSTALL)
        return
    for name in _COMPILED:
        import_module(name)
    import_module("pyghostty" if find_spec("pyghostty") else "avt")
    yield Finding("ok", "All are installed, and the compiled ones load.")


def _folders(client: Client) -> Findings:
    paths, sound = client.paths, True
    if not os.path.isdir(place := _nearest(paths.state)) or not os.access(place, os.W_OK | os.X_OK):
        yield Finding("problem", f"{place} is not a folder that you can write.", "Set BIDE_HOME to one that is.")
        return
    private = (paths.state, paths.sessions, paths.conversations, paths.database, os.path.dirname(paths.key), paths.key)
    # Others may read the settings, but whoever can write them can change policy.
    for path in (*private, paths.config):
        if not os.path.exists(path):
            continue
        if path != paths.config and not identity.owns(path):
            sound = False
            yield Finding("problem", f"{path} is another user's.", f"Run: {identity.taking_over(path)}")
        elif exposure := identity.exposure(path, reading=path != paths.config):
            sound = False
            yield Finding("problem", f"{path} {exposure[0]}.", f"Run: {exposure[1]}")
    if sound:
        yield Finding("ok", f"State is in {paths.state}, and private.")


def _disk(client: Client) -> Findings:
    free = shutil.disk_usage(_nearest(client.paths.state)).free
    if free >= _DISK_LOW:
        yield Finding("ok", f"{free / 1024 / MIB:.1f} GiB free.")
    else:
        fix = "Free some space. `bide process clear ID` and `bide jobs gc` delete logs of bide's own."
        yield Finding("problem" if free < _DISK_FULL else "warning", f"Only {free // MIB} MiB is free.", fix)


def _settings(client: Client) -> Findings:
    from bide.core.settings_file import SettingsFile

    path = client.paths.config
    try:
        SettingsFile(path).load(os.environ)
    except BideError as error:
        yield Finding("problem", str(error), f"Correct that variable or {path}. Until then, commands are refused.")
    else:
        yield Finding("ok", f"{path} is valid." if os.path.exists(path) else f"The defaults: there is no {path}.")


def _cluster(client: Client) -> Findings:
    from bide.cli.cluster import findings

    for state, detail, fix in findings(client):
        yield Finding(state, detail[:1].upper() + detail[1:], fix)


def _key(client: Client) -> Findings:
    if fault := stored_fault(client.paths, "key"):
        yield Finding("problem", *fault)
    else:
        yield Finding("ok", "It opens what is sealed." if os.path.exists(client.paths.key) else "None is needed yet.")


def _database(client: Client) -> Findings:
    if fault := stored_fault(client.paths, "database"):
        yield Finding("problem", *fault)
    else:
        yield Finding("ok", "It is sound." if os.path.exists(client.paths.database) else "None has been made yet.")
    for folder, notice in kept_aside(client.paths.state).items():
        yield Finding("warning", notice, f"When you no longer need it, run: rm -r {shells.quote(folder)}")


def _daemon(client: Client) -> Findings:
    connect(client.paths).close()
    view = status(client)
    if view["installation"] != installation():
        detail = f"It is bide {view['version']} from {view['installation']}, not this one."
        yield Finding("warning", detail, "To replace it, run `bide daemon start --take-over`.")
    else:
        yield Finding("ok", f"Running: pid {view['pid']}, bide {view['version']}, {view['busy']} busy.")


def _command(client: Client) -> Findings:
    with Client("doctor", cwd=os.sep, actor="person", yes=True) as tester:
        result = tester.tool("exec", {"command": "echo ready", "pty": True, "timeout": 30, "yieldMs": 60_000})
    if result["details"].get("exitCode") == 0 and "ready" in result["details"]["aggregated"]:
        yield Finding("ok", "A test command ran in a terminal.")
    else:
        fix = f"Check tools.exec.shell, tools.deny and policy in {client.paths.config}, and see {client.paths.log}."
        yield Finding("problem", f"`echo ready` did not work: {result['content'][0]['text'][:500]}", fix)


def _system(client: Client) -> Findings:
    from bide.cli.platform_checks import findings

    yield from (Finding(*remark) for remark in findings())


def _sandbox(client: Client) -> Findings:
    from bide.core.settings_file import SettingsFile

    enabled = SettingsFile(client.paths.config).load(os.environ).tools.sandboxed
    if not enabled and not shutil.which("bwrap"):
        yield Finding("ok", "It is not enabled. To use it, on Linux, install bubblewrap.")
        return
    with Client("doctor", cwd=os.sep, actor="person", yes=True) as tester:
        result = tester.tool("exec", {"command": "echo ready", "host": "sandbox", "timeout": 30, "yieldMs": 60_000})
    if result["details"].get("exitCode") == 0:
        yield Finding("ok", f"A test command ran in it. It is {'enabled' if enabled else 'there for calls that ask'}.")
    else:
        fix = "Install bubblewrap, and let it make user namespaces: containers and AppArmor often forbid them."
        yield Finding("problem" if enabled else "warning", result["content"][0]["text"].splitlines()[0], fix)


def _nodes(client: Client) -> Findings:
    for node in client.send(node_ops.list_nodes(check=True)):
        if node["state"] == "connected":
            yield Finding("ok", f"{node['name']} answers: {node['system']}, Python {node['pythonVersion']}.")
        else:
            fix = f"`ssh {node['destination']} {node['python']} -V` must work with no prompt."
            yield Finding("warning", f"{node['name']} is unreachable: {node.get('error', 'no answer')}.", fix)


def _service(client: Client) -> Findings:
    again = "Run `bide daemon install` again."
    if not (service := service_state(client.paths)):
        if os.path.exists(client.paths.service):
            yield Finding("problem", f"{client.paths.service} cannot be understood.", again)
        else:
            detail = "None is installed, so after a reboot parks and schedules wait for the next bide command."
            yield Finding("warning", detail, "Run `bide daemon install`.")
        return
    name, program = service["name"], (service["command"] or [""])[0]
    if not service["loaded"]:
        yield Finding("problem", f"{name} is gone or disabled, or {service['manager']} does not answer.", again)
    elif not os.access(program, os.X_OK):
        yield Finding("problem", f"{name} runs {program}, which is gone.", again)
    elif service["manager"] != "logon" and service["pid"] != status(client)["pid"]:
        yield Finding("warning", f"The daemon is running outside {name}, so a crash would not restart it.", again)
    else:
        yield Finding("ok", f"{name} is installed in {service['manager']}.")
    if service["warning"]:
        yield Finding("warning", service["warning"], service["fix"])


def _wakes(client: Client) -> Findings:
    from bide.core.wakes import ADDRESS_PREFIX

    wakes = client.send(wake_ops.failing())
    latest = {(wake["owner"], wake["state"]): wake["error"] for wake in wakes}
    for (owner, state), count in Counter((wake["owner"], wake["state"]) for wake in wakes).items():
        how = "given up on" if state == "undeliverable" else "being retried"
        option = f"--owner {shells.quote(owner)}"
        noun = "wake"
        fix = f"Mend the receiver and set `bide route {option}` again, or collect them with `bide inbox {option}`."
        if owner.startswith(ADDRESS_PREFIX):
            noun, fix = "notification", "See `bide notify list`, and try the address with `bide notify test`."
        detail = f"{_count(count, noun)} for {shown(owner)} failed to arrive, {how}: {latest[owner, state]}"
        yield Finding("problem", detail, fix)
    stalled = {wake["owner"]: wake for wake in reversed(client.send(host_ops.stalled()))}
    for owner, wake in stalled.items():
        yield Finding(
            "warning",
            f"A wake for {shown(owner)} has stalled: {wake['host']} has not taken it in {span(wake['seconds'])}.",
            "If that conversation is not in the middle of a turn, send it any message, and see the hosts check. "
            f"`bide inbox --owner {shells.quote(owner)} --peek` shows the wake.",
        )
    if not wakes and not stalled:
        yield Finding("ok", "No delivery is failing.")


def _hosts(client: Client) -> Findings:
    from bide.hosts.checkup import remarks

    yield from (Finding(*remark) for remark in remarks())


def _jobs(client: Client) -> Findings:
    waiting = (view for view in all_jobs(client) if view["status"] == "waiting")
    failing = [view for view in waiting if view.get("lastOutcome") not in (None, "completed")]
    for view in failing:
        detail = f"The last run of {shown(view['name'])} {(view['lastResult'] or '').rstrip('.')}."
        yield Finding("warning", detail, f"See `bide jobs logs {view['job'][:8]}`.")
    if not failing:
        yield Finding("ok", "No schedule is failing.")


def _approvals(client: Client) -> Findings:
    if waiting := client.send(policy_ops.approvals()):
        fix = "See `bide approvals`, then `bide approve ID` or `bide deny ID`."
        yield Finding("warning", f"{_count(len(waiting), 'approval')} waiting for you.", fix)
    else:
        yield Finding("ok", "None is waiting.")


def _conversations(client: Client) -> Findings:
    recent = [view for view in client.send(conversation_ops.recent()) if seconds_until(view["updatedAt"]) > -7 * DAY]
    if stopped := [view for view in recent if view["state"] == "stopped"]:
        newest = stopped[0]
        detail = f"{len(stopped)} stopped. The latest is {shown(newest['title'])}: {newest['reason'] or 'interrupted'}"
        yield Finding("warning", detail, f"To go on with it, run `bide agent --continue {newest['id']}`.")
    else:
        yield Finding("ok", "None has stopped short this week.")


def _model(client: Client) -> Findings:
    from bide.core.models import ANTHROPIC, choose_model
    from bide.core.settings_file import SettingsFile

    configured = SettingsFile(client.paths.config).load(os.environ).agent.model
    fix = f"Set BIDE_MODEL, such as {ANTHROPIC} or openai-chat:NAME, and its provider's key."
    try:
        model = choose_model(None, os.environ, configured)
    except BideError:
        yield Finding("warning", "None is set. Only bide's own agent needs one.", fix)
        return
    provider, colon, _ = model.partition(":")
    if not colon:
        yield Finding("warning", f"{shown(model)} does not name its provider.", fix)
    elif not (prefix := _KEYS.get(provider)):
        yield Finding("ok", f"{model}. Its provider's key was not looked for.")
    elif os.environ.get(key := f"{prefix}_API_KEY"):
        yield Finding("ok", f"{model}, and {key} is set. It was not called.")
    elif prefix == "OPENAI" and os.environ.get("OPENAI_BASE_URL"):
        yield Finding("ok", f"{model} at OPENAI_BASE_URL, with no key. It was not called.")
    else:
        yield Finding("problem", f"{model} needs {key}, which is not set.", f"Export {key}.")


def _nearest(path: str) -> str:
    """The path, or the nearest of its parents that exists."""
    return path if os.path.lexists(path) else _nearest(os.path.dirname(path))


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


# In order, each with the checks that must pass first. The key comes before the daemon, which would make a new one,
# and so does the database, which it would rebuild.
_CHECKS: list[tuple[str, Callable[[Client], Findings], tuple[str, ...]]] = [
    ("python", _python, ()),
    ("libraries", _libraries, ()),
    ("folders", _folders, ()),
    ("disk", _disk, ()),
    ("settings", _settings, ()),
    ("key", _key, ()),
    ("database", _database, ()),
    ("cluster", _cluster, ("settings",)),
    ("daemon", _daemon, ("database",)),
    ("command", _command, ("daemon", "settings")),
    ("system", _system, ("command",)),
    ("sandbox", _sandbox, ("daemon", "settings")),
    ("nodes", _nodes, ("daemon",)),
    ("service", _service, ("database",)),
    ("wakes", _wakes, ("daemon", "cluster")),
    ("hosts", _hosts, ("libraries",)),
    ("jobs", _jobs, ("daemon", "cluster")),
    ("approvals", _approvals, ("daemon", "cluster")),
    ("conversations", _conversations, ("daemon", "cluster")),
    ("model", _model, ("settings",)),
]
