"""An order to start a command, as the daemon sends it to a holder on any system."""

from typing import NotRequired, TypedDict


class Sandbox(TypedDict):
    argv: list[str]  # bubblewrap's, up to the Python that it runs
    init: str  # the source of sandbox_init.py
    sockets: list[str]  # those outside that the user has let in


class Limits(TypedDict):
    resources: dict[str, list[int]]  # the soft and the hard limit, by names such as NOFILE
    nice: int
    cpus: NotRequired[list[int]]
    policy: NotRequired[int]  # the scheduler's, as `chrt --idle` sets it
    io: NotRequired[int]


class Spec(TypedDict):
    folder: str
    argv: list[str]
    env: dict[str, str]
    cwd: str
    umask: int
    timeout: float  # 0 for none
    pausable: NotRequired[bool]  # its timeout is only the default, and stands still while a person is attached
    cap: int
    stdin: bool
    pty: NotRequired[list[int]]  # [cols, rows]
    feed: NotRequired[str]  # the whole of its input
    splitStderr: NotRequired[bool]
    swapStreams: NotRequired[bool]  # with that, stderr goes to the log, and only the end of stdout is kept
    awaited: NotRequired[bool]  # its caller waits for the end, and is in no hurry for the pid
    sandbox: NotRequired[Sandbox]
    limits: NotRequired[Limits]  # its caller's, where they differ from the holder's
    spawner: NotRequired[str]  # the socket of the spawner that must start it
    synced: NotRequired[bool]  # its record must survive a power cut, and so does most of its output
    repeated: NotRequired[bool]  # if the daemon dies, its caller asks for it again
    replaces: NotRequired[str]  # the token in the record of an attempt that did not start it
