import asyncio

import pytest

from bide.system import desktop
from support.model import call
from support.waiting import until


@pytest.fixture
def shown(home):
    """What a stand-in notify-send has been given, one argument a line."""
    folder = home.root / "desktop"
    folder.mkdir()
    program, log = folder / "notify-send", folder / "shown"
    program.write_text(f"""#!/bin/sh\nprintf '%s\\n' "$@" "display=$DISPLAY" >>'{log}'\n""")
    program.chmod(0o755)
    home.env |= {"PATH": f"{folder}:{home.env['PATH']}", "DISPLAY": ":77"}
    return lambda: log.read_text() if log.exists() and "display=" in log.read_text() else ""


def test_a_password_prompt_calls_for_the_person_on_the_callers_display(home, shown):
    session = home.start("read -sp Password: x", pty=True)
    assert f"bide attach {session}" in until(shown, "the notification")
    assert "display=:77" in shown()


@pytest.mark.slow
def test_an_ordinary_question_and_a_switched_off_setting_show_nothing(home, shown):
    home.start("read -p Name: x", pty=True)
    assert home.wake()["outcome"] == "input"
    home.configure("[notify]\ndesktop = false\n")
    home.start("read -sp Password: x", pty=True)
    assert home.wake()["outcome"] == "input"
    assert not shown()


@pytest.mark.slow
def test_a_headless_agent_that_needs_an_approval_calls_for_the_person(home, model, shown):
    model.script(call("exec", command="touch x"))
    home.json("schedule", "tidy", "--at", "0s", "--agent", "Tidy up")
    text = until(shown, "the notification")
    assert "touch x" in text and f"bide approve {home.json('approvals')[0]['id']}" in text


def test_text_is_neither_markup_nor_an_option(home, shown):
    asyncio.run(desktop.notify("--help <b>$(x)</b> \x1b[2J", home.env))
    *_, separator, _, body, _ = shown().splitlines()
    assert separator == "--"
    assert body.startswith("--help &lt;b&gt;$(x)&lt;/b&gt;")
    assert "\x1b" not in body
