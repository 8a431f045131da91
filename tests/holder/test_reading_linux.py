"""The input check, against real programs on a pipe and on a terminal."""

import contextlib
import os
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from bide.holder import reading_linux
from bide.holder.reading_linux import reading

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

both = pytest.mark.parametrize("tty", [False, True], ids=["pipe", "pty"])


def stat_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


class Command:
    """A shell command in a session of its own, as the holder starts one."""

    def __init__(self, text, tty, folder):
        if tty:
            self.keys, theirs = os.openpty()
            self.output, their_output = os.dup(self.keys), os.dup(theirs)
        else:
            theirs, self.keys = os.pipe()
            self.output, their_output = os.pipe()
        self.source = os.fstat(theirs)
        self.seen = b""
        # A session leader takes the first terminal that it opens as its own.
        prefix = f": <>{os.ttyname(theirs)}; " if tty else ""
        self.process = subprocess.Popen(
            ["bash", "-c", prefix + text],
            stdin=theirs,
            stdout=their_output,
            stderr=their_output,
            cwd=folder,
            env={"PATH": os.environ["PATH"], "HOME": str(folder), "TERM": "xterm"},
            start_new_session=True,
        )
        os.close(theirs)
        os.close(their_output)

    def pids(self):
        parents = {}
        for name in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):
                parents[int(name)] = int(stat_of(name)[1])
        tree = [self.process.pid]
        for pid in tree:
            tree += [child for child, parent in parents.items() if parent == pid]
        return tree

    def verdict(self):
        return reading(self.pids(), self.source)

    def until(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline, (self.verdict(), self.seen)
            if select.select([self.output], [], [], 0.01)[0]:
                data = os.read(self.output, 65536)
                assert data, self.seen
                self.seen += data

    def shows(self, text):
        self.until(lambda: text.encode() in self.seen)

    def asleep(self):
        with contextlib.suppress(OSError):
            return all(stat_of(pid)[0] not in "RD" for pid in self.pids())
        return False

    def settles(self, expected, *, idle=True):
        """Wait for a run of equal answers, as a program that is still starting passes through others."""
        answers = []

        def steady():
            answers.append(self.verdict() if not idle or self.asleep() else None)
            return answers[-5:] == [expected] * 5

        self.until(steady)

    def signal(self, number):
        for pid in self.pids():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def close(self):
        self.signal(signal.SIGSTOP)  # so that nothing forks between the listing and the kill
        self.signal(signal.SIGKILL)
        self.process.wait()
        os.close(self.keys)
        os.close(self.output)


@pytest.fixture
def start(tmp_path):
    with contextlib.ExitStack() as stack:

        def start(text, tty):
            for program in {"git", "less", "node", "script", "vim"} & set(text.split()):
                if not shutil.which(program):
                    pytest.skip(f"needs {program}")
            return stack.enter_context(contextlib.closing(Command(text, tty, tmp_path)))

        yield start


PYTHON = shlex.quote(sys.executable)


def python(*lines):
    head = "import os, select, socket, subprocess, sys, threading, time"
    return f"{PYTHON} -uc " + shlex.quote("\n".join((head, *lines)))


def node(code):
    return "node -e " + shlex.quote(code)


def cases(**commands):
    return pytest.mark.parametrize("text", commands.values(), ids=commands.keys())


def node_relay(child):
    return node(
        f"c = child_process.spawn('bash', ['-c', {child!r}], {{stdio: ['pipe', 1, 2]}});process.stdin.pipe(c.stdin)"
    )


def terminal_relay(child):
    return python("import pty", f"pty.spawn(['bash', '-c', {child!r}])")


# Every command prints "ready" as the last thing before the state under test.
READY = "print('ready')"
SIDE_READER = "threading.Thread(target=os.read, args=(0, 1)).start()"
SPIN = "echo ready; while :; do :; done"
HOTKEYS = "process.stdin.on('data', () => {});"
NODE_SERVER = "http.createServer().listen(0, '127.0.0.1', () => console.log('ready'));"


@both
@cases(
    cat="echo ready; cat",
    reopened="echo ready; cat /dev/stdin",
    other_descriptor="exec 7<&0 </dev/null; echo ready; read -u 7",
    read="echo ready; read",
    timed_read="echo ready; read -t 100",
    timed_read_with_a_job="sleep 40 & echo ready; read -t 100",
    password="echo ready; read -sp Password: x",
    first_stage="echo ready; cat | sleep 40",
    input=python("input('ready')"),
    readv=python(READY, "os.readv(0, [bytearray(1)])"),
    select=python("os.dup2(0, 200)", READY, "select.select([os.pipe()[0], 200], [], [])"),
    poll=python("p = select.poll(); p.register(0, select.POLLIN)", READY, "p.poll()"),
    nested_epoll=python(
        "a, b = select.epoll(), select.epoll()",
        "a.register(0, select.EPOLLIN); b.register(a, select.EPOLLIN)",
        READY,
        "select.select([b], [], [])",
    ),
    asyncio=python(
        "import asyncio",
        "loop = asyncio.new_event_loop(); loop.add_reader(0, print)",
        READY,
        "loop.run_forever()",
    ),
    side_thread=python(SIDE_READER, READY),
    first_thread_gone=python("import ctypes", SIDE_READER, READY, "ctypes.CDLL(None).pthread_exit(0)"),
    odd_name=python("open('/proc/self/comm', 'w').write('a) T (b')", "input('ready')"),
    python_repl=f'{PYTHON} -uic "{READY}"',
    node_repl="node -i -e \"console.log('ready')\"",
    node_question=node("readline.createInterface(process.stdin, process.stdout).question('ready', () => {})"),
    piped_relay=node_relay("echo ready; read"),
    terminal_relay=terminal_relay("echo ready; read </dev/tty"),
    script="script -qc 'echo ready; cat' /dev/null",
)
def test_a_program_that_waits_for_input_is_blocked(start, text, tty):
    command = start(text, tty)
    command.shows("ready")
    command.settles("blocked")


@cases(
    dev_tty="echo ready; cat /dev/tty </dev/null",
    getpass=python("import getpass", "getpass.getpass('ready')"),
    vim="echo ready >file; vim -u NONE file",
    less="(echo ready; seq 1000) | less",
    git_editor="git init -q; GIT_EDITOR='vim -u NONE' git -c user.name=a -c user.email=a@b commit"
    " --allow-empty -em ready # needs vim",
)
def test_a_program_that_waits_at_its_terminal_is_blocked(start, text):
    command = start(text, tty=True)
    command.shows("ready")
    command.settles("blocked")


@both
@cases(
    sleep="printf ready; sleep 40",
    later_stage="echo ready; sleep 40 | cat",
    other_terminal=python("import pty", "if not pty.fork()[0]: open('/dev/tty').read()", READY, "os.wait()"),
    hangup_only=python("p = select.poll(); p.register(0, 0)", READY, "p.poll()"),
    epoll_hangup_only=python("p = select.epoll(); p.register(0, 0)", READY, "p.poll()"),
    empty_select=python(READY, "select.select([], [], [], 40)"),
    node_timer=node("setTimeout(() => {}, 40000); console.log('ready')"),
    node_paused=node(HOTKEYS + "setTimeout(() => {}, 40000); process.stdin.pause(); console.log('ready')"),
    node_server=node(NODE_SERVER),
    python_server=f"{PYTHON} -um http.server -b 127.0.0.1 0 | sed -u s/Serving/ready/",
)
def test_a_program_that_waits_for_something_else_is_busy(start, text, tty):
    command = start(text, tty)
    command.shows("ready")
    command.settles("busy")


@both
@cases(loop=SPIN, short_lived_children="echo ready; while :; do env true | cat; done")
@pytest.mark.slow
def test_a_program_that_computes_is_always_busy(start, text, tty):
    command = start(text, tty)
    command.shows("ready")
    assert {command.verdict() for _ in range(100)} == {"busy"}


@both
@cases(
    node_server=node(HOTKEYS + NODE_SERVER),
    server_with_a_helper=node(HOTKEYS + "child_process.spawn('cat');" + NODE_SERVER),
    server_as_child=node(HOTKEYS + f"child_process.spawn('node', ['-e', {NODE_SERVER!r}], {{stdio: [0, 1]}})"),
    accept=python("s = socket.create_server(('127.0.0.1', 0))", SIDE_READER, READY, "s.accept()"),
    piped_relay=node_relay("echo ready; sleep 40"),
    terminal_relay=terminal_relay("echo ready; sleep 40 | cat"),
    script="script -qc 'echo ready; sleep 40' /dev/null",
    pager_without_text="exec 7<&0; sleep 40 | " + python(READY, "select.select([0, 7], [], [])"),
)
def test_hotkeys_and_relays_to_a_child_that_does_not_read_are_listening(start, text, tty):
    command = start(text, tty)
    command.shows("ready")
    command.settles("listening")


@both
@cases(
    side_thread=python(SIDE_READER, READY, "while True: pass"),
    timed_read=f"({SPIN}) & read -t 100",
    piped_relay=node_relay(SPIN),
)
def test_watching_during_work_is_listening(start, text, tty):
    command = start(text, tty)
    command.shows("ready")
    command.settles("listening", idle=False)


def test_a_plain_read_is_blocked_even_beside_work(start):
    start(f"({SPIN}) & read", tty=False).settles("blocked", idle=False)


@cases(
    sleeping_first_thread=python(SIDE_READER, READY, "time.sleep(40)"),
    idle_child_that_does_not_read=node_relay("mkfifo f; echo ready; read <f"),
)
def test_a_watcher_that_could_be_either_is_unknown(start, text):
    command = start(text, tty=False)
    command.shows("ready")
    command.settles("unknown")


@pytest.mark.parametrize("family", ["AF_INET", "AF_UNIX"])
def test_watching_together_with_a_connection_is_unknown(start, family):
    with socket.socket(getattr(socket, family)) as server:
        server.bind(("127.0.0.1", 0) if family == "AF_INET" else "")
        server.listen()
        connect = f"s = socket.socket(socket.{family}); s.connect({server.getsockname()!r})"
        command = start(python(connect, READY, "select.select([0, s], [], [])"), tty=False)
        command.shows("ready")
        command.settles("unknown")


def test_a_shell_is_blocked_at_its_prompt_and_busy_while_it_runs_a_command(start):
    shell = start("bash --norc -i", tty=True)
    shell.settles("blocked")
    os.write(shell.keys, b"while :; do :; done & echo $((6 * 7))-up\n")
    shell.shows("42-up")
    shell.settles("blocked", idle=False)
    os.write(shell.keys, b"kill %1; sleep 40\n")
    shell.settles("busy")


@both
@cases(
    read="echo ready; cat",
    timed_poll=python("p = select.poll(); p.register(0, select.POLLIN)", READY, "p.poll(100000)"),
)
def test_a_stopped_reader_is_busy_until_it_continues(start, text, tty):
    command = start(text, tty)
    command.shows("ready")
    command.settles("blocked")
    command.signal(signal.SIGSTOP)
    command.settles("busy")
    command.signal(signal.SIGCONT)
    command.settles("blocked")


def test_a_process_that_may_not_be_inspected_is_unknown(start):
    command = start(python("import ctypes", "ctypes.CDLL(None).prctl(4, 0)", "input('ready')"), tty=False)
    command.shows("ready")  # no longer dumpable, like a setuid program
    command.until(command.asleep)
    check = python(
        "from bide.holder.reading_linux import reading",
        f"source = os.stat_result({tuple(command.source)})",
        "if os.getuid() == 0: os.setuid(65534)",
        f"print(reading({command.pids()}, source))",
    )
    assert subprocess.check_output(["bash", "-c", check], text=True) == "unknown\n"


def test_an_unknown_architecture_is_unknown(start, monkeypatch):
    monkeypatch.setattr(reading_linux, "_CALLS", {})
    start("cat", tty=False).settles("unknown")


def test_processes_that_have_ended_are_passed_over(start):
    command = start("exit", tty=False)
    os.waitid(os.P_PID, command.process.pid, os.WEXITED | os.WNOWAIT)
    assert reading([command.process.pid, 2**22 + 1], command.source) == "busy"
    assert reading([], command.source) == "busy"
