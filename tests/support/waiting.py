"""Tests wait for conditions, never for guessed times."""

import time


def until(condition, what="the condition", timeout=60):
    """Return the condition's first truthy value. The timeout only keeps a broken test from hanging."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause := min(pause * 1.5, 0.2))
    return value
