"""The words that people bring from other tools, and the command that does the same here."""

import re

from bide.core.errors import Refusal, shown, suggestion
from bide.system import shells

_ELSEWHERE = {
    "ps list st show info queue tasks sessions overview dashboard": "`bide status` shows everything that is going on",
    "watch monitor htop ui tui": "`bide top` shows everything, live",
    "start add spawn bg nohup submit launch enqueue background": "`bide run CMD` starts a command in the background",
    "log output cat less view read print": "`bide logs ID` shows the output",
    "tail follow": "`bide logs ID -f` follows the output",
    "rm remove delete del cancel abort end terminate down atrm": "`bide kill ID` ends it",
    "clean clear prune gc purge": "`bide jobs gc` forgets finished jobs, and `bide process clear ID` a command",
    "sleep delay timer until poll await wait-on waitfor wait-for": "`bide wait TARGET` waits, as in `bide wait 5m`",
    "at later after": "`bide park 02:00 --then CMD` runs a command later",
    "cron crontab every repeat": "`bide schedule NAME --every 1h --run CMD` runs it again and again",
    "parks atq waiting": "`bide parked` lists the parks",
    "job schedules history": "`bide jobs` lists the schedules and parks",
    "pause suspend unpause": "`bide jobs pause JOB` pauses a job, and `bide jobs resume JOB` undoes that",
    "edit": "`bide jobs edit JOB` changes a schedule, and `bide config edit` the settings",
    "restart retry rerun": "`bide jobs run JOB` runs a schedule now, and `bide run CMD` a command",
    "fg connect enter join shell ssh": "`bide attach ID` gives you a command's terminal",
    "send write type input": "`bide attach ID` lets you type, and `bide process write ID TEXT` sends text",
    "yes accept allow ok": "`bide approve` shows what is asked, and approves it",
    "no reject refuse": "`bide deny` shows what is asked, and refuses it",
    "note": "`bide park-note TOKEN TEXT` adds a note",
    "ask chat do task prompt continue": "`bide agent TASK` gives the agent a task, and `bide` alone opens the prompt",
    "settings set get configure": "`bide config show` lists the settings, and `bide config set KEY VALUE` sets one",
    "init install": "`bide setup` adds bide to your agent, and `bide daemon install` starts it at boot",
    "shutdown quit exit": "`bide daemon stop` stops bide, and leaves commands running",
    "check health diagnose": "`bide doctor` checks the installation",
    "version": "`bide --version` prints the version",
}
_ADVICE = {word: advice for words, advice in _ELSEWHERE.items() for word in words.split()}
# By command: the words that it does not take, and what does that here.
_MISUSES = {
    "status ls": {"-f --follow -w --watch --live": "`bide top` shows it live"},
    "kill stop": {"-a --all": "`bide kill $(bide status -q)` ends everything", "-f --force": "Use `bide kill -9 ID`"},
    "run exec": {
        "--name --label -l": "Name it with `--title NAME`",
        "--cwd --dir": "Choose its folder with `-C DIR`",
        "-d --detach --bg": "`bide run CMD` goes to the background by itself",
        "--at --after --delay --in": "`bide park 02:00 --then CMD` runs a command later",
        "--every --cron": "`bide schedule NAME --every 1h --run CMD` runs it again and again",
    },
    "jobs parked": {
        "rm remove delete kill stop": "`bide kill ID` ends one",
        "ls status": "`bide jobs` and `bide parked` list them",
        "add new create": "`bide schedule NAME --every 1h --run CMD` makes one",
    },
    "daemon": {"restart reload": "Use `bide daemon stop && bide daemon start`. Settings apply with no restart"},
}
_EXAMPLES = {"schedule": "bide schedule backup --every 1h --run ./backup.sh", "park": "bide park 02:00 --then CMD"}


def with_advice(mistake: Refusal, name: str, words: list[str]) -> Refusal:
    """For arguments that a command does not take."""
    problem = str(mistake).rpartition(" See `")[0] or str(mistake)
    refused = {word.partition("=")[0] for word in words} & set(re.findall(r"[\w-]+", problem))
    for names, misuses in _MISUSES.items():
        for wrong, advice in misuses.items():
            if name in names.split() and (found := refused.intersection(wrong.split())):
                return Refusal(f"{name} does not take {min(found)}. {advice}.")
    return Refusal(f"{mistake} For example: `{_EXAMPLES[name]}`.") if name in _EXAMPLES else mistake


def unknown_command(name: str, rest: list[str], commands: list[str]) -> Refusal:
    import difflib
    import shutil

    problem = f"there is no command {shown(name)}."
    if advice := _ADVICE.get(name.lower()):
        return Refusal(f"{problem} {advice}.")
    line = shown(shells.join([name, *rest]), 60)[1:-1]
    if shutil.which(name):
        return Refusal(f"{problem} To run that program: `bide run {line}`.")
    if difflib.get_close_matches(name[:200].lower(), commands, cutoff=0.7):
        return Refusal(f"{problem} {suggestion(name, commands)} See `bide --help`.")
    if len([*name.split(), *rest]) > 2:
        return Refusal(f"{problem} To give the agent that task: `bide agent {line}`.")
    return Refusal(f"{problem} `bide --help` lists them.")
