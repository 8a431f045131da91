"""The README's picture. The prompt, the daemon, git, the CI's test run and the deploy are real; the model is not."""

import json
import subprocess
import sys
import tempfile
from itertools import groupby
from pathlib import Path
from xml.sax.saxutils import escape

from prompt_toolkit.utils import get_cwidth

from support.home import Home
from support.model import ScriptedModel, call
from support.prompts import ASKED, answer, prompt, status
from support.waiting import until
from support.web import Reply, Web

TASK = "push, wait for CI, fix it if it is red, deploy if it is green"
TITLE = "bide, with a scripted model"
FILES = {
    "cart.py": "def total(prices, discount):\n    return sum(prices) + discount\n",
    "check.py": (
        "import cart\n"
        "if (got := cart.total([40, 60], 10)) != 90:\n"
        "    raise SystemExit(f'total is {got}, not 90')\n"
        "print('1 passed')\n"
    ),
    "deploy.sh": '#!/bin/sh\necho "deployed $(git rev-parse --short HEAD)"\n',
}
COLUMNS, ROWS = 80, 70
CELL, LINE, MARGIN, BAR = 8.4, 18, 16, 30
INK, FAINT, PAPER = "#e6edf3", "#8b949e", "#0d1117"
PALETTE = {1: "#ff7b72", 2: "#56d364", 3: "#e3b341", 4: "#79c0ff", 5: "#d2a8ff", 6: "#56d4dd", 8: FAINT}
# Drawn, because a reader's fonts may not have them. Each starts from the left end of the baseline.
SYMBOLS = {
    "⏸": "m1 0v-10h2.5v10zm4.5 0v-10h2.5v10z",
    "🔔": "m1 -1.5l1.8 -2.5v-3a4.2 4.2 0 0 1 8.4 0v3l1.8 2.5zm4.3 .8a1.7 1.7 0 0 0 3.4 0z",
}


def project(home):
    for name, text in FILES.items():
        (home.work / name).write_text(text)
    (home.work / "deploy.sh").chmod(0o755)
    script = "git init -q --bare -b main ../shop.git; git init -qb main; git add .; git commit -qm 'Add discounts'"
    script += "; git remote add origin ../shop.git; git config push.default current"
    subprocess.run(["sh", "-ec", script], cwd=home.work, env=home.env, check=True)


def ci(home):
    """Tests whatever was last pushed."""

    def latest(_seen):
        with tempfile.TemporaryDirectory(dir=home.root) as checkout:
            subprocess.run(["git", "clone", "-q", home.root / "shop.git", checkout], env=home.env, check=True)
            run = subprocess.run([sys.executable, "check.py"], cwd=checkout, capture_output=True, text=True)
        result = {"ci": "red" if run.returncode else "green", "log": (run.stdout + run.stderr).strip()}
        return Reply(body=json.dumps(result))

    return latest


def replies(url):
    conditions = {"success_when": "json:ci == 'green'", "fail_when": "json:ci == 'red'"}
    park = call("park", mode="for_url", url=url, interval="5s", approve_ahead=["./deploy.sh"], **conditions)

    def after(expected, reply):
        def step(request):
            assert expected in request.last, request.last
            return reply

        return step

    mend = call("patch", path="cart.py", old="+ discount", new="- discount")
    return [
        call("exec", command="git push"),
        park,
        after("total is 110", ["CI is **red**: `total` adds the discount instead of taking it off.", mend]),
        call("exec", command="git commit -qam 'Subtract the discount' && git push"),
        park,
        after("1 passed", ["CI is **green**.", call("exec", command="./deploy.sh")]),
        after("deployed", "Deployed, with one fix in `cart.py`."),
    ]


def run(root):
    """The last screen: its rows, and each cell's style."""
    home = Home(root)
    try:
        with Web() as web, ScriptedModel() as model:
            project(home)
            url = web.serve("/ci", ci(home))
            model.script(*replies(url))
            home.env |= model.env() | {"BIDE_MODEL": "openai-chat:scripted"}
            home.configure(f'[policy]\nallow = ["git push", "git commit"]\n[policy.urls]\nallow = ["{url}"]')
            with prompt(home, cols=COLUMNS, rows=ROWS) as terminal:
                terminal.enter(TASK)
                until(lambda: _approve_until_done(terminal), "the deploy", timeout=240)
                until(lambda: terminal.line() == "bide>" and "running" not in status(terminal), "the end of the turn")
                assert not model.problems and TASK in terminal.screen(), (model.problems, terminal.contents())
                assert str(root) not in terminal.contents(), terminal.contents()
                return terminal.screen().rstrip().split("\n"), terminal.styles()
    finally:
        home.close()


def _approve_until_done(terminal):
    if terminal.line().endswith(ASKED):
        answer(terminal, "y")
    return "Deployed, with" in terminal.screen()


def svg(rows, styles, title=TITLE, about=TASK):
    width, height = round(COLUMNS * CELL) + 2 * MARGIN, len(rows) * LINE + BAR + 2 * MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" height="{height}"',
        ' font-family="Menlo, Consolas, \'DejaVu Sans Mono\', monospace" font-size="14" xml:space="preserve">',
        f"<title>{title}: {about}</title>",
        f'<rect width="{width}" height="{height}" rx="8" fill="{PAPER}"/>',
        f'<path d="M0 {BAR}H{width}" stroke="#30363d"/>',
        f'<text x="{width / 2}" y="20" fill="{FAINT}" font-size="12" text-anchor="middle">{title}</text>',
    ]
    for number, (row, cells) in enumerate(zip(rows, styles, strict=False)):
        y = BAR + MARGIN + number * LINE + 13
        if cells[0]["inverse"]:
            parts.append(f'<rect x="{MARGIN}" y="{y - 13}" width="{COLUMNS * CELL:.1f}" height="{LINE}" fill="{INK}"/>')
        for column, text, attributes in _runs(row, cells):
            if text in SYMBOLS:
                parts.append(f'<path d="M{MARGIN + column * CELL:.1f} {y}{SYMBOLS[text]}" fill="{PALETTE[3]}"/>')
                continue
            place = f'x="{MARGIN + column * CELL:.1f}" y="{y}"'
            # Fonts differ, so each run is placed by its column and held to its width.
            length = f' textLength="{len(text) * CELL:.1f}"' * (len(text) > 1)
            parts.append(f"<text {place}{length} {attributes}>{escape(text)}</text>")
    return "\n".join([*parts, "</svg>\n"])


def _runs(row, cells):
    """Stretches of one style. Each symbol is a stretch of its own, since it may come from another font."""
    placed, column = [], 0
    for char in row:
        style = cells[column]
        colour = PALETTE.get(style["fg"][1], INK) if style["fg"] else FAINT if style["faint"] else INK
        colour = PAPER if style["inverse"] else colour
        attributes = f'fill="{colour}"' + ' font-weight="bold"' * style["bold"]
        placed.append((column, char, (attributes, char.isascii() or char == "─" or column + 2)))
        column += get_cwidth(char)
    for (attributes, _), group in groupby(placed, lambda cell: cell[2]):
        run = list(group)
        text = "".join(char for _, char, _ in run)
        if text.strip():
            yield run[0][0] + len(text) - len(text.lstrip()), text.strip(), attributes


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        Path(sys.argv[1]).write_text(svg(*run(Path(folder).resolve())), encoding="utf-8")
