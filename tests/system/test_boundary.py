"""What differs by operating system stays in `system/` and `holder/`. import-linter guards whole modules."""

import ast
import re
from pathlib import Path

import bide

PACKAGE = Path(bide.__file__).parent
NOT_EVERYWHERE = re.compile(
    r"sys\.platform|os\.name|select\.\w+|socket\.(AF_UNIX|send_fds|recv_fds)|"
    r"signal\.(SIG(?!INT|TERM|_IGN|_DFL)\w+|Signals|valid_signals|pthread_\w+)|"
    r"os\.(get(e?[ug]id|pgid|pgrp|sid)|setsid|killpg|fork|pread|pwrite|f?chown|fchmod|uname|O_(NOFOLLOW|DIRECTORY|PATH))|"
    r".*\.(add_signal_handler|create_unix_\w+|open_unix_connection|start_unix_server)|"
    r"(start_new_session|pass_fds|preexec_fn|creationflags|\w*dir_fd)="
)


def test_no_other_package_names_what_only_some_systems_have():
    found = []
    for path in PACKAGE.rglob("*.py"):
        if path.relative_to(PACKAGE).parts[0] in ("system", "holder"):
            continue
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Attribute | ast.keyword):
                name = ast.unparse(node) if isinstance(node, ast.Attribute) else f"{node.arg}="
                if NOT_EVERYWHERE.fullmatch(name):
                    found.append(f"{path.relative_to(PACKAGE)}:{node.lineno} {name}")
    assert not found, "\n".join(found)
