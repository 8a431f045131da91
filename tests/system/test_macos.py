"""The code that only macOS runs, against stand-ins for what macOS does."""

import ctypes
import errno
import fcntl
import os
import sqlite3
import subprocess
from contextlib import closing

import pytest

from bide.cli import platform_checks
from bide.holder import disk
from bide.holder.feeder import Feeder
from bide.store import migrate
from bide.system import macos
from support.programs import need

LIBRARY = """
unsigned bootstrap_port = 10, mach_task_self_ = 20, given, refusing;
int bootstrap_get_root(unsigned port, unsigned *root) { *root = 11; return port != 10; }
int bootstrap_look_up_per_user(unsigned root, char *name, unsigned uid, unsigned *port) {
    *port = 12; return refusing || root != 11 || name || uid != UID;
}
int task_set_special_port(unsigned task, int which, unsigned port) { given = port; return task != 20 || which != 4; }
"""


@pytest.mark.parametrize(("refusing", "ports"), [(0, [12, 12]), (1, [10, 0])])
def test_the_daemon_takes_the_users_own_bootstrap_port_or_keeps_its_own(tmp_path, refusing, ports):
    command = [need("cc"), "-shared", "-fPIC", f"-DUID={os.getuid()}", "-xc", "-", "-o", path := str(tmp_path / "a.so")]
    subprocess.run(command, input=LIBRARY, text=True, check=True)
    ctypes.c_uint.in_dll(library := ctypes.CDLL(path), "refusing").value = refusing
    macos.leave_login_session(path)
    assert [ctypes.c_uint.in_dll(library, name).value for name in ("bootstrap_port", "given")] == ports


def test_doctor_tells_of_a_dead_login_session_and_of_a_guarded_folder(home, monkeypatch):
    monkeypatch.setattr(platform_checks, "PLATFORM", "darwin")
    monkeypatch.chdir(home.work)
    assert [status for status, *_ in platform_checks.findings()] == ["ok", "ok"]
    for name, script in {"id": f"echo {os.getuid()}", "ls": "echo 'Operation not permitted'; exit 1"}.items():
        (home.root / name).write_text(f"#!/bin/sh\n{script}\n")
        (home.root / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(home.root), prepend=os.pathsep)
    login, folder = platform_checks.findings()
    assert login[0] == "problem" and "login that has ended" in login[1]
    assert folder[0] == "problem" and str(home.work) in folder[1] and "Full Disk Access" in folder[2]


def test_a_sync_is_a_full_flush_where_there_is_one(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda fd, command: asked.append(command))
    disk.sync_folder(str(tmp_path))
    assert asked == [51]


def test_the_store_flushes_fully_and_is_read_without_its_log(tmp_path, monkeypatch):
    with closing(migrate.open_database(path := str(tmp_path / "bide.db"))) as database:
        assert database._connection.execute("PRAGMA fullfsync").fetchone()[0] == 1
    monkeypatch.setattr(migrate, "PLATFORM", "darwin")
    assert not os.path.exists(f"{path}-wal")
    with closing(migrate.connect(path, read_only=True)) as connection:
        assert connection.execute("SELECT count(*) FROM meta").fetchone()[0]
        with pytest.raises(sqlite3.OperationalError, match="readonly"):
            connection.execute("DELETE FROM meta")


def test_a_terminal_that_is_already_revoked_does_not_break_the_holder(monkeypatch):
    def fstat(fd, real=os.fstat):
        if fd == terminal:
            raise OSError(errno.EBADF, "Bad file descriptor")
        return real(fd)

    master, terminal = os.openpty()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fstat", fstat)
        assert Feeder(master, terminal).open
    os.close(master)
    os.close(terminal)
