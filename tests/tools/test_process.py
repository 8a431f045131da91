import asyncio
import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import bide
from support import processes
from support.programs import need
from support.sessions import asking, finish, folder, gate, logged, queued, raw_log, release, written_pids
from support.waiting import until


def numbers(first, last):
    return "".join(f"{n}\n" for n in range(first, last + 1))


def test_the_list_is_newest_first_with_names(home):
    first, second = home.start("cd . && git rebase -i 2>/dev/null; echo last"), home.start("sleep 600", title="nap")
    home.ended(first)
    listing = home.process("list")
    new, old = listing["sessions"]
    assert (new["sessionId"], new["status"], new["command"]) == (second, "running", "sleep 600")
    assert (old["name"], old["status"], old["tail"]) == ("git rebase", "completed", "last")
    assert new["stdinWritable"] and not new["waitingForInput"] and new["idleMs"] >= 0 and new["runtimeMs"] >= 0
    assert first in listing["text"] and "nap" in listing["text"]


def test_an_owner_sees_only_its_own_sessions(home):
    session, other = home.start(f"{gate()}; echo done"), home.new_client("other")
    assert other.tool("process", {"action": "list"})["details"]["sessions"] == []
    for action in ("poll", "log", "write", "screen", "kill", "remove"):
        assert "no sessionId" in other.tool("process", {"action": action, "sessionId": session})["details"]["error"]
    release(home)
    assert home.wake()["sessionId"] == session and other.inbox() == []


def test_a_person_who_looks_takes_nothing_from_the_owner(home):
    owner = home.new_client("bot")
    session = owner.tool("exec", {"command": "echo news", "background": True})["details"]["sessionId"]
    poll, person = {"action": "poll", "sessionId": session, "timeout": 30000}, home.new_client(actor="person")
    until(lambda: person.tool("process", poll)["details"]["status"] == "completed")
    assert queued(home, "bot") == 1 and owner.tool("process", poll)["details"]["output"] == "news\n"


def test_a_prefix_names_a_session_if_it_is_unique(home):
    sessions = [home.start("true") for _ in range(6)]  # there are five first letters
    letters = [session[0] for session in sessions]
    assert home.process("poll", sessions[0][:9].upper())["sessionId"] == sessions[0]
    assert "more than one" in home.process("poll", max(letters, key=letters.count))["error"]


def test_a_poll_gives_what_is_new_and_returns_on_output(home):
    session = home.start(f"echo one; {gate()}; echo two; {gate('end')}; exit 2")
    logged(home, session, "one")
    assert home.process("poll", session)["output"] == "one\n"
    assert home.process("poll", session, timeoutMs=50)["output"] == ""
    release(home)
    second = home.process("poll", session, timeout=1e9)
    assert (second["status"], second["output"], second["aggregated"]) == ("running", "two\n", "one\ntwo\n")
    release(home, "end")
    last = home.process("poll", session, timeout=30000)
    assert (last["status"], last["exitCode"], last["output"]) == ("completed", 2, "") and "code 2" in last["text"]


@pytest.mark.parametrize(("first", "second"), [(r"\342\202", r"\254"), (r"\033[3", r"1m€"), (r"\033]0;ti", r"tle\a€")])
def test_a_poll_between_two_halves_shows_neither(home, first, second):
    session = home.start(f"printf '{first}'; {gate()}; printf '{second}'")
    until(lambda: raw_log(home, session))
    assert home.process("poll", session)["output"] == ""
    release(home)
    home.ended(session)
    home.process("log", session)
    result = home.process("poll", session)
    assert result["output"] == "€" and "replacesLine" not in result


def test_a_rewritten_line_is_marked(home):
    session = home.start(rf"printf 10%%; {gate()}; printf '\r99%%\n'")
    logged(home, session, "10%")
    assert home.process("poll", session)["output"] == "10%"
    release(home)
    home.ended(session)
    result = home.process("poll", session)
    assert result["output"] == "99%\n" and result["replacesLine"]


def test_a_reply_that_is_lost_loses_no_output(home):
    session = home.start("echo precious")
    home.ended(session)
    lost = home.client.request("tool", name="process", args={"action": "poll", "sessionId": session})
    assert lost["details"]["output"] == "precious\n" and queued(home) == 1
    assert home.process("poll", session)["output"] == "precious\n"
    assert home.process("poll", session)["output"] == ""


@pytest.mark.slow
def test_the_log_is_paged_by_line(home):
    session = finish(home, "seq 100000")["sessionId"]
    last = home.process("log", session)
    assert (last["output"], last["totalLines"]) == (numbers(99801, 100000), 100000) and "offset" in last["text"]
    for fields, wanted in [
        ({"offset": 0, "limit": 2}, numbers(1, 2)),
        ({"offset": 99000}, numbers(99001, 100000)),
        ({"limit": 3}, numbers(99998, 100000)),
        ({"offset": 1e18}, ""),
        ({"grep": "^5000.$"}, numbers(50000, 50009)),
        ({"grep": "7$", "limit": 2}, "99987\n99997\n"),
        ({"grep": "7$", "offset": 10, "limit": 2}, "17\n27\n"),
    ]:
        assert home.process("log", session, **fields)["output"] == wanted
    assert "More than 10000" in home.process("log", session, grep=".")["text"]
    pages, offset = "", 0
    while offset is not None:
        page = home.process("log", session, offset=offset)
        pages, offset = pages + page["output"], page.get("nextOffset")
        assert len(page["text"]) <= 30000
    assert pages == numbers(1, 100000)
    for fields, word in [({"offset": -1}, "offset"), ({"limit": 0}, "limit"), ({"grep": "("}, "RE2")]:
        assert word in home.process("log", session, **fields)["error"]


def test_a_flood_is_capped_on_disk_and_its_gap_is_reported(home):
    home.configure("[tools.exec]\nmaxLogBytes = 65536")
    session = home.start("echo first; while :; do echo crash; done")
    until(lambda: home.process("log", session, limit=1)["totalLines"] > 50000)
    assert finish(home, "echo other")["aggregated"] == "other\n"
    home.process("kill", session)
    assert len(raw_log(home, session)) <= 65536
    result = home.process("poll", session)
    assert result["truncated"] and result["output"].startswith("first\n") and "maxLogBytes" in result["text"]


@pytest.mark.slow
def test_the_first_of_many_unread_results_is_kept(home):
    with ThreadPoolExecutor(8) as pool:
        sessions = list(pool.map(lambda n: home.start(f"echo result {n}"), range(60)))
    until(lambda: queued(home) == 60)
    assert [home.process("poll", session)["output"] for session in sessions] == [f"result {n}\n" for n in range(60)]


def test_writing_gives_the_reply_and_eof_closes_the_input(home):
    session = home.start('while read x; do echo "got $x"; done; echo bye')
    assert home.process("write", session, data="é\n")["status"] == "running"
    logged(home, session, "got é")
    home.process("poll", session)
    assert home.process("write", session, data="b\n", timeout=30000)["output"] == "got b\n"
    assert not home.process("write", session, eof=True)["stdinWritable"]
    assert home.ended(session)["tail"].endswith("bye")
    assert "has ended" in home.process("write", session, data="x")["error"]


def test_a_large_write_does_not_wait_for_the_reader(home):
    session = home.start(f"{gate()}; wc -c")
    assert home.process("write", session, data="x" * 3_000_000, eof=True)["status"] == "running"
    release(home)
    assert home.ended(session)["tail"].strip() == "3000000"


def test_input_that_cannot_be_given_is_refused(home):
    closed, shut = home.start("sleep 600", stdin=False), home.start("exec <&-; echo shut; sleep 600")
    logged(home, shut, "shut")
    for session, action, fields, word in [
        (closed, "write", {"data": "x"}, "stdin: true"),
        (shut, "write", {"data": "x"}, "closed its input"),
        (closed, "write", {}, "data"),
        (closed, "paste", {}, "text"),
        (closed, "send-keys", {}, "keys"),
        (closed, "send-keys", {"hex": ["xyz"]}, "xyz"),
        (closed, "screen", {}, "pty: true"),
        (closed, "resize", {"cols": 80}, "pty: true"),
        (closed, "kill", {"signal": "TREM"}, "TERM"),
    ]:
        assert word in home.process(action, session, **fields)["error"]


def test_keys_work_on_pipes_too(home):
    reader, sleeper = home.start("cat"), home.start("sleep 600")
    home.process("send-keys", reader, literal="a", keys=["Enter", "C-d"])
    home.process("send-keys", sleeper, keys=["C-c"])
    assert home.ended(reader)["tail"] == "a" and home.ended(sleeper)["exitSignal"] == "SIGINT"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can adopt orphans")
@pytest.mark.parametrize("pty", [False, True])
@pytest.mark.slow
def test_kill_returns_once_the_whole_tree_is_gone(home, pty):
    nap = "sh -c 'echo $$ >> pids; exec sleep 600'"
    stubborn = "" if pty else "trap '' TERM;"  # it costs five seconds, so once will do
    session = home.start(f"setsid {nap} & (setsid {nap} &); ({stubborn} {nap}) & wait", pty=pty)
    pids = written_pids(home, 3)
    result = home.process("kill", session)
    assert (result["status"], result["exitSignal"]) == ("killed", "SIGTERM")
    assert not any(map(processes.alive, pids)) and not queued(home)
    assert home.process("kill", session)["status"] == "killed"


def test_kill_sends_the_signal_named_and_reaches_a_stopped_command(home):
    polite = home.start("trap 'echo cleaning up; exit 0' INT; echo ready; while :; do sleep 0.05; done")
    stopped = home.start("echo ready; kill -STOP $$")
    for session in (polite, stopped):
        logged(home, session, "ready")
    result = home.process("kill", polite, signal="int")
    assert (result["status"], result["exitSignal"]) == ("killed", "SIGINT")
    assert "cleaning up" in home.process("poll", polite)["output"]
    assert home.process("kill", stopped)["exitSignal"] == "SIGTERM"


def test_clear_forgets_only_a_finished_session(home):
    session = home.start(f"{gate()}; echo done")
    assert "still running" in home.process("clear", session)["error"]
    release(home)
    home.ended(session)
    assert home.process("clear", session)["removed"]
    assert not home.listed(session) and "error" in home.process("poll", session) and not queued(home)
    until(lambda: not folder(home, session).exists())


def test_a_removed_session_is_hidden_at_once_and_busy_until_it_has_exited(home):
    session = home.start(f"trap '{gate()}; exit' TERM; echo $$ > pids; sleep 600 & wait")
    (pid,) = written_pids(home)
    home.process("remove", session)
    assert not home.listed(session)
    assert home.client.request("status")["busy"] == 1 or not processes.alive(pid)
    release(home)
    assert home.client.request("drain") == 0 and not processes.alive(pid) and not queued(home)
    until(lambda: not folder(home, session).exists())


@pytest.mark.slow
def test_the_calls_in_openclaws_manual_work_as_written(home):
    def call(example, session=""):
        fields = json.loads(example.replace("<id>", session))
        result = home.tool(fields["tool"], fields)
        assert "error" not in result, result
        return result

    slow = call('{"tool": "exec", "command": "sleep 5 && echo done", "yieldMs": 1000}')["sessionId"]
    need("npm")
    (home.work / "package.json").write_text('{"scripts": {"build": "echo Build?; read answer; echo built $answer"}}')
    home.env |= {"npm_config_update_notifier": "false", "npm_config_offline": "true"}
    build = call('{"tool": "exec", "command": "npm run build", "background": true}')["sessionId"]
    asking(home, build)
    assert "Build?" in call('{"tool": "process", "action": "log", "sessionId": "<id>"}', build)["output"]
    call(r'{"tool": "process", "action": "write", "sessionId": "<id>", "data": "y\n"}', build)
    assert home.ended(build)["tail"].endswith("built y")

    terminal = home.start("sed 's/^/got:/'", pty=True)
    call(r'{"tool": "process", "action": "paste", "sessionId": "<id>", "text": "line1\nline2\n"}', terminal)
    call('{"tool": "process", "action": "submit", "sessionId": "<id>"}', terminal)
    logged(home, terminal, "got:\n")
    call('{"tool": "process", "action": "send-keys", "sessionId": "<id>", "keys": ["C-c"]}', terminal)
    assert home.ended(terminal)["exitSignal"] == "SIGINT"

    home.ended(slow)
    assert call('{"tool": "process", "action": "poll", "sessionId": "<id>"}', slow)["output"] == "done\n"


def test_list_comes_in_pages_and_the_first_has_what_is_running(home):
    running, *finished = [home.start(command) for command in ("sleep 600", "echo a", "echo b", "echo c")]
    for session in finished:
        home.ended(session)
    first = home.process("list", limit=3)
    rest = home.process("list", offset=first["nextOffset"], limit=3)
    assert [row["sessionId"] for row in first["sessions"]] == [finished[2], finished[1], running]
    assert "offset 3" in first["text"] and "--offset 3" in home.run("process", "list", "-n", "3").stdout
    assert [row["sessionId"] for row in rest["sessions"]] == finished[:1] and "nextOffset" not in rest


@pytest.mark.slow
def test_a_program_that_asks_for_no_page_gets_every_session(home):
    async def listed():
        async with bide.AsyncClient(home.client.owner, home=home.paths.home, env=home.env) as client:
            return await client.process("list")

    newest_first = [home.start("true") for _ in range(1003)][::-1]
    until(lambda: not home.client.request("status")["busy"], "them to end")
    for result in (home.client.process("list"), asyncio.run(listed()), home.json("process", "list")["details"]):
        assert [row["sessionId"] for row in result["sessions"]] == newest_first and "nextOffset" not in result
    assert home.process("list")["nextOffset"] == home.client.process("list", offset=0)["nextOffset"] == 1000
    home.configure('[tools]\ndeny = ["process"]')
    assert home.run("process", "list", "--json").returncode == 2
