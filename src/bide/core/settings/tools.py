"""The settings under `tools`."""

from typing import Annotated, Literal

from bide.core.settings.table import Count, Positive, Seconds, Table, Text, Texts, key
from bide.core.sites import SiteKind


class ExecSettings(Table, frozen=True):
    background_ms: Annotated[
        Count,
        key("Wait before a command goes to the background.", variable="BASH_YIELD_MS", clamp=(10, 120_000)),
    ] = 10_000
    timeout_sec: Annotated[
        Seconds, key("Seconds before a command is killed; 0 is no limit.", alias="timeout_seconds")
    ] = 1800.0
    cleanup_ms: Annotated[
        Count,
        key("How long a result stays once read.", variable="BASH_JOB_TTL_MS", clamp=(60_000, 10_800_000)),
    ] = 1_800_000
    max_output_chars: Annotated[
        Positive, key("Most characters in a result's aggregated output.", variable="BASH_MAX_OUTPUT_CHARS")
    ] = 200_000
    pending_max_output_chars: Annotated[
        Positive, key("Most characters in one result's text.", variable="BASH_PENDING_MAX_OUTPUT_CHARS")
    ] = 30_000
    input_wait_idle_ms: Annotated[
        Count,
        key("Silence taken as waiting for input, if unsure.", variable="PROCESS_INPUT_WAIT_IDLE_MS"),
    ] = 15_000
    max_log_bytes: Annotated[Positive, key("Disk for one session's log: head and tail.")] = 256 << 20
    max_total_log_bytes: Annotated[Positive, key("Disk for all logs, before old ones are cut.")] = 4 << 30
    notify_on_exit: Annotated[bool, key("Wake the owner when a background command exits.")] = True
    notify_on_exit_empty_success: Annotated[bool, key("Wake it even for a success with no output.")] = False
    shell: Annotated[Text | None, key("The shell that runs commands; by default bash, else sh.")] = None
    path_prepend: Annotated[Texts, key("Folders to put first on a command's PATH, except on a node.")] = ()
    login: Annotated[bool, key("Run commands under your login shell's profile.")] = False
    host: Annotated[Literal[SiteKind, "auto"], key("Where commands run; gateway is this machine.")] = "gateway"
    node: Annotated[Text | None, key("The node for calls that name none.")] = None


class SandboxSettings(Table, frozen=True):
    network: Annotated[bool, key("Let the sandbox use this machine's network.")] = False
    readable: Annotated[Texts, key("More paths that the sandbox can read.")] = ()
    writable: Annotated[Texts, key("More paths that the sandbox can write.")] = ()
    keep_env: Annotated[Texts, key("Secret variables that the sandbox gets all the same.")] = ()
    auto_allow: Annotated[bool, key("Commands that stay inside the sandbox need no approval.")] = False


class ElevatedSettings(Table, frozen=True):
    enabled: Annotated[bool, key("Let a call leave the sandbox, with elevated.")] = False


class ToolSettings(Table, frozen=True):
    deny: Annotated[Texts, key("Tools that are switched off.")] = ()
    exec: Annotated[ExecSettings, key("How commands run.")] = ExecSettings()
    sandbox: Annotated[SandboxSettings, key("What a sandboxed command can reach.")] = SandboxSettings()
    elevated: Annotated[ElevatedSettings, key("Leaving the sandbox.")] = ElevatedSettings()

    @property
    def sandboxed(self) -> bool:
        """Whether the sandbox is enabled, so that no call can choose to run outside it."""
        return self.exec.host == "sandbox"

    @property
    def local_site(self) -> str:
        """Where the commands run that cannot name a site: those of `--then`, schedules and routes."""
        return "sandbox" if self.sandboxed else "gateway"
