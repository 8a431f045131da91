"""Takes the daemon out of the login session that it was started in.

macOS reaches its services through a bootstrap port. A login's port dies at logout, and a process that still has it
can then look up no user and no host name. Each user also has a port that outlasts their logins.
"""

import ctypes
import os

_Port = ctypes.c_uint32
_BOOTSTRAP_PORT = 4  # among a task's special ports


def leave_login_session(library: str = "/usr/lib/libSystem.B.dylib") -> None:
    """If macOS refuses any step, the process stays where it is, and `bide doctor` tells when that does harm."""
    system, root, users = ctypes.CDLL(library), _Port(), _Port()
    current, task = _Port.in_dll(system, "bootstrap_port"), _Port.in_dll(system, "mach_task_self_")
    refused = (
        system.bootstrap_get_root(current, ctypes.byref(root))
        or system.bootstrap_look_up_per_user(root, None, os.getuid(), ctypes.byref(users))
        or system.task_set_special_port(task, _BOOTSTRAP_PORT, users)
    )
    if not refused:
        current.value = users.value
