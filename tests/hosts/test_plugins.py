from support.plugins import files


def test_the_shipped_plugins_are_current():
    for path, text in files().items():
        assert path.read_text(encoding="utf-8") == text, "run scripts/plugins"
