import pytest

from bide.policy.rules import Rules, judge_command

EVERYDAY = r"""
ls
ls -la ~/src
ls *.py 2>/dev/null | wc -l
ls -d */ || true
pwd
cd src && ls
cd "$HOME/my project" && git status --short
(cd docs; ls) 2>&1 | head
cat README.md
cat -n src/a.py | sed -n '10,40p'
cat < notes.txt
cat package.json | jq -r '.scripts | keys[]'
head -n 20 a.txt b.txt
tail -f build.log | grep --line-buffered ERROR
wc -l src/**/*.py
wc -l $(git ls-files)
grep -rn "TODO" . --include=*.py
grep -E '^(def|class) ' a.py
grep -v "^#" config.ini | grep -v '^$'
grep -c "foo\|bar" a.txt
grep "end$" a.txt
grep -q needle a.txt && echo found || echo missing
grep -q done build.log || exit 1
rg needle
rg -n --glob '!*.lock' "fn main" src/
rg -l needle src/*.rs | sort | head -5
rg --files --glob=*.py | wc -l
find . -name '*.py' -not -path './.venv/*'
find . -name *.py
find src -type f \( -name '*.c' -o -name '*.h' \) -print0 | xargs -0 grep -n main
find . -maxdepth 2 -type d 2>/dev/null | sort
echo hello
echo "exit: $?"
echo "${NAME:-world}" >&2
echo $'a\tb' | cut -f2
printf '%s\n' a b
git status
git status -sb 2>&1
git log --oneline -10
git log --format='%h %an %s' --since="2 weeks ago" -- src/
git log --author="$USER" '@{u}..HEAD'
git --no-pager diff HEAD~1 --stat
git diff main...HEAD -- '*.py' | head -200
git diff HEAD -- *.py
git show HEAD^:src/a.py
git -C ../other status
git branch -a
git branch --show-current
git remote -v
git stash list
git blame -L 10,20 a.py
git config --get user.name
cd "$(git rev-parse --show-toplevel)" && ls
cut -d, -f1 a.csv | sort | uniq -c | sort -rn | head
diff <(sort a.txt) <(sort b.txt)
du -sh * | sort -h
which python3; command -v node
sed 's/[0-9]*$//g' a.txt
date +%Y-%m-%d
stat -c %s a.txt # its size
for f in src/*.py; do echo "== $f"; head -3 "$f"; done
while IFS= read -r line; do echo "$line"; done < a.txt
if grep -q a b; then echo yes; else echo no; fi
LC_ALL=C sort a.txt
set -euo pipefail; ls {src,tests} &>/dev/null
timeout 5 tail -f a.log
test -f x
[ -d "$X" ] && echo yes
ps aux | grep node
ps -eo pid,comm --sort=-pid
node -v; python3 --version; git --version
gh pr checks
gh run view 17 --log-failed
gh pr view 12 --json state --jq .state
docker ps -a --format '{{.Names}}'
time wc -c <<< "héllo"
""".strip().splitlines()

NOT_READ_ONLY = r"""
sleep 1
test -v 'a[$(touch x)]'
[ $X ]
ps auxe
ps -E
ps -o environ
node -v x.js
node -e 1
gh pr checks --web
gh pr view https://example.com/a/b/pull/1
gh pr list -R example.com/a/b
gh pr merge 1
gh 'pr checks'
docker run x
docker -H example.com ps
yarn --version
env
env ls
printenv
export
set
./ls
/tmp/cat x
'git log'
find . -exec cat {} \;
find . -delete
find . -fprint x
find . -de{l,}ete
find *
find . $ACTION
sort -o x y
sort -rox y
sort --out=x y
sort --compress-program=touch y
sort *
sort "$X"
sort --"$X"=x
ls | xargs sort
uniq a b
uniq *.txt
rg --pre touch x
rg --pre="$X" x
rg --glob=$X x
rg -e -- --pre=touch
rg -e -- *
rg x ~-
sed -i s/a/b/ x
sed s/a/b/ -i x
sed -n 'w x' y
sed 's/a/b/w x' y
sed 's/a/b/e' y
sed '1e touch x' y
sed 's/[/]/p;s/w x/' y
tree -o x
file -C -m x
date -s tomorrow
date 01010000
printf -v PATH x
printf %n PATH
printf "$X" PATH
read PATH
read 'a[$(touch x)]'
set -k
git push
git log --output=x
git diff --outp x
git diff --ext-diff
git log $X
git grep -Otouch x
git -c core.pager=touch log
git -c color.ui=never log
git --exec-path=. status
git -p log
git -C $X status
git branch new
git branch -D old
git branch --list -D old
git tag v1
git stash
git remote add a b
git config user.name x
git reflog expire --all
""".strip().splitlines()


def test_there_are_at_least_fifty_everyday_lines() -> None:
    assert len(set(EVERYDAY)) >= 50


@pytest.mark.parametrize("line", EVERYDAY)
def test_an_everyday_read_only_line_is_allowed_without_asking(line: str) -> None:
    verdict = judge_command(line, {}, Rules())
    assert verdict.decision == "allow", verdict.reason


@pytest.mark.parametrize("line", NOT_READ_ONLY)
def test_a_line_that_could_write_or_run_something_asks(line: str) -> None:
    assert judge_command(line, {}, Rules()).decision == "ask"


def test_the_users_rules_come_before_the_list() -> None:
    rules = Rules(ask=("git log",), deny=("cat .env",))
    assert judge_command("git log -1", {}, rules).decision == "ask"
    assert judge_command("cat -n ./.env", {}, rules).decision == "deny"
    assert judge_command("cat README.md", {}, rules).decision == "allow"


def test_the_verdict_names_the_entry_of_the_list() -> None:
    assert judge_command("git status -s", {}, Rules()).rule == "git status"
