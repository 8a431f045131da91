"""Drives the prompt as a person would."""

import threading
from contextlib import contextmanager

from support.waiting import until

ASKED = "[n]o:"


@contextmanager
def prompt(home, *arguments, **options):
    with home.terminal(*arguments, **options) as terminal:
        terminal.wait_for_line("bide>")
        yield terminal
    assert b"Traceback" not in terminal.raw


def answer(terminal, word, question=ASKED):
    """Return once it has been taken, so that the next question is not mistaken for this one."""
    terminal.wait_for_line(question)
    terminal.type(word)
    terminal.wait_for_line(f"{question} {word}")
    terminal.enter()
    until(lambda: not terminal.line().endswith(f"{question} {word}"), "the answer to be taken")


def held(reply):
    """A step that sets `reached`, and replies once `go` is set."""

    def step(request):
        step.reached.set()
        step.go.wait(240)
        return reply

    step.reached, step.go = threading.Event(), threading.Event()
    return step


def status(terminal):
    return terminal.screen().rstrip().rpartition("\n")[2]


def wait_for_status(terminal, text):
    until(lambda: text in status(terminal), f"the status line to say {text!r}")
