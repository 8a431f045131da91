"""The `bide` command."""

from __future__ import annotations

import os
import sys

from bide import system
from bide.core.errors import BideError, Refusal


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    _prepare_streams()
    try:
        try:
            return _run(argv)
        finally:
            sys.stdout.flush()
    except BideError as error:
        _complain(error, as_json="--json" in argv[: argv.index("--") if "--" in argv else None])
        return 2 if isinstance(error, Refusal) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        _silence(1, 2)
        return 141
    except OSError as error:
        _silence(1)
        _complain(error, as_json=False)
        return 1


def _prepare_streams() -> None:
    for fd, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:  # it is closed, and the daemon's socket must not be given its number
            _silence(fd)
            setattr(sys, name, os.fdopen(fd, "w" if fd else "r", closefd=False))
        if fd and hasattr(stream := getattr(sys, name), "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    if system.WINDOWS:
        system.terminal.prepare()


def _silence(*fds: int) -> None:
    """Python flushes its streams at exit, and would complain of a broken one."""
    null = os.open(os.devnull, os.O_RDWR)
    for fd in fds:
        os.dup2(null, fd)


def _complain(error: Exception, *, as_json: bool) -> None:
    try:
        print(f"bide: {error}", file=sys.stderr, flush=True)
        if as_json:
            import json

            print(json.dumps({"error": str(error)}), flush=True)
    except OSError:
        _silence(1, 2)


def _run(argv: list[str]) -> int:
    # Agents make this call constantly, so its usual form goes round the parser.
    if len(argv) == 3 and argv[0] == "tool" and not argv[1].startswith("-") and not argv[2].startswith("--"):
        from bide.cli.tool import call

        return call(argv[1], argv[2], None)
    if argv[:1] == ["mcp"]:  # and hosts wait for this one
        from bide.cli.mcp import run_mcp, usual_form

        if options := usual_form(argv[1:]):
            return run_mcp(options)
    from bide.cli.commands import dispatch

    return dispatch(argv)
