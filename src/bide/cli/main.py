"""The `bide` command."""

from __future__ import annotations

import os
import sys

from bide.core.errors import BideError, Refusal


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        code = _run(argv)
        if sys.stdout:
            sys.stdout.flush()
        return code
    except BideError as error:
        if "--json" in argv:
            import json

            print(json.dumps({"error": str(error)}))
        print(f"bide: {error}", file=sys.stderr)
        return 2 if isinstance(error, Refusal) else 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python complains as it flushes at exit
        return 141
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        print(f"bide: {error}", file=sys.stderr)
        return 1


def _run(argv: list[str]) -> int:
    # Agents make this call constantly, so its usual form goes round the parser.
    if len(argv) == 3 and argv[0] == "tool" and not argv[1].startswith("-") and not argv[2].startswith("--"):
        from bide.cli.tool import call

        return call(argv[1], argv[2], None)
    from bide.cli.commands import dispatch

    return dispatch(argv)
