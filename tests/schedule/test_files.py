"""`for_file`: events, patterns, long and coloured logs, `since`, `changed`, `steady` and `gone`."""

import pytest

from support.cluster import either_world, embedded_only  # noqa: F401
from support.virtual import MINUTE

pytestmark = pytest.mark.slow


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def next_wake(world):
    """The clock stands still, so no poll can be what brings it."""
    (wake,) = world.until(world.wakes, "a wake")
    return wake


def lead(wake):
    return wake["text"].splitlines()[0]


def test_a_file_is_noticed_by_its_event_even_in_a_folder_that_is_yet_to_be_made(home, world):
    world.park("for_file", path="out/deep/done", interval="10m")
    world.settle()
    world.restart()
    (home.work / "out" / "deep").mkdir(parents=True)
    (home.work / "out" / "deep" / "done").touch()
    assert next_wake(world)["outcome"] == "matched"
    world.park("for_file", path="out/deep/done", gone=True, interval="10m")
    assert not world.wakes()
    (home.work / "out").rename(home.work / "old")
    world.advance(10 * MINUTE)  # no event comes from a folder far above
    assert world.wake()["outcome"] == "matched"
    world.park("for_file", path="old/deep/done", gone=True, interval="10m")
    assert not world.wakes()
    (home.work / "old" / "deep" / "done").unlink()
    assert next_wake(world)["outcome"] == "matched"


@embedded_only
def test_a_path_is_a_pattern_unless_a_file_has_that_very_name(home, world):
    world.park("for_file", path="app-*.js")
    (home.work / "app.js").touch()
    assert not world.wakes()
    (home.work / "app-3f2a.js").touch()
    assert lead(next_wake(world)).endswith(str(home.work / "app-3f2a.js"))
    for name, text in [("[id].ts", "route"), ("i.ts", "other")]:
        (home.work / name).write_text(text)
    world.park("for_file", path="[id].ts", success_when="route", fail_when="other")
    assert world.wake()["outcome"] == "matched"


@embedded_only
@pytest.mark.parametrize(
    ("text", "outcome", "line"),
    [
        ("noise\n" * 300_000 + "all tests passed\n", "matched", "all tests passed"),
        ("\x1b[1mall\x1b[0m tests \x1b[32mpassed\x1b[0m\n", "matched", "all tests passed"),
        ("noise\n" * 9000 + "12:00 FATAL no disk\n" + "noise\n" * 9000, "failed", "12:00 FATAL no disk"),
    ],
    ids=["long", "coloured", "in the middle"],
)
def test_all_of_the_cleaned_text_is_matched_and_the_line_leads_the_wake(home, world, text, outcome, line):
    (home.work / "log").write_text(text)
    world.park("for_file", path="log", success_when="all tests passed", fail_when="FATAL")
    wake = world.wake()
    assert wake["outcome"] == outcome and lead(wake).endswith(f"Matched: {line}") and len(wake["text"]) < 3000


def test_since_skips_what_was_there_or_was_reported(home, world):
    def park(**fields):
        world.park("for_file", path="log", success_when="body contains:error", **fields)

    (log := home.work / "log").write_text("error 1\nerror 2\n")
    park()
    assert "since: " not in world.wake()["text"]
    park()
    assert 'since: "last"' in world.wake()["text"]
    park(since="last")
    assert lead(world.wake()).endswith("error 2")
    park(since="last", owner="other")
    assert lead(world.wake("other")).endswith("error 1")
    append(log, "error 3\n")
    park(since="now")
    assert not world.wakes()
    append(log, "error 4\n")
    assert lead(next_wake(world)).endswith("error 4")
    log.write_text("error in a new log, which is longer than the old one\n")
    park(since="last")
    assert "in a new log" in lead(world.wake())


@embedded_only
def test_steady_waits_until_it_has_stopped_growing(home, world):
    world.park("for_file", path="download", steady="10s")
    for _ in range(3):
        append(home.work / "download", "more")
        world.advance(8)
        assert not world.wakes()
    world.advance(20)
    assert world.wake()["outcome"] == "matched"


@embedded_only
def test_changed_sees_a_files_value_its_coming_and_a_folders_contents(home, world):
    def write(text):
        if (home.work / "state.json").exists():
            world.settle()  # Windows refuses to replace a file while a probe, or anything else, has it open
        (home.work / "part").write_text(text)
        (home.work / "part").replace(home.work / "state.json")

    world.park("for_file", path="state.json", changed=True)
    write('{"phase": "build", "at": 1}')
    assert "build" in next_wake(world)["text"]
    world.park("for_file", path="state.json", changed="phase")
    write('{"at": 2, "phase": "build"}')
    world.advance(MINUTE)
    assert not world.wakes()
    write('{"phase": "test"}')
    assert lead(next_wake(world)).endswith('Changed: "build" → "test"')
    (home.work / "drop").mkdir()
    world.park("for_file", path="drop", changed=True)
    (home.work / "drop" / "new.csv").touch()
    assert "new.csv" in lead(next_wake(world))


@embedded_only
def test_fields_that_contradict_each_other_are_refused(world):
    for fields, words in [
        ({"gone": True, "success_when": "x"}, 'use mode "any"'),
        ({"since": "now"}, "use changed: true"),
        ({"steady": 0}, "leaves no time"),
        ({"changed": "a["}, "not valid JMESPath"),
        ({"quiet": "5s"}, "The modes that take it are for_process"),
    ]:
        assert words in world.park("for_file", path="log", **fields)["error"]
