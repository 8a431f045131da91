"""Measures bide beside its peers. Start it with benchmarks/run, which installs them and leaves only loopback."""

import argparse
import tempfile

import commands
import growth
import looking
import storing
import waiting

from support.offline import offline

MEASURES = {
    "true": ("`true`, times a bare subprocess", commands.run_true),
    "output": ("200 MB of output, times draining a bare pipe", commands.output),
    "wake": ("Exit to wake, times a bare wait", commands.exit_to_wake),
    "memory": ("MB for each idle session, at 100", commands.session_memory),
    "repeated": ("`true` with no pause between, times a bare subprocess", commands.run_true_again),
    "git": ("`git --version`, times a bare subprocess", commands.run_git),
    "file": ("A file appears, to its wake, in bare `true`s", waiting.file_to_wake),
    "idle": ("An idle daemon with 10,000 parks", waiting.idle_parks),
    "restart": ("Restart to a due park's wake, 100,000 parks against 100", waiting.restart),
    "timers": ("5,000 timers that are due together", waiting.due_together),
    "stored": ("Stored for each park, with an 8 KB environment", storing.stored),
    "probe": ("Written by a for_cmd probe that finds nothing", storing.probe_writes),
    "list": ("`process list` with 50,000 sessions against 5,000", storing.listing),
    "backlog": ("A wake from `wakes()`, at a backlog of 5,000 against 100", storing.backlog),
    "cold": ("`bide tool` from cold, times a bare Python", waiting.cold_call),
    "mcp": ("`bide mcp`, times a bare Python", waiting.mcp_start),
    "model": ("The model's work during a wait", waiting.model_requests),
    "status": ("`bide status` with 50,000 rows against 50", looking.status),
    "top": ("`bide top` at rest", looking.top_at_rest),
    "more-commands": ("10,000 commands against 1,000", growth.commands),
    "more-output": ("2 GB of output against 200 MB", growth.output),
    "more-sessions": ("1,000 idle sessions against 100", growth.sessions),
    "at-rest": ("1,000 idle sessions with open input", growth.sessions_at_rest),
    "more-parks": ("100,000 parks against 10,000", growth.parks),
    "million": ("An idle daemon with a million parks", waiting.million_parks),
}
ONLY_IF_NAMED = ("million",)


def main():
    parser = argparse.ArgumentParser(prog="benchmarks/run", description="Measure bide beside its peers.")
    parser.add_argument("names", nargs="*", metavar="MEASURE", help=f"{', '.join(MEASURES)}. Default: all but the last")
    parser.add_argument("--wait", type=int, default=20, metavar="SECONDS", help="how long the model stays parked")
    parser.add_argument("--plot", metavar="FILE", help="draw the first four measures")
    args = parser.parse_args()
    names, results = args.names or [name for name in MEASURES if name not in ONLY_IF_NAMED], {}
    if unknown := set(names) - set(MEASURES):
        parser.error(f"there is no measure {unknown.pop()!r}")
    if args.plot and not set(names) >= set(list(MEASURES)[:4]):
        parser.error("--plot needs the first four measures")
    with offline():
        for name in names:
            title, measure = MEASURES[name]
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as root:
                results[name] = measure(root, args.wait) if name == "model" else measure(root)
            figures = "; ".join(f"{key} {round(value, 2):,}" for key, value in results[name].items())
            print(f"{title}: {figures}", flush=True)
    if args.plot:
        import plot

        plot.draw(results, args.plot)


if __name__ == "__main__":
    main()
