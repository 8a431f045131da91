"""Tells whether a command is waiting for its input, from what /proc says each thread is doing.

This runs in the holder because, under Yama, only an ancestor may look.
"""

import os
import stat
import struct
import sys

from .stat_linux import read

READ, SENDFILE, SELECT, POLL, PPOLL, EPOLL, SLEEP, WAIT, RESTART, URING = range(10)
# Each kind of call, with its numbers on x86_64 and on aarch64, which riscv64 shares.
_NUMBERS = (
    (READ, (0, 19, 327, 275, 276, 278), (63, 65, 286, 76, 77, 75)),  # read, readv, preadv2, the splices
    (READ, (43, 288, 45, 47), (202, 242, 207, 212)),  # accept, accept4, recvfrom, recvmsg
    (SENDFILE, (40,), (71,)),
    (SELECT, (23, 270), (72,)),
    (POLL, (7,), ()),
    (PPOLL, (271,), (73,)),
    (EPOLL, (232, 281, 441), (22, 441)),
    (SLEEP, (35, 230), (101, 115)),
    (WAIT, (61, 247), (260, 95)),
    (RESTART, (219,), (128,)),
    (URING, (426,), (426,)),
)
_X86_64 = {number: call for call, numbers, _ in _NUMBERS for number in numbers}
_GENERIC = {number: call for call, _, numbers in _NUMBERS for number in numbers}
# By ELF class and machine, since uname describes neither a 32-bit program nor an emulated one.
_CALLS = {(2, 62): _X86_64, (2, 183): _GENERIC, (2, 243): _GENERIC}

_READABLE = 0x41  # POLLIN | POLLRDNORM, and the same bits for epoll
_MAX_WATCHED = 1024  # bounds time and memory: a set larger than this is a server's, not a prompt's
_DEV_TTY = os.makedev(5, 0)
_UNREADABLE = (OSError, ValueError, LookupError, OverflowError, struct.error)


def reading(pids: list[int], source: os.stat_result) -> str:
    """Say what the processes `pids` want of `source`, an anonymous pipe or a terminal.

    "blocked": one of them waits for it. "listening": one watches it but has other work.
    "busy": none waits for it. "unknown": it cannot be told.
    """
    name = f"tty:{source.st_rdev}" if stat.S_ISCHR(source.st_mode) else f"pipe:[{source.st_ino}]"
    tree = []
    for pid in pids:
        try:
            tree.append(_Process(pid))
        except (FileNotFoundError, ProcessLookupError):
            continue  # it has just ended
        except _UNREADABLE:
            return "unknown"
    return _verdict(tree, name)


class _Wait:
    """One sleeping thread: its kind of call, and the files that it would read, by name."""

    __slots__ = ("call", "files", "main", "timed")

    def __init__(self, call: int, main: bool, files: dict[str, int], timed: bool) -> None:
        self.call, self.main, self.files, self.timed = call, main, files, timed


class _Process:
    """A sample of one process."""

    def __init__(self, pid: int) -> None:
        self.pid, self.path = pid, f"/proc/{pid}"
        state, *numbers = _status(self.path)
        self.parent, self.group, self.session, self.tty = map(int, numbers)
        self.working = state == b"D"
        self.opaque = False
        self.waits: list[_Wait] = []
        self._calls: dict[int, int] = {}
        if state in b"Tt":
            return  # a stopped thread still shows the call that it was in
        for tid in os.listdir(f"{self.path}/task"):
            main = int(tid) == pid
            if not (main and state in b"ZX"):  # other threads can outlive the first
                self._sample(f"/proc/{pid}/task/{tid}", main)

    def _sample(self, task: str, main: bool) -> None:
        # A thread that moves on while we look causes errors too, so only a repeated one counts.
        for _ in range(2):
            try:
                self._decode(task, main)
                return
            except _UNREADABLE:
                pass
        try:
            state = _status(task)[0]
        except _UNREADABLE:
            return
        self.opaque |= state == b"S"
        self.working |= state in b"RD"

    def _decode(self, task: str, main: bool) -> None:
        number, *words = read(f"{task}/syscall").split()
        if number in (b"running", b"-1"):  # -1: in a page fault
            self.working = True
            return
        if not self._calls:
            self._calls = _CALLS[struct.unpack("<4xB13xH", read(f"{task}/exe", 20))]
            self.path = task  # /proc/PID/fd is empty once the first thread has ended
        call = self._calls.get(int(number))
        if call == RESTART:
            # A timed call resumed after a stop. Its arguments are intact, but its number is gone.
            where = read(f"{task}/wchan")
            call = POLL if b"poll" in where else SLEEP if b"nanosleep" in where else None
            self.opaque |= where == b"0"
        if call == URING:
            self.opaque = True
        elif call is not None:
            fds, timed = _descriptors(task, call, [int(word, 16) for word in words])
            self.waits.append(_Wait(call, main, self._files(task, fds), timed))

    def _files(self, task: str, fds: list[int]) -> dict[str, int]:
        files: dict[str, int] = {}
        seen = set(fds)
        for fd in fds:  # grows, since an epoll descriptor stands for all that it watches
            name = self.name(fd)
            if name == "anon_inode:[eventpoll]":
                inner = _epoll_set(task, fd) - seen
                seen |= inner
                fds += inner
            elif name:
                files[name] = fd
        return files

    def name(self, fd: int | str) -> str:
        """What a descriptor is open on, the same in every process; empty if it is closed."""
        link = f"{self.path}/fd/{fd}"
        try:
            name = os.readlink(link)
            if not name.startswith("/dev/"):
                return name  # no stat, which a dead network mount would hang
            device = os.stat(link).st_rdev
        except OSError:
            return ""
        return f"tty:{self.tty if device == _DEV_TTY else device}" if device else name

    def held(self) -> set[str]:
        try:
            return {self.name(fd) for fd in os.listdir(f"{self.path}/fd")[:_MAX_WATCHED]}
        except OSError:
            return set()

    def sockets(self, *protocols: bytes) -> set[str]:
        """The sockets that its threads wait on, of the protocols whose names start so."""
        found = set()
        for wait in self.waits:
            for name, fd in wait.files.items():
                if name.startswith("socket:") and _protocol(f"{self.path}/fd/{fd}").startswith(protocols):
                    found.add(name)
        return found

    def serves(self) -> bool:
        sockets = self.sockets(b"TCP", b"MPTCP")
        return bool(sockets) and any(_listens(f"{self.path}/net/{t}", sockets) for t in ("tcp", "tcp6"))

    def pauses(self, *calls: int) -> bool:
        # Only the first thread: runtimes keep housekeeping threads that nap.
        return any(wait.main and wait.call in calls for wait in self.waits)


def _verdict(tree: list[_Process], source: str) -> str:
    found = {_need(p, wait, tree, source) for p in tree for wait in p.waits if source in wait.files}
    if any(p.opaque for p in tree):
        found.add("unknown")
    return next((verdict for verdict in ("blocked", "unknown", "listening") if verdict in found), "busy")


def _need(process: _Process, wait: _Wait, tree: list[_Process], source: str) -> str:
    """How much a thread that watches the input needs it. The first rule that fits decides."""
    only_input = wait.main and len(wait.files) == 1
    if only_input and not wait.timed:
        return "blocked"  # nothing else can move this program on

    below = _descendants(process, tree)
    # Another group of the same session is a shell's background job, which says nothing of the prompt.
    helpers = [p for p in below if p.group == process.group or p.session != process.session]
    working = process.working or any(p.working for p in helpers)
    if only_input:  # `read -t`, or a look at the keyboard between pieces of work
        return "listening" if working else "blocked"
    if process.serves():
        return "listening"

    # script, sudo, expect: a relay needs input just when the program on its inner terminal does.
    if terminals := {p.tty for p in below} - {0, process.tty}:
        inner = {_verdict(below, f"tty:{tty}") for tty in terminals}
        return "blocked" if "blocked" in inner else "unknown" if "unknown" in inner else "listening"

    if working or any(p.pauses(SLEEP) or p.serves() for p in helpers):
        return "listening"
    stdin = process.name(0)
    if stdin != source and stdin in wait.files:
        return "listening"  # a pager that still waits for its text

    # Children fed through a pipe. This may be a relay too, or a prompt that happens to have a helper.
    feeds = {p.name(0) for p in helpers if p.parent == process.pid} - {source, stdin}
    inner = {_verdict(below, feed) for feed in feeds if feed.startswith(("pipe:", "socket:"))}
    if inner - {"blocked"} or _has_peer(process, below):
        return "unknown"
    if process.pauses(SLEEP, WAIT) and not inner:
        return "unknown"  # the first thread may be at its work, or just passing time until the answer
    return "blocked"


def _descendants(process: _Process, tree: list[_Process]) -> list[_Process]:
    children: dict[int, list[_Process]] = {}
    for p in tree:
        if p is not process:
            children.setdefault(p.parent, []).append(p)
    found = children.pop(process.pid, [])
    for p in found:
        found += children.pop(p.pid, [])
    return found


def _has_peer(process: _Process, below: list[_Process]) -> bool:
    """Whether it also waits on a program that we cannot see, as ssh and docker do."""
    if process.sockets(b"TCP", b"MPTCP", b"UDP"):
        return True
    # Event loops wake themselves and reach their children through socket pairs. /proc does not
    # name a socket's peer, but the halves of a pair get consecutive inode numbers.
    inodes = [int(name[8:-1]) for name in process.sockets(b"UNIX")]
    held = {name for p in (process, *below) for name in p.held()} if inodes else set()
    return any(held.isdisjoint((f"socket:[{n - 1}]", f"socket:[{n + 1}]")) for n in inodes)


def _descriptors(task: str, call: int, args: list[int]) -> tuple[list[int], bool]:
    """The descriptors that a call would read, and whether it may time out."""
    first, second = args[0] & 0xFFFFFFFF, args[1] & 0xFFFFFFFF  # the upper half of an int is junk
    if call in (SLEEP, WAIT):
        return [], False
    if call == SELECT:
        count = min(first, _MAX_WATCHED) if args[1] else 0
        bits = int.from_bytes(read(f"{task}/mem", (count + 7) // 8, args[1]), sys.byteorder)
        return [fd for fd in range(count) if bits >> fd & 1], args[4] != 0
    if call in (POLL, PPOLL):
        entries = struct.iter_unpack("ihh", read(f"{task}/mem", 8 * min(second, _MAX_WATCHED), args[0]))
        timed = args[2] != 0 if call == PPOLL else not args[2] & 0x80000000
        return [fd for fd, events, _ in entries if fd >= 0 and events & _READABLE], timed
    return [second if call == SENDFILE else first], call == EPOLL


def _epoll_set(task: str, fd: int) -> set[int]:
    fds: set[int] = set()
    with open(f"{task}/fdinfo/{fd}", "rb") as lines:
        for line in lines:
            if line.startswith(b"tfd:") and len(fds) < _MAX_WATCHED:
                target, _, events = line[4:].split()[:3]
                if int(events, 16) & _READABLE:
                    fds.add(int(target))
    return fds


def _protocol(link: str) -> bytes:
    try:
        return os.getxattr(link, "system.sockprotoname")
    except OSError:
        return b""


def _listens(table: str, sockets: set[str]) -> bool:
    # Listeners come first. Small reads spare the kernel a walk over its whole table of connections.
    try:
        with open(table, "rb", buffering=128) as lines:
            lines.readline()
            for line in lines:
                fields = line.split()
                if fields[3] != b"0A":
                    break
                if f"socket:[{int(fields[9])}]" in sockets:
                    return True
    except _UNREADABLE:
        pass
    return False


def _status(path: str) -> list[bytes]:
    """State, parent, group, session and terminal. The name before them may hold any character."""
    return read(f"{path}/stat").rpartition(b")")[2].split()[:5]
