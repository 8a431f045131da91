"""Parks, schedules and routes, and the daemon's coming back."""

import json
import socket
import subprocess
import sys
import winreg

from bide.schedule.conditions.file_reading import OpenFile
from support import processes
from support.powershell import GATE, written
from support.sessions import release
from support.waiting import until
from support.web import Reply


def outcomes(home, count):
    heard = {}
    until(
        lambda: heard.update({wake["id"]: wake for wake in home.client.inbox(1)}) or len(heard) >= count, "wakes", 200
    )
    return heard


def test_every_mode_wakes_once_after_a_kill_of_the_daemon(home, web):
    url = web.serve("/build", Reply(status=503))
    with (
        socket.socket() as server,
        subprocess.Popen([sys.executable, "-Sc", "input()"], stdin=subprocess.PIPE) as other,
    ):
        server.bind(("127.0.0.1", 0))
        session = home.start(f"{GATE}; 'built'")
        polled, event = {"interval": "5s"}, {"mode": "for_event", "name": "go"}
        parks = [
            ("elapsed", home.park("delay", duration=1)),
            ("elapsed", home.park("until", when="+1s")),
            ("matched", home.park("for_url", url=url, **polled)),
            ("matched", home.park("for_cmd", command="Get-Item go", **polled)),
            ("matched", home.park("for_port", port=server.getsockname()[1], host="127.0.0.1")),
            ("matched", home.park("for_file", path=r"out\app-*.log", success_when="body contains:done")),
            ("matched", home.park("for_process", sessionId=session)),
            ("matched", home.park("for_process", pid=other.pid)),
            ("matched", home.park(**event)),
            ("matched", home.park("any", of=[event, {"mode": "delay", "duration": "1d"}])),
            ("matched", home.park("all", of=[event, {"mode": "for_file", "path": "GO"}])),
        ]
        assert all("job" in park for _, park in parks), parks
        home.kill_daemon()
        home.client.request("signal", name="go")
        web.serve("/build", Reply())
        server.listen()
        other.communicate(b"\n")
        (home.work / "out").mkdir()
        (home.work / "out" / "App-1.log").write_bytes(b"done\r\n")
        release(home)
        heard = outcomes(home, len(parks))
    assert [heard[f"park-{park['job']}"]["outcome"] for _, park in parks] == [outcome for outcome, _ in parks]
    assert len(heard) == len(parks)


def test_a_repeating_park_follows_a_log_and_does_not_keep_it_from_being_rotated(home):
    (log := home.work / "app.log").touch()
    home.park("for_file", path="app.log", success_when="body contains:ERROR", repeat=True, cooldown="1s")
    log.write_text("ERROR one\n")
    assert "ERROR one" in home.wake()["text"]
    log.rename(home.work / "app.log.1")
    log.write_text("ERROR two, in a new file\n")
    assert "ERROR two" in home.wake()["text"]


def test_a_log_can_be_rotated_while_a_probe_reads_it(home, world, monkeypatch):
    (log := home.work / "app.log").write_text("ERROR one\n")

    def rotate_once_open(file, path, view):
        log.rename(home.work / "app.log.1")
        return OpenFile(file, path, view)

    monkeypatch.setattr("bide.schedule.conditions.file.OpenFile", rotate_once_open)
    world.park("for_file", path="app.log", success_when="body contains:ERROR")
    world.settle()
    assert (home.work / "app.log.1").exists() and "ERROR one" in world.wake()["text"]


def test_a_probe_can_be_matched_on_its_stderr(home):
    command = "[Console]::Error.WriteLine('ready')"
    home.park("for_cmd", cmd=command, success_when="body contains:ready", stream="stderr", interval="5s")
    assert home.wake()["outcome"] == "matched"


def test_a_schedule_runs_and_a_route_gets_its_wake_as_json(home):
    home.json("route", "--cmd", "$input | Set-Content heard")
    home.json("schedule", "nightly", "--cron", "0 3 * * *", "--tz", "Europe/Berlin", "--run", "exit")
    home.json("schedule", "soon", "--at", "+1s", "--run", "'Zoë'; exit 3")
    wake = json.loads(written(home, "heard"))
    assert wake["exitCode"] == 3 and "Zoë" in wake["text"]


def test_the_daemon_comes_back_by_itself_and_stays_stopped_when_told(home):
    home.json("park", "for_file", "go", "--then", "Add-Content ran once")
    home.json("park", "delay", "1d")
    until(home.watchers, "the watcher")
    home.kill_daemon(watched=True)
    release(home)
    assert written(home, "ran") == "once\n"
    assert home.json("daemon", "stop")["stopped"]
    until(lambda: not any(map(processes.has_begun, processes.marked(home.mark))), "all of bide to leave")


def test_what_is_registered_for_logon_starts_the_daemon(home):
    def registered():
        with winreg.CreateKey(winreg.HKEY_CURRENT_USER, r"Software\Microsoft\Windows\CurrentVersion\Run") as key:
            values = [winreg.EnumValue(key, number)[1] for number in range(winreg.QueryInfoKey(key)[1])]
        return [command for command in values if str(home.root) in command]

    home.json("park", "for_file", "go", "--then", "Add-Content ran once")
    home.json("daemon", "install")
    try:
        (command,) = registered()
        home.json("daemon", "stop")
        release(home)
        subprocess.run(command, check=True)  # as Explorer would: with nothing of this home's environment
        assert written(home, "ran") == "once\n"
        findings = home.json("doctor")["findings"]
        assert {row["status"] for row in findings if row["check"] in ("command", "folders", "daemon")} == {"ok"}
    finally:
        home.json("daemon", "uninstall")
    assert not registered()
