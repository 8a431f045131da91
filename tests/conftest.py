import os
import signal

import pytest

from bide.system import WINDOWS, signals
from support.cluster import cluster_fixture  # noqa: F401
from support.home import Home
from support.model import ScriptedModel
from support.servers import servers_fixture  # noqa: F401
from support.virtual import world_fixture  # noqa: F401
from support.web import web_fixture  # noqa: F401

collect_ignore = [] if WINDOWS else ["windows"]
# Most of their tests start several processes, or load the model library.
SLOW_PATHS = (
    *("tests/cluster/", "tests/crash/", "tests/e2e/"),
    *(f"tests/agent/test_{name}.py" for name in ("file_tools", "lifetimes", "long_runs", "providers", "runner")),
    *(f"tests/cli/test_{name}.py" for name in ("attach", "config", "doctor", "for_a_person", "jobs", "park")),
    *(f"tests/cli/test_{name}.py" for name in ("process", "route", "status", "tool", "wait")),
    *(f"tests/mcp/test_{name}.py" for name in ("hooks", "server", "setup")),
    *("tests/daemon/test_lifecycle.py", "tests/store/test_wiping.py"),
)


def pytest_configure(config):
    config.addinivalue_line("markers", "posix: left out on Windows, since it needs bash, links, FIFOs or file modes")
    # A shell's `&` and `nohup` ignore these, and the programs under test would inherit that.
    for number in (*signals.FROM_KEYS, signals.HANG_UP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)


def _is_clustered(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return "servers" in item.fixturenames or parameters.get("world") == "cluster"


def pytest_itemcollected(item):
    """Besides those that are marked, a test is slow if it is under one of these paths or starts a cluster."""
    if _is_clustered(item) or item.nodeid.startswith(SLOW_PATHS):
        item.add_marker(pytest.mark.slow)


def pytest_collection_modifyitems(items):
    """A shared test that has a real daemon gives it commands in bash, so it too is left out on Windows."""

    def needs_posix(item):
        real = "home" in item.fixturenames and "world" not in item.fixturenames and item.path.parent.name != "windows"
        return real or _is_clustered(item) or item.get_closest_marker("posix")

    if WINDOWS:
        items[:] = [item for item in items if not needs_posix(item)]


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A private bide. A daemon that this process starts takes the marks that let the fixture end it."""
    home = Home(tmp_path)
    for name in ("BIDE_HOME", "BIDE_TEST_MARK", "BIDE_TEST_CRASH_AT"):
        monkeypatch.setenv(name, home.env[name])
    monkeypatch.delenv("BIDE_OWNER", raising=False)
    yield home
    log = home.log()
    home.close()
    assert "Traceback" not in log and " broke" not in log, log


@pytest.fixture
def model(home):
    """A scripted model that `home` is set up to use. It must have found nothing wrong with any request."""
    with ScriptedModel() as model:
        home.env |= model.env()
        yield model
    assert not model.problems


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and call.when == "call" and (home := item.funcargs.get("home")):
        report.sections.append(("What bide had", home.evidence()))
    if report.skipped and os.environ.get("BIDE_TEST_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped where everything should be installed: {report.longrepr}"
    return report
