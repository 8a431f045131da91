import pytest

from support.programs import need

PROFILES = {
    "bash": (".bash_profile", 'PATH="$HOME/bin:/usr/bin:/bin"; export COLOUR=red PAGER=less; cd /'),
    "zsh": (".zprofile", 'PATH="$HOME/bin:/usr/bin:/bin"; export COLOUR=red PAGER=less; cd /'),
    "fish": (".config/fish/config.fish", "set -x PATH ~/bin /usr/bin /bin; set -x COLOUR red; set -x PAGER less; cd /"),
}


def write(home, name, text):
    path = home.root / "user" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text + "\n")
    path.chmod(0o755)


def run(home, command, **fields):
    return home.exec(command, yieldMs=120_000, stdin=False, **fields)


def test_path_prepend_comes_before_the_callers_path(home):
    write(home, "my tools/ls", "#!/bin/sh\necho mine")
    home.configure('[tools.exec]\npathPrepend = ["~/my tools"]')
    assert run(home, "ls; command -v cat")["aggregated"].split("\n")[0] == "mine"
    assert run(home, "cat /dev/null")["exitCode"] == 0


@pytest.mark.parametrize("shell", PROFILES)
def test_login_reads_the_users_profile_which_does_not_undo_the_call(home, shell):
    write(home, *PROFILES[shell])
    for name in ("bin/only", "bin/both", "first/both"):
        write(home, name, f"#!/bin/sh\necho {name}")
    home.client = home.new_client(env=home.env | {"SHELL": need(shell)})
    assert run(home, "only")["exitCode"] == 127
    home.configure('[tools.exec]\nlogin = true\npathPrepend = ["~/first"]')
    result = run(
        home, 'only; both; echo "$COLOUR $PAGER $PWD"; env | grep -c ^_BIDE; exit 3', env={"COLOUR": "it's blue"}
    )
    assert result["aggregated"].splitlines() == ["bin/only", "first/both", f"it's blue cat {home.work}", "0"]
    assert result["exitCode"] == 3
    assert run(home, "bide --version")["exitCode"] == 0, "the caller's PATH is still searched"
