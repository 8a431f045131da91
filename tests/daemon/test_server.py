import json
import random
import socket
from contextlib import contextmanager, suppress

import pytest

from bide.client.connect import connect
from bide.core import limits
from support.waiting import until

CALLER = {"owner": "cli", "place": {"cwd": "/", "env": {}, "umask": 0}}


def request(op="status", **changes):
    return json.dumps({"op": op, "key": "key", "caller": CALLER, "args": {}} | changes).encode()


def nested(depth):
    return "[" * depth + "]" * depth


@contextmanager
def connected(home):
    with socket.socket(fileno=connect(home.paths).detach()) as connection, connection.makefile("rb") as replies:
        yield connection, replies


def test_garbage_is_refused_and_the_connection_goes_on(home):
    noise = random.Random(0)
    lines = [
        *(b"", b"hello", b"null", b"[]", b"{}", b"\xff\xfe\x00", b'{"op": 1}', b"9" * 10_000),
        nested(100_000).encode(),
        request("nothing"),
        request("\udc80"),
        request("tool"),
        request(args=[]),
        request(caller=CALLER | {"owner": "two\nlines"}),
        request(caller=CALLER | {"actor": "\udc80"}),
        request("session.read", args={"session": "a", "offset": "far"}),
        request("session.input", args={"session": "a", "data": "not base64!"}),
        *(noise.randbytes(200).replace(b"\n", b"") for _ in range(50)),
    ]
    with connected(home) as (connection, replies):
        for line in lines:
            connection.sendall(line + b"\n")
            assert "refusal" in json.loads(replies.readline()), line
        connection.sendall(request() + b"\n")
        assert json.loads(replies.readline())["result"]["running"]


def test_requests_may_be_split_or_run_together(home):
    with connected(home) as (connection, replies):
        for byte in request() + b"\n":
            connection.sendall(bytes([byte]))
        connection.sendall((request() + b"\n") * 2 + b'{"unfinished')
        assert [json.loads(replies.readline())["result"]["running"] for _ in range(3)] == [True] * 3
    assert home.process("list")["sessions"] == []


@pytest.mark.parametrize(("excess", "end"), [(0, b"\n"), (1, b"\n"), (1 << 20, b"")])
def test_a_request_may_be_16_mib_and_no_more(home, excess, end):
    with connected(home) as (connection, replies):
        with suppress(ConnectionError):
            connection.sendall(request().ljust(limits.REQUEST_BYTES + excess) + end)
        reply = json.loads(replies.readline())
    assert "16 MiB" in reply["refusal"] if excess else reply["result"]["running"]


def test_the_client_returns_each_limit_as_a_refusal_that_names_it(home):
    assert "16 MiB" in home.process("write", "a", data="x" * limits.REQUEST_BYTES)["error"]
    assert "1 MiB" in home.exec("#" * (limits.COMMAND_BYTES + 1))["error"]
    assert "64 levels" not in home.exec("true", env=json.loads(nested(63)))["error"]
    assert "64 levels" in home.exec("true", env=json.loads(nested(64)))["error"]
    for depth in (65, 900, 100_000):
        done = home.run("tool", "exec", "-", input=f'{{"env": {nested(depth)}}}')
        assert (done.returncode, "64 levels" in done.stdout) == (2, True), depth


def test_a_client_that_never_reads_is_held_back_and_holds_up_nobody(home):
    lines = (request("tools") + b"\n") * 1000
    with connected(home) as (connection, _):
        connection.settimeout(1)
        with pytest.raises(TimeoutError):
            for _ in range(4 * limits.REQUEST_BYTES // len(lines)):
                connection.sendall(lines)
        assert home.exec("echo served", yieldMs=120000)["aggregated"] == "served\n"


@pytest.mark.slow
def test_a_command_whose_caller_hung_up_goes_to_the_background_and_wakes_its_owner(home):
    caller = home.spawn("tool", "exec", '{"command": "touch up; until test -f go; do sleep 0.05; done; exit 4"}')
    until((home.work / "up").exists)
    caller.kill()
    caller.wait()
    (home.work / "go").touch()
    assert "exited with code 4" in home.wake()["text"]


def test_something_else_on_the_socket_gives_one_line(home, monkeypatch):
    (home.path / "state").mkdir(parents=True)
    monkeypatch.chdir(home.paths.state)
    with socket.socket(socket.AF_UNIX) as impostor:
        impostor.bind("daemon.sock")
        impostor.listen()
        client = home.spawn("process", "list")
        with impostor.accept()[0] as connection:
            connection.sendall(b"220 ready\n")
            error = client.communicate()[1]
    assert (client.returncode, error.count("\n"), "Check BIDE_HOME" in error) == (1, 1, True)
