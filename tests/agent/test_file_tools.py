"""The file tools as a model uses them, with the real daemon's policy."""

import base64
import os
import stat
from contextlib import suppress

import pytest

from bide.agent.files.tools import FileCall
from support.model import Fail, call


def test_changes_keep_modes_and_links_and_leave_nothing_behind(agent, home):
    script, link = home.work / "run.sh", home.work / "link"
    script.write_bytes(b"\xef\xbb\xbfecho one\r\necho two\r\n")
    script.chmod(0o750)
    link.symlink_to("run.sh")
    assert (
        agent.call("read", file="link")
        == "1\techo one\n2\techo two\n[The file is BOM, CRLF. write and patch keep that.]"
    )
    assert agent.call("patch", path="link", old="one\necho two", new="1\necho 2") == "Patched link."
    assert "-echo one\n-echo two\n+echo 1\n+echo 2\n" in agent.results[-1]["diff"]
    assert script.read_bytes() == b"\xef\xbb\xbfecho 1\r\necho 2\r\n"
    assert link.is_symlink() and stat.S_IMODE(script.stat().st_mode) == 0o750
    content = base64.b64encode("é\n".encode()).decode()
    assert agent.call("write", path="new/deep/f", content=content, encoding="base64") == "Created new/deep/f."
    assert (home.work / "new/deep/f").read_text() == "é\n"
    assert "already" in agent.call("write", path="new/deep/f", content="é\n")
    assert sorted(os.listdir(home.work)) == ["link", "new", "run.sh"]


def test_what_cannot_be_done_is_explained_and_changes_nothing(agent, home):
    files = {"binary": b"\x7fELF\0\1", "twice": b"a\na\n", "locked": b"a\n"}
    for name, data in files.items():
        (home.work / name).write_bytes(data)
    (home.work / "locked").chmod(0o444)
    (home.work / "loop").symlink_to("loop")
    os.mkfifo(home.work / "pipe")
    cases = [
        (call("read", path="binary"), "binary file"),
        (call("write", path="binary", content="x"), "binary file"),
        (call("patch", path="twice", old="a", new="b"), "more than once (lines 1, 2)"),
        (call("patch", path="twice", old="z", new="b"), "does not occur"),
        (call("patch", path="missing", old="a", new="b"), "no such file"),
        (call("patch", path="locked", old="a", new="b"), "read-only"),
        (call("read", path="pipe"), "not a regular file"),
        (call("read", path="loop"), "not a regular file"),
        (call("read", path="."), "a folder"),
        (call("read", path="twice", start=9), "the file has 2"),
        (call("read", path="a\0b"), "NUL"),
        (call("read", pth="twice"), 'Did you mean "path"'),
        (call("read", path=str(home.paths.key)), "bide's own"),
        (call("write", path="twice/x", content=""), "Not a directory"),
        (call("write", path="f"), "content is required"),
        (call("write", path="f", content="!", encoding="base64"), "not valid base64"),
        (call("search", pattern="("), "not valid RE2"),
        (call("search", term="a", path="missing"), "No such file"),
        (call("tree", path="twice"), "Not a directory"),
    ]
    agent.model.script([made for made, _ in cases], "Sorry.")
    assert agent.say("go") == "idle"
    told = agent.model.requests[1].results
    assert [(text, wanted) for text, (_, wanted) in zip(told, cases, strict=True) if wanted not in text] == []
    assert {name: (home.work / name).read_bytes() for name in files} == files
    assert len(os.listdir(home.work)) == 5


def test_a_write_is_approved_by_its_diff_and_asked_about_again_if_that_changes(agent, home):
    file = home.work / "f"
    file.write_text("one\ntwo\n")

    async def edit_and_agree():
        file.write_text("zero\none\ntwo\n")
        return "yes"

    agent.begin(yes=False).answers = [edit_and_agree, "yes", "no"]
    assert agent.call("read", path="f").startswith("1\tone") and not agent.asked
    agent.call("patch", path="f", old="two", new="2")
    first, second = (approval["diff"] for approval in agent.asked)
    assert "-two\n+2\n" in first and " zero\n" in second and file.read_text() == "zero\none\n2\n"
    assert "said no" in agent.call("write", path="f", content="") and file.read_text() == "zero\none\n2\n"


@pytest.mark.slow
def test_a_link_out_of_the_project_is_judged_by_where_it_leads(agent, home):
    outside = home.root / "outside"
    outside.mkdir()
    (outside / "diary").write_text("walrus\n")
    (home.work / "door").symlink_to(outside)
    (home.work / "AGENTS.md").symlink_to(outside / "diary")
    agent.begin(yes=False).answers = ["no", "no", "yes"]
    assert agent.call("tree") == f"AGENTS.md -> {outside}/diary\ndoor -> {outside}"
    assert agent.call("search", term="wal") == "No line matches."
    assert "said no" in agent.call("read", path="door/diary")
    assert "said no" in agent.call("patch", path="door/diary", old="not there", new="")
    assert "walrus" not in agent.model.requests[-1].text
    assert agent.call("search", term="wal", path="door") == f"{outside}/diary:1: walrus"
    assert [approval["path"] for approval in agent.asked] == [f"{outside}/diary"] * 2 + [str(outside)]


@pytest.mark.slow
def test_search_and_tree_leave_out_what_is_ignored_denied_or_binary_and_mask_secrets(agent, home):
    home.env["DEPLOY_TOKEN"] = "needle-0123456789"
    home.configure('[policy.paths]\ndeny = ["*.pem"]\n')
    files = {
        ".gitignore": "build/\n*.log\n",
        ".git/config": "needle",
        "build/out": "needle",
        "key.pem": "needle",
        "logo.png": "needle\0",
        "settings": "token: needle-0123456789",
        "src/.gitignore": "!keep.log\n",
        "src/a.py": "x\nNeedle = 1\n",
        "src/drop.log": "needle",
        "vendor/.bide.toml": '[policy.paths]\ndeny = ["private"]\n',
        "vendor/private": "needle",
        "src/keep.log": "needle",
    }
    for name, text in files.items():
        (home.work / name).parent.mkdir(exist_ok=True)
        (home.work / name).write_text(text)
    found = agent.call("search", pattern="need.e", ignoreCase="true")
    assert found == "src/a.py:2: Needle = 1\nsrc/keep.log:1: needle\n[Left out by policy: 2.]"
    assert agent.call("search", pattern="^[xn]", path="src", glob="*.log") == "src/keep.log:1: needle"
    assert agent.call("search", term="needle", path="build") == "build/out:1: needle"
    assert agent.call("search", term="token", path="settings") == "settings:1: token: ***"
    assert agent.call("tree", dir="src") == ".gitignore\na.py\nkeep.log"
    assert agent.call("tree", depth=1).split("\n")[:4] == [".gitignore", "logo.png", "settings", "src/"]
    assert "denied by the policy rule" in agent.call("read", path="key.pem")
    assert agent.call("read", path="settings") == "1\ttoken: ***"
    assert "write over it" in agent.call("write", path="settings", content="token: ***\nmore\n")
    agent.call("patch", path="settings", old="token", new="key")
    assert (home.work / "settings").read_text() == "key: needle-0123456789"
    assert "0123456789" not in agent.model.requests[-1].text + str(agent.results)


def test_a_long_file_is_read_in_pages(agent, home):
    (home.work / "long").write_text("".join(f"line {n}\n" for n in range(1, 20_001)))
    first = agent.call("read", path="long")
    following = int(first.rpartition("start ")[2].rstrip(".]"))
    assert len(first) <= 30_000 and f"line {following - 1}\n[" in first
    assert agent.call("read", path="long", start=following, end=following).startswith(
        f"{following}\tline {following}\n["
    )
    assert "first 200 matches" in agent.call("search", term="line")


@pytest.mark.slow
def test_with_the_sandbox_enabled_they_reach_no_further_than_it(agent, home):
    for name in ("hidden", "listed"):
        (home.root / name).mkdir()
        (home.root / name / "f").write_text("text\n")
    (home.work / "door").symlink_to(home.root / "hidden")
    home.configure(f'[tools.exec]\nhost = "sandbox"\n[tools.sandbox]\nreadable = ["{home.root}/listed"]\n')
    assert agent.call("write", path="mine", content="x") == "Created mine."
    assert agent.call("read", path="../listed/f") == "1\ttext"
    assert "read-only in the sandbox" in agent.call("write", path="../listed/f", content="x")
    (refusal,) = {agent.call("patch", path="door/f", old=guess, new="x") for guess in ("text", "other")}
    assert "outside the sandbox" in refusal
    assert "outside the sandbox" in agent.call("search", term="text", path="..")
    assert [(home.root / name / "f").read_text() for name in ("hidden", "listed")] == ["text\n"] * 2


def test_each_agents_md_from_the_top_of_the_project_down_is_in_the_instructions(agent, home):
    (home.work / ".git").mkdir()
    (home.work / "part").mkdir()
    for folder, text in ((home.root, "Above."), (home.work, "Use tabs."), (home.work / "part", "Except here.")):
        (folder / "AGENTS.md").write_text(text)
    agent.model.script("Fine.")
    agent.begin(cwd=home.work / "part").say("go")
    system = agent.model.requests[0].system
    assert system.index("Use tabs.") < system.index("Except here.") and "Above." not in system


def test_a_name_that_is_not_utf_8_does_not_spoil_a_listing_or_a_search(agent, home):
    with suppress(OSError):  # macOS has no such names
        (home.work / os.fsdecode(b"caf\xe9")).write_text("needle\n")
    (home.work / "plain").write_text("needle\n")
    assert agent.call("tree").endswith("plain")
    assert agent.call("search", term="needle").endswith("plain:1: needle")


TWO_FILES = "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-one\n+1\n--- /dev/null\n+++ b/new/b\n@@ -0,0 +1 @@\n+two\n"
PNG = base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==")


def test_coder_patch_takes_a_unified_diff_of_several_files_or_none_of_it(agent, home):
    (home.work / "a").write_bytes(b"one\r\n")
    wrong = agent.call("patch", diff=f"{TWO_FILES}--- a/c\n+++ b/c\n@@\n-x\n")
    assert 'in "c", there is no such file' in wrong and os.listdir(home.work) == ["a"]
    assert (home.work / "a").read_bytes() == b"one\r\n"
    args = {"diff": base64.b64encode(TWO_FILES.encode()).decode(), "diff-encoding": "base64"}
    assert agent.call("coder", cmd="patch", args=args) == "Patched a.\nCreated new/b."
    assert ((home.work / "a").read_bytes(), (home.work / "new/b").read_text()) == (b"1\r\n", "two\n")
    assert agent.call("coder", cmd="patch", args={"file": "new/b", "diff": "@@ -1 +1 @@\n-two\n+2"}) == "Patched new/b."
    assert "Give path" in agent.call("patch", diff="@@\n-2\n") and "new is required" in agent.call(
        "patch", path="a", old="1"
    )


def test_each_file_of_a_diff_is_approved_before_any_is_written(agent, home):
    (home.work / "a").write_text("one\n")
    agent.begin(yes=False).answers += ["yes", "no"]
    assert "said no" in agent.call("patch", diff=TWO_FILES) and (home.work / "a").read_text() == "one\n"
    assert [os.path.basename(approval["path"]) for approval in agent.asked] == ["a", "b"]


def test_a_diff_that_a_crash_cut_between_two_files_is_finished_and_not_repeated(agent, home):
    (home.work / "a").write_text("one\n")
    client, journal = agent.begin().conversation.client, []

    async def record(writing):
        if len(journal) == 1 and not record.crashed:
            record.crashed = True
            raise EOFError
        journal.append(writing)

    record.crashed = False
    with pytest.raises(EOFError):
        agent.run(FileCall(client, "key", record).make("patch", {"diff": TWO_FILES}))
    result = agent.run(FileCall(client, "key", record).make("patch", {"diff": TWO_FILES}, journal[-1]))
    assert result["content"][0]["text"] == "Patched a.\nCreated new/b."
    assert [(home.work / name).read_text() for name in ("a", "new/b")] == ["1\n", "two\n"]


def test_search_shows_lines_of_context_as_grep_does(agent, home):
    (home.work / "f").write_text("a\nhit\nhit\nb\nc\nd\ne\nhit\n")
    shown = agent.call("search", term="hit", context=1)
    assert shown == "f-1- a\nf:2: hit\nf:3: hit\nf-4- b\n--\nf-7- e\nf:8: hit"
    assert agent.call("search", term="hit", context=9, limit=1).startswith("f-1- a\nf:2: hit\n[Only the first 1 ")


def test_an_image_reaches_the_model_and_one_that_is_refused_does_not_end_the_conversation(each_agent, home, model):
    agent, encoded = each_agent, base64.b64encode(PNG).decode()
    (home.work / "shot").write_bytes(PNG)
    assert "shot is an image: image/png" in agent.call("read", path="shot")
    assert encoded in str(model.requests[-1].body)
    agent.take_over()
    model.script(Fail(400, "This model does not support images"), "No eyes.", "Still none.")
    assert agent.say("and now?") == agent.say("again") == "idle"
    assert [encoded in str(request.body) for request in model.requests[-3:]] == [True, False, False]
    assert "You are not shown it" in model.requests[-1].text
    (home.work / "huge").write_bytes(PNG + bytes(4_000_000))
    assert "Read a smaller copy" in agent.call("read", path="huge")


def test_claude_md_stands_in_where_a_folder_has_no_agents_md(agent, home, model):
    (home.work / ".git").mkdir()
    (home.work / "api").mkdir()
    for name in ("CLAUDE.md", "api/AGENTS.md", "api/CLAUDE.md"):
        (home.work / name).write_text(f"Rules of {name}.")
    model.script("Hello.")
    agent.begin(cwd=home.work / "api").say("hello")
    system = model.requests[0].system
    assert system.index("of CLAUDE.md.") < system.index("of api/AGENTS.md.") and "of api/CLAUDE.md" not in system
