import re
import subprocess
import sys
from pathlib import Path

from support.programs import need

ROOT = Path(__file__).parents[2]


def test_the_python_example_prints_the_exit_code_and_last_lines(home):
    need("make")
    (home.work / "Makefile").write_text("test:\n\t@echo all passed\n")
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    done = subprocess.run([sys.executable, "-c", example], cwd=home.work, env=home.env, capture_output=True, text=True)
    assert "exited with code 0" in done.stdout and done.stdout.endswith("all passed\n")


def test_every_link_between_pages_leads_somewhere_and_the_readme_lists_every_page():
    pages = sorted((ROOT / "docs").glob("*.md"))
    links = {
        page: {(page.parent / target).resolve() for target in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())}
        for page in [ROOT / "README.md", *pages]
    }
    assert not [(page.name, target) for page, targets in links.items() for target in targets if not target.exists()]
    assert links[ROOT / "README.md"] >= {page.resolve() for page in pages}
