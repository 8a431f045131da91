"""Secret values stay out of everything that a session shows."""

import json

import pytest

SECRET = "wlrs_9fQ2xVb7LmZ4pTe8KaHs"


def leaks(shown):
    text = json.dumps(shown)
    return [SECRET[at : at + 5] for at in range(len(SECRET) - 4) if SECRET[at : at + 5] in text]


def process(world, action, session, **fields):
    return world.tool("process", {"action": action, "sessionId": session, **fields})


def start(world, command, **fields):
    return world.tool("exec", {"command": command, "background": True, "env": {"SOME_TOKEN": SECRET}, **fields})


def printed(world, session, size):
    found = world.app.sessions.get(session)
    while found.record["size"] < size:
        world.run(found.output_after(found.record["size"], 30))


def read(world, session):
    """A poll, with the cursor moved as a client's receipt would."""
    result, found = process(world, "poll", session), world.app.sessions.get(session)
    world.app.sessions.confirm(found, cursor=found.record["size"], exit_seen=False, asked=None)
    return result


def test_a_variable_of_the_callers_is_masked_in_a_result(world, home):
    home.env["SOME_TOKEN"] = SECRET
    result = world.tool("exec", {"command": "printenv SOME_TOKEN; printenv SOME_TOKEN | grep --color=always Vb7"})
    assert result["aggregated"] == "***\n***\n" and not leaks(result)


def test_every_view_is_masked_even_after_a_restart_for_a_caller_without_the_variable(world, home):
    session = start(world, f"echo a $SOME_TOKEN b; read x # {SECRET}", title=f"use {SECRET}", pty=True)["sessionId"]
    printed(world, session, len(SECRET))
    world.restart()
    views = [process(world, action, session) for action in ("poll", "log", "screen", "list")]
    views += [process(world, "log", session, grep="a "), world.request("session.names")]
    assert views[0]["output"] == views[1]["output"] == "a *** b\n"
    assert process(world, "log", session, grep=SECRET[:8])["matches"] == 0
    process(world, "submit", session)
    world.until(lambda: world.app.sessions.get(session).row.ending)
    world.advance(10)
    wake = world.wakes()[-1]
    assert "a *** b" in wake["text"] and not leaks([views, wake])
    assert not [path for path in home.path.glob("state/bide.db*") if SECRET.encode() in path.read_bytes()]


@pytest.mark.parametrize("cut", [2, 4, 12, len(SECRET) - 1])
def test_a_value_split_across_polls_shows_in_neither(world, cut):
    command = f'printf "is %s" "${{SOME_TOKEN:0:{cut}}}"; read x; echo "${{SOME_TOKEN:{cut}}} end"; read x'
    session = start(world, command)["sessionId"]
    printed(world, session, 3 + cut)
    first = read(world, session)
    process(world, "submit", session)
    printed(world, session, len(SECRET) + 8)
    second = read(world, session)
    assert second["aggregated"] == "is *** end\n" and second["output"].endswith(" end\n")
    assert not leaks([first, second])


def test_text_that_only_began_like_a_secret_is_not_lost(world):
    session = start(world, 'printf "is wlrs_"; read x; echo plain; read x')["sessionId"]
    printed(world, session, 8)
    assert read(world, session)["output"] == "is ***"
    process(world, "submit", session)
    printed(world, session, 14)
    assert read(world, session)["output"] == "is wlrs_plain\n"


@pytest.mark.parametrize("settings", ["maxOutputChars = 1003", "maxLogBytes = 8192"])
def test_a_cut_through_a_value_leaves_no_piece_of_it(world, home, settings):
    home.configure(f"[tools.exec]\n{settings}")
    command = "for i in {1..30000}; do printf %s. $SOME_TOKEN; done"
    result = world.tool("exec", {"command": command, "env": {"SOME_TOKEN": SECRET}, "yieldMs": 60000})
    assert result["truncated"] and "***.***" in result["aggregated"] and not leaks(result)


def test_a_value_that_wraps_on_the_screen_is_masked(world):
    session = start(world, "echo 0123456789abcd$SOME_TOKEN; read x", pty=True, cols=20)["sessionId"]
    printed(world, session, 14 + len(SECRET))
    assert process(world, "screen", session)["screen"].split() == ["0123456789abcd******", "*" * 19]


def test_a_matcher_still_sees_what_is_masked(world):
    session = start(world, "echo ready $SOME_TOKEN; read x")["sessionId"]
    world.park("for_process", sessionId=session, success_when=f"body contains:{SECRET[:9]}")
    world.until(lambda: [w for w in world.app.store.wakes.waiting("cli") if w.outcome == "matched"])
