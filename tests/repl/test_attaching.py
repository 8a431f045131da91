import os

import pytest

from bide.repl.attaching import mentioned_files


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a b.txt").write_text("spaced\n")
    (tmp_path / "wide.txt").write_bytes("héllo\r\n".encode("utf-16"))
    (tmp_path / "blob").write_bytes(bytes(range(256)))
    (tmp_path / "long.log").write_text("a line\n" * 100_000)
    (tmp_path / "link").symlink_to("a b.txt")
    os.mkfifo(tmp_path / "pipe")


@pytest.mark.parametrize(
    ("message", "sent"),
    [("(@link).", "spaced"), ("@a\\ b.txt", "spaced"), ("is @wide.txt?", "héllo"), ("@.", "long.log\npipe")],
)
def test_a_file_is_found_as_people_write_it(message, sent):
    (attachment,) = mentioned_files(message)
    assert sent in attachment.text


def test_an_address_or_a_decorator_is_not_a_file():
    assert mentioned_files("mail ada@link about @property, @ or @\0") == []


@pytest.mark.parametrize("name", ["blob", "pipe", "src/missing.py"])
def test_what_cannot_go_is_named_to_the_user(name):
    (attachment,) = mentioned_files(f"@{name}")
    assert name in attachment.remark and not attachment.text


def test_a_long_file_goes_once_and_says_where_it_was_cut():
    (attachment,) = mentioned_files("@long.log and @long.log")
    assert len(attachment.text) < 41_000 and "of 100,000. Read the file" in attachment.text
