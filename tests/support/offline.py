"""A network with nothing on it but loopback, so that a third party's program cannot call home."""

import ctypes
import fcntl
import os
import socket
import struct
import sys
from contextlib import contextmanager

import pytest

_CLONE_NEWNET, _SIOCSIFFLAGS, _IFF_UP = 0x40000000, 0x8914, 1


@contextmanager
def offline():
    """Move this thread into a new network namespace. The threads and processes that it starts stay there."""
    if sys.platform != "linux":
        pytest.skip("needs Linux network namespaces")
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as before:
        if libc.unshare(_CLONE_NEWNET):
            reason = os.strerror(ctypes.get_errno())
            pytest.skip(f"needs a network namespace ({reason}): run the tests as root, or under `unshare -rn`")
        try:
            with socket.socket() as handle:
                fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
            yield
        finally:
            assert not libc.setns(before.fileno(), _CLONE_NEWNET), os.strerror(ctypes.get_errno())
