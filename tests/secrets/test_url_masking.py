import pytest

from bide.secrets.detector import secrets_among
from bide.secrets.masking import Masker
from bide.secrets.url_masking import public_url, url_secrets


@pytest.mark.parametrize(
    ("url", "public"),
    [
        ("https://h/runs?branch=main&per_page=1&author=me&keyword=x", None),
        ("https://h/a@b/c?q=a@b", None),
        ("https://me:hunter2@h:8/p", "https://h:8/p"),
        ("https://h/?access_token=abc&page=2", "https://h/?access_token=***&page=2"),
        ("https://h/?apiKey=a;KEY=b&sig=c%3D", "https://h/?apiKey=***;KEY=***&sig=***"),
        ("https://h/?X-Amz-Signature=a&X-Amz-Expires=60", "https://h/?X-Amz-Signature=***&X-Amz-Expires=60"),
        ("https://h/?%74oken=a#id_token=b", "https://h/?%74oken=***#id_token=***"),
        ("https://h/?t=ghp_0123456789abcdefgh", "https://h/?t=***"),
        ("https://h/?next=%2Fa%3Ftoken%3Dabc", "https://h/?next=***"),
        ("https://h/?token=", None),
    ],
)
def test_a_public_url_lacks_only_its_secrets(url, public):
    assert public_url(url) == (public or url)


def test_secrets_are_masked_as_a_server_would_echo_them():
    secrets = url_secrets("https://me:hunter22@h/?token=a%2Fb+cdef&page=123456")
    secrets |= set(secrets_among({"Authorization": "Bearer abcdef12", "Accept": "text/plain", "X-Key": "1"}.items()))
    secrets |= set(secrets_among({"PWD": "/home/me", "SSH_AUTH_SOCK": "/run/agent"}.items()))
    assert Masker(secrets).text("/home/me /run/agent") == "/home/me /run/agent"
    echoed = "hunter22 a%2Fb+cdef a/b cdef 123456 abcdef12 text/plain"
    assert Masker(secrets).text(echoed) == "*** *** *** 123456 *** text/plain"
