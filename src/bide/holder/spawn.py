"""Starts a command on pipes or in a terminal, with none of the holder's own state."""

import fcntl
import os
import signal
import struct
import sys
import termios
from typing import NamedTuple

from . import limits, program
from .enclosure import Enclosure
from .spec import Spec

if sys.platform == "linux":
    from .guest import Guest

_SIGNALS = [int(s) for s in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}]


class Child(NamedTuple):
    """A started command and the holder's ends of its streams. An absent stream is -1."""

    pid: int
    output: int
    errors: int
    input: int
    terminal: int
    enclosure: "Enclosure | None" = None
    guest: "Guest | None" = None


def reset_signals() -> None:
    """Undo whatever ignoring or blocking this process inherited, so that commands do not inherit it."""
    for number in _SIGNALS:
        if number not in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def set_size(terminal: int, cols: int, rows: int) -> None:
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("HHHH", rows, cols, 0, 0))


def start(spec: Spec) -> Child:
    if "spawner" not in spec:  # or the directory may be one that only its caller sees
        os.chdir(spec["cwd"])
    os.umask(spec["umask"])
    try:
        child = _in_terminal(spec) if "pty" in spec else _on_pipes(spec)
    finally:
        os.umask(0o077)
        os.chdir(spec["folder"])
    for fd in (child.output, child.errors, child.input):
        if fd >= 0:
            os.set_blocking(fd, False)
    return child


def _on_pipes(spec: Spec) -> Child:
    output, stdout = os.pipe()
    errors, stderr = os.pipe() if spec.get("splitStderr") else (-1, stdout)
    if spec.get("swapStreams"):
        stdout, stderr = stderr, stdout
    stdin, input_ = os.pipe() if spec["stdin"] else (0, -1)  # the holder's own input is the null device
    moves = [(fd, n) for n, fd in enumerate((stdin, stdout, stderr)) if fd]
    try:
        if "spawner" in spec:
            guest = Guest(spec["spawner"], spec, (stdin, stdout, stderr))
            return Child(guest.pid, output, errors, input_, -1, guest=guest)
        if "sandbox" in spec:
            enclosure = Enclosure(spec["sandbox"], spec, (stdin, stdout, stderr), -1)
            return Child(enclosure.pid, output, errors, input_, -1, enclosure)
        pid = program.run(spec["argv"], spec["env"], moves, spec.get("limits"))
    except (OSError, ValueError):
        for fd in {output, errors, input_} - {-1}:
            os.close(fd)
        raise
    finally:
        for fd in {stdin, stdout, stderr} - {0}:
            os.close(fd)
    return Child(pid, output, errors, input_, -1)


def _in_terminal(spec: Spec) -> Child:
    master, terminal = os.openpty()
    set_size(terminal, *spec["pty"])
    attributes = termios.tcgetattr(terminal)
    attributes[0] |= 0x4000  # IUTF8 on Linux and macOS: backspace erases a whole character
    termios.tcsetattr(terminal, termios.TCSANOW, attributes)
    streams = (terminal if spec["stdin"] else 0, terminal, terminal)
    input_ = os.dup(master)  # now, since nothing may fail once the command has started
    try:
        if "spawner" in spec:
            guest = Guest(spec["spawner"], spec, streams)
            return Child(guest.pid, master, -1, input_, terminal, guest=guest)
        if "sandbox" in spec:
            enclosure = Enclosure(spec["sandbox"], spec, streams, terminal)
            return Child(enclosure.pid, master, -1, input_, terminal, enclosure)
        return Child(_fork_in_terminal(spec, terminal), master, -1, input_, terminal)
    except OSError:
        for fd in (master, terminal, input_):
            os.close(fd)
        raise


def _fork_in_terminal(spec: Spec, terminal: int) -> int:
    started, starting = os.pipe()
    pid = os.fork()
    if not pid:
        try:
            program.detach()
            fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)  # os.login_tty is too new for some nodes
            for fd in range(3):
                os.dup2(terminal, fd)
            if not spec["stdin"]:
                os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            if "limits" in spec:
                limits.apply(spec["limits"])
            os.execve(spec["argv"][0], spec["argv"], spec["env"])
        except (OSError, ValueError) as error:
            os.write(2, f"{error}\n".encode(errors="replace"))
        finally:
            os._exit(126)
    # Until the exec the child has no session of its own, and a Ctrl-C or a kill would miss it.
    os.close(starting)
    os.read(started, 1)
    os.close(started)
    return pid
