"""Every setting, with its type, default and description. settings_file.py loads whatever is declared here."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

_MOST = 2**53  # what JSON and a float both hold exactly

Text = Annotated[str, Meta(pattern=r"^[^\x00]+$")]
Texts = tuple[Text, ...]
Count = Annotated[int, Meta(ge=0, le=_MOST)]
Positive = Annotated[int, Meta(ge=1, le=_MOST)]
Seconds = Annotated[float, Meta(ge=0, le=_MOST)]


def _key(description: str, *, variable: str = "", alias: str = "", clamp: tuple[int, int] | None = None) -> Meta:
    """Describe a key. Its `variable` is read as BIDE_…, then OPENCLAW_…, when the file leaves it unset."""
    return Meta(description=description, extra={"variable": variable, "alias": alias, "clamp": clamp})


class Table(Struct, frozen=True, kw_only=True, rename="camel"):
    """A table of the settings file."""


class ExecSettings(Table, frozen=True):
    background_ms: Annotated[
        Count,
        _key("Wait before a command goes to the background.", variable="BASH_YIELD_MS", clamp=(10, 120_000)),
    ] = 10_000
    timeout_sec: Annotated[
        Seconds, _key("Seconds before a command is killed; 0 is no limit.", alias="timeout_seconds")
    ] = 1800.0
    cleanup_ms: Annotated[
        Count,
        _key("How long a result stays once read.", variable="BASH_JOB_TTL_MS", clamp=(60_000, 10_800_000)),
    ] = 1_800_000
    max_output_chars: Annotated[
        Positive, _key("Most characters in a result's aggregated output.", variable="BASH_MAX_OUTPUT_CHARS")
    ] = 200_000
    pending_max_output_chars: Annotated[
        Positive, _key("Most characters in one result's text.", variable="BASH_PENDING_MAX_OUTPUT_CHARS")
    ] = 30_000
    input_wait_idle_ms: Annotated[
        Count,
        _key("Silence taken as waiting for input, if unsure.", variable="PROCESS_INPUT_WAIT_IDLE_MS"),
    ] = 15_000
    max_log_bytes: Annotated[Positive, _key("Disk for one session's log: head and tail.")] = 256 << 20
    max_total_log_bytes: Annotated[Positive, _key("Disk for all logs, before old ones are cut.")] = 4 << 30
    notify_on_exit: Annotated[bool, _key("Wake the owner when a background command exits.")] = True
    notify_on_exit_empty_success: Annotated[bool, _key("Wake it even for a success with no output.")] = False
    shell: Annotated[Text | None, _key("The shell that runs commands; by default bash, else sh.")] = None
    host: Annotated[
        Literal["gateway", "sandbox", "node", "auto"], _key("Where commands run; gateway is this machine.")
    ] = "gateway"


class ToolSettings(Table, frozen=True):
    deny: Annotated[Texts, _key("Tools that are switched off.")] = ()
    exec: Annotated[ExecSettings, _key("How commands run.")] = ExecSettings()


class UrlPolicySettings(Table, frozen=True):
    allow: Annotated[Texts, _key("URLs that may be probed without asking; * is a wildcard.")] = ()
    ask: Annotated[Texts, _key("URLs that need an approval.")] = ()
    deny: Annotated[Texts, _key("URLs that are never probed.")] = ()


class PolicySettings(Table, frozen=True):
    allow: Annotated[Texts, _key("Commands that run without asking, by leading words; * is a wildcard.")] = ()
    ask: Annotated[Texts, _key("Commands that need an approval.")] = ()
    deny: Annotated[Texts, _key("Commands that never run, even if approved.")] = ()
    ask_for: Annotated[
        tuple[Literal["cli", "sdk", "mcp"], ...], _key("Who needs approvals besides bide's agent: cli, sdk or mcp.")
    ] = ()
    urls: Annotated[UrlPolicySettings, _key("Rules for the URLs that parks probe.")] = UrlPolicySettings()


class AgentSettings(Table, frozen=True):
    model: Annotated[Text | None, _key("A pydantic-ai model name, such as openai-chat:NAME.")] = None
    max_turns: Annotated[Positive, _key("Most model replies in one run.")] = 100


class NotifySettings(Table, frozen=True):
    desktop: Annotated[bool, _key("Show desktop notifications.")] = True
    bell: Annotated[bool, _key("Ring the terminal's bell.")] = True


class Settings(Table, frozen=True):
    tools: Annotated[ToolSettings, _key("The exec, process and park tools.")] = ToolSettings()
    policy: Annotated[PolicySettings, _key("What runs, what asks first and what is refused.")] = PolicySettings()
    agent: Annotated[AgentSettings, _key("bide's own agent.")] = AgentSettings()
    notify: Annotated[NotifySettings, _key("How a person is alerted.")] = NotifySettings()
