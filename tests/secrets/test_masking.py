import pytest

from bide.secrets.masking import Masker


@pytest.mark.parametrize(
    "name",
    [
        "SOME_TOKEN",
        "OPENAI_API_KEY",
        "PGPASSWORD",
        "client_secret",
        "DB_PASS",
        "X-Api-Key",
        "apiKey",
        "MYSQL_PWD",
        "SSHPASS",
        "STRIPEKEY",
        "AUTH_URL",
    ],
)
def test_a_value_is_masked_if_its_name_says_that_it_is_secret(name):
    assert Masker.of({name: "s3cr3t/+"}).text("a s3cr3t/+ b s3cr3t%2F%2B") == "a *** b ***"


def test_an_ordinary_environment_holds_no_secret():
    env = {
        "DESKTOP_SESSION": "ubuntu",
        "PWD": "/work/project",
        "SSH_AUTH_SOCK": "/private/agent.1",
        "GIT_AUTHOR_NAME": "Ada Lovelace",
        "KEYBOARD": "dvorak",
        "MAX_TOKENS": "100000",
        "TOKENIZERS_PARALLELISM": "nothing",
        "GOOGLE_APPLICATION_CREDENTIALS": "/home/ada/key.json",
        "SHORT_TOKEN": "1",
        "COOKIE_DOMAIN": "localhost",
        "AUTH_URL": "http://localhost:3000/api/auth",
        "SECRET_NAME": "backend",
        "SORT_KEY": "created_at",
        "GIT_CONFIG_KEY_0": "safe.directory",
        "GIT_ASKPASS": "helper",
        "HOTKEY": "control",
    }
    assert not Masker.of(env)


def test_headers_urls_and_values_of_several_lines():
    masker = Masker.of(
        {"Authorization": "Bearer abcdef123", "Cookie": "a=crumb-one; b=crumb-two"},
        {"DATABASE_URL": "postgres://me:p%40ssword@db/x", "SSH_KEY": "first-line\nsecond-line"},
    )
    text = "Bearer abcdef123 crumb-two p@ssword first-line\r\nsecond-line"
    assert masker.text(text) == "Bearer *** *** *** ***\r\n***"


@pytest.mark.parametrize(
    "command",
    [
        "API_KEY=hunter22 make",
        "export DB_PASSWORD='hunter22'; make",
        "gh auth login --token hunter22",
        "mysql --password=hunter22",
        "curl -H 'X-Api-Key: hunter22' x",
        'curl -H "Authorization: Bearer hunter22" x',
        "curl -s -u me:hunter22 x",
        "curl 'https://x/?a=b&access_token=hunter22'",
        "git clone https://me:hunter22@x/y",
        "ssh far 'deploy --token hunter22'",
    ],
)
def test_a_secret_that_a_command_spells_out_is_found(command):
    assert Masker.of(command=command).text(command) == command.replace("hunter22", "***")


@pytest.mark.parametrize(
    "command",
    [
        'curl -H "Authorization: Bearer $SOME_TOKEN" x',
        "TOKEN=$(cat tokenfile) make",
        "python -c 'f(key=length, password=settings.password)'",
    ],
)
def test_a_reference_to_a_secret_is_left_readable(command):
    assert not Masker.of(command=command)


@pytest.mark.parametrize(
    "command",
    [
        'git commit -m "Add --token support"',
        'git commit -m "Send Bearer authentication headers"',
        "grep -c 'PASSWORD=' a.txt && echo 'found'",
        "sed -i 's/API_KEY=.*/API_KEY=/' .env",
    ],
)
def test_a_command_that_only_speaks_of_secrets_holds_none(command):
    assert not Masker.of(command=command)


@pytest.mark.parametrize("command", ["login --password swordfish", "http x 'Authorization: Bearer swordfish'"])
def test_a_secret_may_be_a_plain_word(command):
    assert Masker.of(command=command).values == {"swordfish"}


def test_a_password_that_is_also_the_users_name_is_masked_only_beside_it():
    url = "postgres://postgres:postgres@db/x"
    masker = Masker.of({"DATABASE_URL": url})
    assert masker.text(f"{url} image: postgres:16") == "postgres://***@db/x image: postgres:16"


def test_overlapping_values_leave_no_piece_and_handles_stay_usable():
    masker = Masker(["abcdefgh", "efghijkl", "running"])
    masked = masker.data({"status": "running", "rows": [{"tail": "abcdefghijkl running", "n": 1}]})
    assert masked == {"status": "running", "rows": [{"tail": "*** ***", "n": 1}]}
