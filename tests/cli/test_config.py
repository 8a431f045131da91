import pytest


def settings(home):
    return home.path / "config.toml"


@pytest.mark.parametrize(
    ("words", "key", "value"),
    [
        (["tools.exec.timeoutSec", "2h"], "tools.exec.timeoutSec", 7200),
        (["tools.exec.timeout_sec=90"], "timeoutSec", 90),
        (["notify.bell", "off"], "notify.bell", False),
        (["agent.model", 'openai-chat:a"b'], "agent.model", 'openai-chat:a"b'),
        (["policy.allow", "git push", "make"], "policy.allow", ["git push", "make"]),
        (["policy.allow", '["git push", "make"]'], "policy.allow", ["git push", "make"]),
    ],
)
def test_what_is_set_is_read_back(home, words, key, value):
    home.json("config", "set", *words)
    assert home.json("config", "get", key) == value


def test_a_change_keeps_the_files_comments_and_spelling_and_takes_effect(home):
    home.configure("# mine\r\n[tools.exec]\r\ntimeout_sec = 5  # why\r\n")
    home.json("config", "set", "tools.exec.timeoutSec", "0.05")
    assert "# mine" in (text := settings(home).read_text()) and "timeout_sec = 0.05  # why" in text
    assert home.exec("sleep 1000")["timedOut"]
    assert "tools.exec.timeoutSec = 0.05  # changed" in home.run("config", "show").stdout
    home.json("config", "unset", "tools.exec.timeoutSec")
    assert home.run("config", "get", "tools.exec.timeoutSec").stdout == "1800\n"


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["set", "tools.exec.timeout", "5"], "tools.exec.timeoutSec"),
        (["set", "notify.bell", "maybe"], "true or false"),
        (["set", "agent.mode", "fast"], "coder"),
        (["set", "tools.exec.timeoutSec", "nan"], "not a duration"),
        (["set", "tools.exec", "5"], "is a table"),
        (["set", "notify.bell"], "KEY VALUE"),
    ],
)
def test_a_mistake_is_refused_and_changes_nothing(home, words, advice):
    home.configure("# mine\n")
    done = home.run("config", *words)
    assert done.returncode == 2 and advice in done.stderr
    assert settings(home).read_text() == "# mine\n"


def test_show_starts_nothing_and_hides_the_databases_password(home):
    home.configure('[cluster]\ndatabase = "postgresql://me:hunter2@db/bide"\nkeyFile = "key"')
    text = home.run("config", "show").stdout
    assert "me:***@db" in text and "hunter2" not in text
    assert home.daemon_pid() is None


def test_edit_saves_only_a_file_that_loads_and_keeps_the_draft(home):
    home.configure("[notify]\nbell = true\n")
    broken = home.run("config", "edit", env={"EDITOR": "sed -i s/true/maybe/"})
    assert broken.returncode == 2 and "line 2" in broken.stderr
    assert home.json("config", "get", "notify.bell") is True
    assert "Saved" in home.run("config", "edit", env={"EDITOR": "sed -i s/maybe/false/"}).stdout
    assert home.json("config", "get", "notify.bell") is False


@pytest.mark.parametrize("line", ["set policy.allow rm", "edit"])
def test_a_command_that_bide_runs_cannot_change_the_settings(home, line):
    assert home.exec(f"EDITOR=true bide config {line}", yieldMs=120_000)["exitCode"] == 2
    assert not settings(home).exists()
