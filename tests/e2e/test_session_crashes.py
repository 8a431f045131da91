"""Commands outlive the daemon, and never run twice."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from bide.client.connect import connect
from bide.client.hello import read_line
from bide.holder import record as records
from support import processes
from support.home import BIDE
from support.programs import need
from support.sessions import asking, finish, folder, gate, gone, logged, queued, release, written_pids
from support.waiting import until


def runs(home):
    path = home.work / "runs"
    return len(path.read_text().split()) if path.exists() else 0


def child_of(pid, parent):
    return subprocess.getoutput(f"ps -o ppid= -p {pid}").strip() == str(parent)


@pytest.mark.parametrize("pty", [False, True])
def test_a_background_command_keeps_its_output_and_input_without_the_daemon(home, pty):
    command = f"echo before; {gate()}; seq 30000; touch printed; read x; echo got $x; exit 7"
    session = home.start(command, pty=pty)
    logged(home, session, "before")
    assert home.process("poll", session)["output"] == "before\n"
    home.kill_daemon()
    release(home)
    until((home.work / "printed").exists)
    logged(home, session, "30000\n")
    assert home.process("poll", session)["output"].split() == [str(n) for n in range(1, 30001)]
    home.process("write", session, data="it\n")
    ended = home.ended(session)
    assert ended["exitCode"] == 7 and ended["tail"].endswith("got it")


@pytest.mark.parametrize(("end", "words"), [("exit 9", "code 9"), ("kill -ABRT $$", "SIGABRT")])
def test_an_exit_while_the_daemon_is_down_is_reported_once(home, end, words):
    started = home.exec(f"{gate()}; echo last words; {end}", background=True)
    holder = processes.parent(started["pid"])
    home.kill_daemon()
    release(home)
    gone(holder)
    wake = home.wake()
    assert words in wake["text"] and "last words" in wake["text"]
    home.kill_daemon()
    assert not queued(home) and words in home.process("poll", started["sessionId"])["text"]


def test_a_timeout_is_enforced_without_the_daemon(home):
    started = home.exec("sleep 600", background=True, timeout=1)
    home.kill_daemon()
    gone(started["pid"])
    assert home.ended(started["sessionId"])["timedOut"]


def test_a_foreground_call_rides_out_the_daemons_death(home):
    with ThreadPoolExecutor() as pool:
        call = pool.submit(finish, home, f"echo run >> runs; echo before; {gate()}; echo after; exit 3")
        until(lambda: runs(home))
        home.kill_daemon()
        release(home)
        result = call.result()
    assert (result["exitCode"], result["aggregated"], runs(home)) == (3, "before\nafter\n", 1)
    assert not queued(home)


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize("point", ["before-spawn", "after-spawn", "exit"])
def test_a_command_runs_once_whatever_the_crash(home, point, background):
    armed = home.crash_at(point)
    result = finish(home, "echo run >> runs; exit 3", background=background)
    if result["status"] == "running":
        result = home.ended(result["sessionId"])
        assert home.wake()["sessionId"] == result["sessionId"]
    assert not armed.exists() and not queued(home)
    assert (result["status"], result["exitCode"], runs(home)) == ("completed", 3, 1)


def test_a_write_that_is_repeated_arrives_once(home):
    session = home.start("cat")
    write = {"action": "write", "sessionId": session, "data": "a"}
    line = home.client._pack("tool", {"name": "process", "args": write}, "same key")
    for _ in range(2):
        with connect(home.paths) as connection:
            connection.sendall(line)
            assert "error" not in json.loads(read_line(connection))["result"]["details"]
        home.kill_daemon()
    home.process("write", session, eof=True)
    assert home.ended(session)["tail"] == "a"


def test_a_command_never_inherits_files_that_were_left_in_the_spare_folder(home):
    session = home.start("echo earlier; exit 3")
    home.ended(session)
    shutil.copytree(folder(home, session), f"{home.paths.state}/spare", ignore=shutil.ignore_patterns("sock"))
    for _ in range(2):
        result = finish(home, "echo new")
        assert (result["exitCode"], result["aggregated"].split()) == (0, ["new"])


def test_a_killed_zygote_or_spare_holder_is_replaced(home):
    running = home.exec(f"{gate()}; echo fine", background=True)
    holder = processes.parent(running["pid"])
    for with_zygote in (False, True, True):
        spare = int(finish(home, "echo $PPID")["aggregated"])
        zygote = processes.parent(spare)
        idle = [pid for pid in processes.marked(home.mark) if pid != holder and child_of(pid, zygote)]
        processes.kill(*idle, *[zygote] * with_zygote)
        assert finish(home, "echo run >> runs")["exitCode"] == 0
    release(home)
    assert runs(home) == 3 and home.ended(running["sessionId"])["tail"] == "fine"


@pytest.mark.parametrize("daemon_down", [False, True])
def test_a_session_whose_holder_died_is_lost_and_keeps_its_output(home, daemon_down):
    started = home.exec("echo so far; sleep 600", background=True, stdin=False)
    session = started["sessionId"]
    until(lambda: [path for path in folder(home, session).glob("log.*") if path.stat().st_size])
    if daemon_down:
        home.kill_daemon()
    processes.kill(processes.parent(started["pid"]))
    wake = home.wake()
    assert wake["outcome"] == "lost" and "so far" in wake["text"]
    result = home.process("poll", session)
    assert (result["status"], result["aggregated"]) == ("lost", "so far\n")
    home.process("kill", session)
    if sys.platform == "linux":
        gone(started["pid"])


def test_a_foreground_command_that_kills_its_holder_is_lost(home):
    result = finish(home, 'echo so far; until [ -s "$BIDE_HOME"/state/sessions/*/log.0 ]; do :; done; kill -9 $PPID')
    assert (result["status"], result["aggregated"]) == ("lost", "so far\n")


def test_kill_spares_a_process_that_has_taken_over_the_pid(home):
    started = home.exec("sleep 600", background=True)
    session = started["sessionId"]
    home.kill_daemon()
    processes.kill(holder := processes.parent(started["pid"]), started["pid"])
    gone(holder)
    with subprocess.Popen(["sleep", "600"], start_new_session=True) as bystander:
        status = records.open_status(str(folder(home, session)))
        records.write(status, records.read(status) | {"pid": bystander.pid})
        os.close(status)
        assert home.process("kill", session)["status"] == "lost"
        home.process("remove", session)
        bystander.send_signal(signal.SIGUSR1)
        assert bystander.wait() == -signal.SIGUSR1


def test_a_daemon_that_a_command_started_outlives_that_command(home):
    other = home.start("sleep 600")
    caller = home.start(f"{gate()}; bide process list >/dev/null; echo $$ > pids; sleep 600")
    home.kill_daemon()
    release(home)
    written_pids(home)
    daemon = home.daemon_pid()
    assert home.process("kill", caller)["status"] == "killed"
    assert home.daemon_pid() == daemon and home.listed(other)["status"] == "running"


def test_a_removal_is_finished_by_the_next_daemon(home):
    session = home.start(f"trap '{gate()}; exit' TERM; echo $$ > pids; sleep 600 & wait")
    written_pids(home)
    home.process("remove", session)
    home.kill_daemon()
    release(home)
    assert not home.listed(session)
    until(lambda: not folder(home, session).exists())


def test_a_command_finishes_although_its_log_cannot_be_written(home):
    home.start_supervised(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2 << 20, 2 << 20)))
    result = finish(home, "seq 1000000; exit 4")
    assert result["exitCode"] == 4 and "disk was full" in result["text"]
    assert result["aggregated"].startswith("1\n2\n") and result["aggregated"].endswith("\n1000000\n")
    log = home.process("log", result["sessionId"], offset=999_999)
    assert (log["output"], log["totalLines"]) == ("1000000\n", 1_000_000)


_ON_A_FULL_DISK = """
import json, os, time, bide
client = bide.Client()
def process(action, session=None, **fields):
    return client.tool("process", {"action": action, "sessionId": session, **fields})["details"]
def start(command):
    return client.tool("exec", {"command": command, "background": True})["details"]
big, small = (start(f"read x; seq {count}; exit 4")["sessionId"] for count in (1000000, 3))
os.system("cat /dev/zero > $BIDE_HOME/filler 2>/dev/null")
seen = {"refused": start("echo run >> runs")}
process("write", big, data="\\n")
while (poll := process("poll", big, timeout=30000))["status"] == "running":
    pass
seen |= {"poll": poll, "removed": process("remove", big)}
process("write", small, data="\\n")
client.request("drain")
os.unlink(os.environ["BIDE_HOME"] + "/filler")
# The first may wake its owner too, if the disk had room to post that wake and none to withdraw it.
wake = next(wake for wake in client.wakes() if wake["sessionId"] != big)
print(json.dumps(seen | {"small": small, "wake": wake, "after": start("true")}))
"""


def test_a_full_disk_loses_no_exit_and_no_wake(home):
    unshare = [need("unshare"), "-rm"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("needs mount namespaces")
    home.path.mkdir()
    script = 'mount -t tmpfs -o size=4m,mode=700 none "$BIDE_HOME" && "$@" && cat "$BIDE_HOME"/state/daemon.log >&2'
    argv = [*unshare, "sh", "-c", script, "sh", BIDE[0], "-c", _ON_A_FULL_DISK]
    done = subprocess.run(argv, env=home.env, cwd=home.work, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    seen = json.loads(done.stdout)
    assert seen["refused"]["status"] == "failed" and not runs(home)
    assert seen["poll"]["exitCode"] == 4 and "disk was full" in seen["poll"]["aggregated"]
    assert seen["removed"]["removed"] and seen["after"]["status"] == "running"
    assert (seen["wake"]["sessionId"], seen["wake"]["exitCode"]) == (seen["small"], 4)


class TestWithoutLinuxFeatures:
    @pytest.fixture(autouse=True)
    def portable(self, home, monkeypatch):
        monkeypatch.setenv("BIDE_TEST_PORTABLE", "1")
        home.env["BIDE_TEST_PORTABLE"] = "1"
        home.run("daemon", "start")

    @pytest.mark.parametrize("pty", [False, True])
    def test_kill_reaches_the_group_and_its_descendants(self, home, pty):
        nap = f"{sys.executable} -c 'import os, time; os.setsid(); print(os.getpid(), flush=True); time.sleep(600)'"
        session = home.start(f"{nap} >> pids & (sleep 600 & echo $! >> pids); wait", pty=pty)
        pids = written_pids(home, 2)
        assert home.process("kill", session)["status"] == "killed" and not any(map(processes.alive, pids))

    def test_a_survivor_is_counted_until_it_exits(self, home):
        result = finish(home, f"({gate()}) & exit 3")
        assert result["exitCode"] == 3 and result["leftovers"]
        release(home)
        until(lambda: "leftovers" not in home.listed(result["sessionId"]))

    def test_silence_is_taken_as_waiting_for_input(self, home):
        session = home.start("sleep 600")
        home.env["OPENCLAW_PROCESS_INPUT_WAIT_IDLE_MS"] = "600000"
        assert not home.listed(session)["waitingForInput"]
        home.env["OPENCLAW_PROCESS_INPUT_WAIT_IDLE_MS"] = "100"
        assert asking(home, session)["idleMs"] >= 100

    def test_a_password_prompt_still_needs_a_person(self, home):
        assert finish(home, "read -sp Password: x", pty=True)["needsHuman"]
