import base64
import json

import pytest

from bide.chatcli.redaction import Redactor
from bide.secrets.masking import MASK

TOKEN = "5c1e9a70b4d24f6e8a3b0c7d91e2f458"
SECRET = "made-up-4711"


def redactor(*seen, **env):
    made = Redactor(TOKEN)
    made.learn_environment(env)
    made.learn(list(seen))
    return made


@pytest.mark.parametrize(
    "text",
    [
        "curl -H 'Authorization: Bearer @' x",
        'curl -H "authorization: token @" x',
        "curl -H 'X-Api-Key: @' x",
        "curl -s -u me:@ x",
        "Cookie: @",
        "DEPLOY_TOKEN=@ make",
        "export DB_PASSWORD='@'",
        'api_key = "@"',
        "password: @",
        "login --password @ --verbose",
        '{"client_secret": "@", "n": 1}',
        '{\\"accessToken\\":\\"@\\"}',
        "https://ci.example.com/?page=2&access_token=@&n=1",
        "https://ci.example.com/?sig=@",
    ],
)
def test_a_value_that_is_named_as_a_secret_goes_from_there_and_from_everywhere_else(text):
    filled = text.replace("@", SECRET)
    made = redactor(filled)
    assert made.text(filled) == text.replace("@", MASK)
    assert made.text(f"it printed {SECRET}.") == f"it printed {MASK}."


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("postgres://me:p@ss@db/x", f"postgres://me:{MASK}@db/x"),
        ("https://made-up@example.com/r.git", f"https://{MASK}@example.com/r.git"),
        ("saw ghp_" + "x" * 36, f"saw {MASK}"),
        ("a\n-----BEGIN EC PRIVATE KEY-----\nAAAA\n-----END EC PRIVATE KEY-----\nb", f"a\n{MASK}\nb"),
    ],
)
def test_secrets_are_known_by_their_shape(text, masked):
    assert redactor().text(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        "curl -H 'Authorization: Bearer $CI_TOKEN' -H \"X-Api-Key: ${KEY}\" http://127.0.0.1:80/a@b",
        "TOKEN=$(cat file) make",
        "Password: required. The bearer of this token: nobody. max_tokens=100 USE_TOKEN=true",
        "git@example.com:r.git /home/me/.ssh/agent production",
        f'Token {TOKEN}. {{"token": "{TOKEN}"}}',
        f"PASSWORD={MASK}",
    ],
)
def test_ordinary_text_and_references_to_secrets_stay(text):
    env = {"SSH_AUTH_SOCK": "/home/me/.ssh/agent", "GIT_AUTHOR_NAME": "nobody", "STAGE": "production"}
    assert redactor(text, **env).text(text) == text


def test_a_secret_variable_goes_in_each_of_its_spellings():
    value = 'made "up" value/1'
    made = redactor(SOME_KEY=value, DATABASE_URL=f"postgres://me:{SECRET}@db/x")
    for spelling in (value, json.dumps(value)[1:-1], "made%20%22up%22%20value%2F1", SECRET):
        assert made.text(f"<{spelling}>") == f"<{MASK}>"
    assert made.text(base64.b64encode(value.encode()).decode()).rstrip("=") == MASK


def test_overlapping_secrets_leave_no_part_behind():
    assert redactor(A_KEY="abcdef12", B_KEY="ef123456").text("abcdef123456") == MASK


@pytest.mark.parametrize("pack", [lambda value: value, json.dumps], ids=["object", "JSON in a string"])
def test_header_and_environment_values_go_from_the_arguments_of_calls(pack):
    inner = {"headers": {"X-Ci": SECRET, "X-Ref": "Bearer ${CI}"}, "env": {"PIN": 12, "STAGE": "production"}}
    args = {"cmd": "for_url", "args": pack(inner), "note": f"{SECRET} in production"}
    assert redactor(args).arguments(args) == {
        "cmd": "for_url",
        "args": pack({"headers": {"X-Ci": MASK, "X-Ref": "Bearer ${CI}"}, "env": {"PIN": MASK, "STAGE": MASK}}),
        "note": f"{MASK} in production",
    }


@pytest.mark.parametrize("name", ["SSHPASS", "DB_PW", "MY_JWT", "STRIPEKEY", "signingKey"])
def test_a_name_that_listings_mask_is_masked_in_an_export_too(name):
    for text in (f"{name}={SECRET} deploy", f'{{"{name}": "{SECRET}"}}', f"{name}: {SECRET}"):
        assert redactor().text(text) == text.replace(SECRET, MASK)
    assert redactor(**{name: SECRET}).text(f"it printed {SECRET}") == f"it printed {MASK}"
