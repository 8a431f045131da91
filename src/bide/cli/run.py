"""`bide run`: `bide exec --background`, with no timeout."""

from argparse import ArgumentParser

from bide.cli.exec import define_options, run_exec

_EXAMPLES = """\
examples:
  bide run make -j8                     options after a program are its own
  bide run --title build make -j8       so give bide's first
  bide run 'make | tee log' --notify    or quote the command
  bide wait "$(bide run -q ./backup)\""""


def define_run(parser: ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    define_options(parser, timeout="kill it after this long, such as 90 or 2h (default: never)")
    parser.set_defaults(background=True, timeout="0", yield_ms=None, stdin=None)


run_run = run_exec
