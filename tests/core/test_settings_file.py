import os
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bide.core import settings_file
from bide.core.errors import Refusal
from bide.core.settings import Settings
from bide.core.settings_file import SettingsFile

SAMPLE = """\
# réglages
[tools.exec]
backgroundMs = 5e3
timeoutSeconds = 90
notify_on_exit = false
host = "sandbox"

[policy]
allow = [
    "git status",
    "make *",
]
askFor = ["mcp"]
urls.deny = ["https://example.com/*"]
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "config.toml"


@pytest.fixture
def load(path):
    def load(text, encoding="utf-8", **env):
        path.write_bytes(text.encode(encoding, "surrogatepass"))
        return SettingsFile(str(path)).load(env)

    return load


def test_a_missing_file_gives_the_defaults(path):
    loaded = SettingsFile(str(path)).load({})
    run = loaded.tools.exec
    assert loaded == Settings()
    assert (run.background_ms, run.timeout_sec, run.cleanup_ms) == (10_000, 1800, 1_800_000)
    assert (run.max_output_chars, run.pending_max_output_chars) == (200_000, 30_000)
    assert (run.max_log_bytes, run.max_total_log_bytes) == (256 * 2**20, 4 * 2**30)


def test_keys_load_in_either_case_and_by_alias(load):
    loaded = load(SAMPLE)
    run = loaded.tools.exec
    assert (run.background_ms, run.timeout_sec, run.notify_on_exit, run.host) == (5000, 90, False, "sandbox")
    assert (loaded.policy.allow, loaded.policy.ask_for) == (("git status", "make *"), ("mcp",))
    assert loaded.policy.urls.deny == ("https://example.com/*",)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_saved_on_other_systems_load_the_same(load, encoding, newline):
    assert load("\ufeff" + SAMPLE.replace("\n", newline), encoding) == load(SAMPLE)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_an_unmarked_encoding_is_refused(load, encoding):
    with pytest.raises(Refusal, match=r"line 1: .*Save the file as UTF-8"):
        load(SAMPLE, encoding)


def test_the_file_beats_bide_variables_which_beat_openclaw_ones(load):
    def yield_ms(text, bide):
        return load(text, BIDE_BASH_YIELD_MS=bide, OPENCLAW_BASH_YIELD_MS="300").tools.exec.background_ms

    assert yield_ms(SAMPLE, "200") == yield_ms(SAMPLE, "junk") == 5000
    assert yield_ms("", " 200 ") == 200
    assert yield_ms("", "") == 300


@pytest.mark.parametrize(
    ("variable", "attribute"),
    [
        ("BASH_JOB_TTL_MS", "cleanup_ms"),
        ("BASH_MAX_OUTPUT_CHARS", "max_output_chars"),
        ("BASH_PENDING_MAX_OUTPUT_CHARS", "pending_max_output_chars"),
        ("PROCESS_INPUT_WAIT_IDLE_MS", "input_wait_idle_ms"),
    ],
)
def test_each_variable_sets_its_key(load, variable, attribute):
    assert getattr(load("", **{f"BIDE_{variable}": "77777"}).tools.exec, attribute) == 77777


def test_values_are_clamped_from_file_and_variable(load):
    low = load("[tools.exec]\ncleanupMs = 0\nbackgroundMs = 1").tools.exec
    high = load("", BIDE_BASH_JOB_TTL_MS="99999999", BIDE_BASH_YIELD_MS="999999").tools.exec
    assert (low.cleanup_ms, low.background_ms) == (60_000, 10)
    assert (high.cleanup_ms, high.background_ms) == (10_800_000, 120_000)


@pytest.mark.parametrize("value", ["10s", "1.5", "nan", "inf", "-1", "٣", "\ud800"])
def test_a_bad_variable_is_named(load, value):
    with pytest.raises(Refusal, match=r"OPENCLAW_BASH_MAX_OUTPUT_CHARS is .* whole number"):
        load("", OPENCLAW_BASH_MAX_OUTPUT_CHARS=value)


@pytest.mark.parametrize(
    ("text", "line", "advice"),
    [
        ("# backgroundMS\n[tools.exec]\n\nbackgroundMS = 1", 4, 'Did you mean "backgroundMs"'),
        ("\n[polcy]\ndeny = []", 2, 'Did you mean "policy"'),
        ("[policy]\ndeny = [\n'a]',\n]\n[policy.urls]\ndney = []", 6, 'Did you mean "deny"'),
        ("tools = { exec = { shel = 'sh' } }", 1, 'Did you mean "shell"'),
        ("[policy]\ntimeoutSec = 5", 2, "belongs under [tools.exec]"),
        ("allow = []", 1, "belongs under [policy] or under [policy.urls]"),
        ("[exec]\nshell = 'sh'", 1, "the table [tools.exec]"),
        ("[policy]\ndeny = []\n[policy.urls]\ndeny = 'x'", 4, "a list in [brackets]"),
        ("[policy]\ndeny = [\n'a',\n3]", 2, "each item text"),
        ("[[policy]]\ndeny = []", 1, "a table, headed [policy]"),
        ("[notify]\nbell = 'yes'", 2, "true or false"),
        ("[agent]\nmaxTurns = true", 2, "a whole number"),
        ("[tools.exec]\nhost = 'local'", 2, '"sandbox"'),
        ("[tools.exec]\nshell = ''", 2, "not empty"),
        ("[tools.exec]\ntimeoutSec = nan", 2, "a number from 0"),
        ("[tools.exec]\ntimeoutSec = 1\ntimeout_seconds = 2", 3, "a second time"),
        ("[tools.exec]\nshell = bash\n", 2, '"shell = bash" is not valid TOML'),
        ("[policy]\nask = []\nask = []\n", 3, "not valid TOML"),
        ("[policy]\ndeny = [\n'a',\n\n", 2, "not valid TOML"),
    ],
)
def test_a_mistake_names_the_file_the_line_and_the_fix(load, path, text, line, advice):
    with pytest.raises(Refusal) as caught:
        load(text)
    assert str(caught.value).startswith(f"{path}, line {line}: ")
    assert advice in str(caught.value)


@pytest.mark.parametrize(
    "value",
    ["9" * 400, "9" * 5000, "0x" + "f" * 5000, "[" * 5000, "{" + "a." * 2000 + "a = 1}", "1" + " " * 2**20],
    ids=["big", "huge", "hex", "deep list", "deep table", "long"],
)
def test_an_enormous_value_is_refused(load, value):
    with pytest.raises(Refusal, match=r"config\.toml"):
        load(f"[tools.exec]\ntimeoutSec = {value}")


@pytest.mark.posix
@pytest.mark.parametrize(
    "make",
    [os.mkdir, lambda path: os.mkfifo(path), lambda path: path.symlink_to("gone"), lambda path: path.symlink_to(path)],
)
def test_an_unreadable_file_is_not_taken_for_a_missing_one(path, make):
    make(path)
    with pytest.raises(Refusal, match=r"config\.toml"):
        SettingsFile(str(path)).load({})


def test_every_edit_is_seen_at_once(path):
    file = SettingsFile(str(path))
    for turns in range(100, 150):
        path.write_text(f"agent.maxTurns = {turns}")
        assert file.load({}).agent.max_turns == turns
    path.write_text("agent.maxTurns =")
    for _ in range(2):
        with pytest.raises(Refusal):
            file.load({})
    path.unlink()
    assert file.load({}) == Settings()


def test_an_unchanged_file_is_cached_for_each_callers_variables(path, monkeypatch):
    monkeypatch.setattr(settings_file, "_STAMP_STEP", 0)
    path.write_text(SAMPLE, "utf-8")
    file = SettingsFile(str(path))
    first = file.load({})
    assert file.load({"BIDE_BASH_MAX_OUTPUT_CHARS": "50"}).tools.exec.max_output_chars == 50
    assert file.load({"HOME": "/elsewhere"}) is first


PIECES = [*"[]{}=.,'\"#\n\0\ud800", "[tools.exec]\n", "policy", "deny", "host = ", "1", "inf", '"""']


@settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=300,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.integers(0, len(SAMPLE)), st.integers(0, 9), st.lists(st.sampled_from(PIECES), max_size=4))
def test_any_damage_gives_settings_or_a_refusal(load, start, cut, pieces):
    with suppress(Refusal):
        load(SAMPLE[:start] + "".join(pieces) + SAMPLE[start + cut :])
