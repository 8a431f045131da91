"""Parks on a FUSE mount that takes each request and never answers. Run it in a mount namespace of its own."""

import ctypes
import os
import struct
import sys
import threading
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from support import processes
from support.home import Home
from support.waiting import until


@contextmanager
def dead_mount(folder):
    """Yields the requests that it has taken. Their threads cannot be killed until it is closed."""
    folder.mkdir()
    device, libc, taken = os.open("/dev/fuse", os.O_RDWR), ctypes.CDLL(None, use_errno=True), []
    options = b"fd=%d,rootmode=40000,user_id=0,group_id=0" % device
    assert not libc.mount(b"dead", bytes(folder), b"fuse", 0, options), os.strerror(ctypes.get_errno())
    (unique,) = struct.unpack_from("8xQ", os.read(device, 1 << 20))
    parallel_lookups = 1 << 18
    greeting = struct.pack("IIIIHHI", 7, 31, 0, parallel_lookups, 0, 0, 4096).ljust(64, b"\0")
    os.write(device, struct.pack("IiQ", 16 + len(greeting), 0, unique) + greeting)

    def take():
        with suppress(OSError):
            while True:
                taken.append(os.read(device, 1 << 20))

    threading.Thread(target=take, daemon=True).start()
    try:
        yield taken
    finally:
        libc.umount2(bytes(folder), 3)  # by force, which fails what is waiting
        os.close(device)


def others_are_served(home):
    assert home.exec("echo fine", yieldMs=120_000)["aggregated"] == "fine\n"
    home.park("for_file", path=str(home.work))
    assert home.wake()["outcome"] == "matched"


def main(root):
    with closing(Home(root)) as home, dead_mount(mount := root / "mount") as taken:
        os.environ |= {name: home.env[name] for name in ("BIDE_HOME", "BIDE_TEST_MARK")}
        stuck = home.new_client("stuck")
        jobs = [stuck.park("for_file", path=f"{mount}/{n}", probe_timeout="2s")["job"] for n in range(100)]
        until(lambda: len(taken) >= 100, "every path to hang")
        others_are_served(home)
        until(lambda: "does not answer" in (stuck.request("job.show", job=jobs[0])["lastProbe"] or ""), "the reason")
        assert stuck.request("job.cancel", job=jobs[0])["status"] == "cancelled"

        call = home.spawn("park", "for_cmd", "true", "--workdir", mount / "project")
        others_are_served(home)
        assert "does not answer" in "".join(call.communicate(timeout=120))

        assert home.json("daemon", "stop")["stopped"]
        before = len(taken)
        others_are_served(home)
        stuck.park("for_file", path=f"{mount}/later")
        until(lambda: any(b"later" in request for request in taken[before:]), "the next daemon to hang")
        processes.kill(home.daemon_pid())
        assert home.run("exec", "echo fine").stdout == "fine\n"


if __name__ == "__main__":
    main(Path(sys.argv[1]))
