import json

import pytest

from bide.system import wsl


@pytest.mark.parametrize(
    ("text", "stops"),
    [
        ("\ufeff[wsl2]\r\nmemory=4GB\r\n[general]\r\ninstanceIdleTimeout = -1 # never\r\n", False),
        ("[general]\ninstanceIdleTimeout=60000", True),
        ("[wsl2]\nvmIdleTimeout=-1", True),
        ("not settings", True),
    ],
)
def test_only_a_negative_idle_timeout_keeps_it_running(tmp_path, monkeypatch, text, stops):
    (settings := tmp_path / ".wslconfig").write_text(text)
    monkeypatch.delenv("WSL_DISTRO_NAME", raising=False)
    assert not wsl.stops_when_idle(str(settings))
    monkeypatch.setenv("WSL_DISTRO_NAME", "Ubuntu")
    assert wsl.stops_when_idle(str(settings)) == stops


@pytest.mark.slow
def test_the_person_is_told_as_the_daemon_starts_and_by_doctor(home):
    home.env["WSL_DISTRO_NAME"] = "Ubuntu"
    assert "instanceIdleTimeout=-1" in home.run("park", "delay", "1h").stderr
    assert "WSL" not in home.run("park", "delay", "1h").stderr
    findings = json.loads(home.run("--json", "doctor").stdout)["findings"]
    assert {"check": "system", "status": "warning", "detail": wsl.WARNING, "fix": wsl.ADVICE} in findings
