"""How an address is read. Describing one makes no connection."""

import pytest

from bide.delivery.apprise_program import _describe

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::DeprecationWarning")]  # Apprise loads imghdr


@pytest.mark.parametrize(
    "url",
    [
        *("ntfy://127.0.0.1:80 80/bide", "ntfy://127.0.0.1:8o80/bide", "ntfy://localhost:8080", "ntfy://localhost"),
        *("ntfy://localhost/", "ntfy://localhost?to=bide", "ntfy://127.0.0..1/bide"),
        *("ntfy://127.0.0.1;8080/bide", "ntfy://http://localhost/bide", "ntfy://me:pw@127.0.0.1:8o80/bide"),
    ],
)
def test_a_mistyped_server_is_not_taken_for_a_topic_on_the_public_one(url):
    with pytest.raises(SystemExit, match="HOST"):
        _describe(url)


def test_a_token_in_place_of_the_host_is_not_shown():
    assert _describe("tgram://123456789:abcdefg_hijklmnop/42") == {"name": "Telegram"}


def test_credentials_become_the_header_that_ntfy_takes():
    urls = ["ntfys://tk_abc@localhost/bide", "ntfy://a%40b:p%3Aw@localhost:8080/bide"]
    assert [(topic["server"], topic["authorization"]) for url in urls for topic in _describe(url)["topics"]] == [
        ("https://localhost", "Bearer tk_abc"),
        ("http://localhost:8080", "Basic YUBiOnA6dw=="),
    ]
