"""The rules for answers that need no server. Nothing here makes a connection."""

import pytest
from msgspec.structs import replace

from bide.core.approvals import Approval
from bide.core.errors import Refusal
from bide.delivery.ntfy import Topic, code, require_protection


@pytest.mark.parametrize("host", ["ntfy.example.com", "localhost.example.com", "ntfy.example.com:8443"])
def test_a_public_server_needs_credentials_and_encryption(host):
    with pytest.raises(Refusal, match="needs credentials on a public server"):
        require_protection(Topic(f"https://{host}", "bide"))
    with pytest.raises(Refusal, match="needs ntfys://"):
        require_protection(Topic(f"http://{host}", "bide", "Bearer tk_1"))
    require_protection(Topic(f"https://{host}", "bide", "Bearer tk_1"))


@pytest.mark.parametrize(
    "host", ["127.0.0.1:8080", "[::1]", "localhost", "192.168.1.4", "100.64.0.9", "nas", "pi.local"]
)
def test_a_server_on_the_users_own_network_needs_neither(host):
    assert require_protection(Topic(f"http://{host}", "bide")) is None


def test_a_code_is_for_one_answer_to_one_question_at_one_address():
    fields = dict.fromkeys(("owner", "project_fingerprint", "sealed", "purpose", "reason"), "")
    asked = Approval(id="0a1b2c3d", fingerprint="push", created_at=1.0, expires_at=2.0, **fields)
    others = [replace(asked, fingerprint="rm"), replace(asked, created_at=1.5), replace(asked, id="ffffffff")]
    codes = [code("key", asked, "approve"), code("key", asked, "deny"), code("other", asked, "approve")]
    codes += [code("key", other, "approve") for other in others]
    assert len({one.rpartition(".")[2] for one in codes}) == 6


def test_the_reply_topic_of_the_longest_name_is_a_valid_name():
    assert len(Topic("http://localhost", "n" * 64).reply_name) == 64
