"""What running a command costs, in each tool. The tools take turns within every round."""

import time
from contextlib import ExitStack
from statistics import median

from peers import Bare, Bide, DesktopCommander, Pueue, Tmux, timed

TOOLS = (Bide, Tmux, Pueue, DesktopCommander)


def noise(megabytes):
    return f"yes 'a line of some build log, about as long as most are' | head -c {megabytes}000000"


def against_bare(root, measure, rounds, *, few=()):
    """Each tool's median over the bare one's. Those in `few` are slow at this, and sit out nine rounds in ten."""
    with ExitStack() as stack:
        tools = [stack.enter_context(tool(root)) for tool in (Bare, *TOOLS)]
        samples = {tool.name: [] for tool in tools}
        for tool in tools:
            tool.run("true")
        for number in range(rounds):
            for tool in tools:
                if type(tool) not in few or number % 10 == 0:
                    time.sleep(0.01)  # so that none pays for the tidying up of the one before
                    samples[tool.name].append(measure(tool))
    bare = median(samples.pop("bare"))
    return {name: median(seconds) / bare for name, seconds in samples.items()}


def run_true(root):
    return against_bare(root, lambda tool: timed(tool.run, "true"), 300, few=[Pueue])


def run_git(root):
    return against_bare(root, lambda tool: timed(tool.run, "git --version"), 300, few=[Pueue])


def run_true_again(root):
    def measure(tool):
        return median(timed(tool.run, "true") for _ in range(3 if isinstance(tool, Pueue) else 40))

    return against_bare(root, measure, 15)


def output(root):
    return against_bare(root, lambda tool: tool.drain(noise(200)), 9, few=[Tmux, DesktopCommander])


def exit_to_wake(root):
    def measure(tool):
        tool.wait(tool.start("echo working; sleep 0.1; date +%s%N >ended"))
        return (time.time_ns() - int((tool.home / "ended").read_text())) / 1e9

    return against_bare(root, measure, 50, few=[Pueue])


def idle_sessions(tool, count):
    """Start that many, and return the seconds that each took and the megabytes that each adds."""
    tool.run("true")
    before = tool.megabytes()
    seconds = sum(timed(tool.start, "exec sleep 1000") for _ in range(count))
    time.sleep(2)
    return seconds / count, (tool.megabytes() - before) / count


def session_memory(root):
    found = {}
    for kind in TOOLS:
        with kind(root) as tool:
            found[tool.name] = idle_sessions(tool, 100)[1]
    return found
