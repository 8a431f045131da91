"""What an installer is asked for on each system."""

import os
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from support.installing import ROOT

LINES = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]


def required(system, machine, release, python="3.14"):
    facts = {"sys_platform": system, "platform_machine": machine, "platform_release": release, "python_version": python}
    return [line for line in map(Requirement, LINES) if not line.marker or line.marker.evaluate(facts)]


@pytest.mark.parametrize(
    ("system", "machine", "release", "emulator"),
    [
        ("linux", "x86_64", "6.8.0-45-generic", "pyghostty"),
        ("linux", "aarch64", "5.21.0-rpi", "pyghostty"),
        ("linux", "armv7l", "6.1.0", "pyavt"),
        ("darwin", "arm64", "25.1.0", "pyghostty"),
        ("darwin", "x86_64", "22.6.0", "pyghostty"),
        ("darwin", "x86_64", "21.6.0", "pyavt"),
        ("win32", "AMD64", "10", "pyavt"),
        ("freebsd14", "amd64", "14.1-RELEASE", "pyavt"),
    ],
)
def test_each_system_gets_one_emulator(system, machine, release, emulator):
    assert [line.name for line in required(system, machine, release) if line.name in ("pyghostty", "pyavt")] == [
        emulator
    ]


def test_windows_on_a_python_with_no_emulators_wheel_installs_and_refuses_only_a_terminal(world, monkeypatch):
    assert not {"pyghostty", "pyavt"} & {line.name for line in required("win32", "AMD64", "10", "3.15")}
    for name in ("pyghostty", "avt"):
        monkeypatch.setitem(sys.modules, name, None)
    assert "Leave out pty" in world.tool("exec", {"command": "exit 3", "pty": True})["text"]
    assert world.tool("exec", {"command": "exit 3", "yieldMs": 120_000})["exitCode"] == 3


@pytest.mark.parametrize(
    ("machine", "release", "name", "with_wheel", "without"),
    [
        ("x86_64", "24.6.0", "cryptography", "48.0.1", "49.0.0"),
        ("arm64", "23.6.0", "google-re2", "1.1.20251105", "1.1.20261208"),
        ("x86_64", "22.6.0", "google-re2", "1.1.20251105", "1.1.20261208"),
        ("arm64", "21.6.0", "google-re2", "1.1.20240702", "1.1.20251105"),
    ],
)
def test_a_mac_is_kept_to_versions_that_have_wheels(machine, release, name, with_wheel, without):
    pins = [Requirement(line) for line in (ROOT / "constraints.txt").read_text().splitlines() if line[0] != "#"]
    facts = {"sys_platform": "darwin", "platform_machine": machine}
    lines = required("darwin", machine, release) + [pin for pin in pins if not pin.marker or pin.marker.evaluate(facts)]
    wanted = [line.specifier for line in lines if line.name == name]
    assert all(with_wheel in versions for versions in wanted)
    assert not all(without in versions for versions in wanted)


def test_a_build_on_a_linux_without_manylinux_wheels_asks_for_the_other_emulator(tmp_path):
    (tmp_path / "_manylinux.py").write_text("def manylinux_compatible(*_): return False")  # as PEP 600 provides
    command = [sys.executable, "-m", "hatchling", "metadata", "dependencies"]
    listed = subprocess.check_output(command, cwd=ROOT, env=os.environ | {"PYTHONPATH": str(tmp_path)}, text=True)
    assert '"pyavt==0.1.2"' in listed and "pyghostty" not in listed
