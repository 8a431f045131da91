"""Every setting, with its type, default and description. settings_file.py loads whatever is declared here."""

from typing import Annotated

from bide.core.settings.agent import AgentSettings
from bide.core.settings.cluster import ClusterSettings
from bide.core.settings.policy import PolicySettings
from bide.core.settings.table import Table, key
from bide.core.settings.tools import ToolSettings


class NotifySettings(Table, frozen=True):
    desktop: Annotated[bool, key("Show desktop notifications.")] = True
    bell: Annotated[bool, key("Ring the terminal's bell.")] = True


class Settings(Table, frozen=True):
    tools: Annotated[ToolSettings, key("The exec, process and park tools.")] = ToolSettings()
    policy: Annotated[PolicySettings, key("What runs, what asks first and what is refused.")] = PolicySettings()
    agent: Annotated[AgentSettings, key("bide's own agent.")] = AgentSettings()
    notify: Annotated[NotifySettings, key("How a person is alerted.")] = NotifySettings()
    cluster: Annotated[ClusterSettings, key("Parks that outlive any one machine.")] = ClusterSettings()
