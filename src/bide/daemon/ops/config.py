"""Operations on the settings."""

from bide.core import setting_keys
from bide.daemon.operations import Request, handles
from bide.policy import editing
from bide.protocol import config_ops
from bide.protocol.config_ops import SettingView


@handles(config_ops.change)
async def change(request: Request, key: str, words: list[str] | None) -> SettingView:
    setting, file = setting_keys.named(key), request.app.settings
    editing.set_value(file, setting, None if words is None else setting.parse(words))
    note = "It takes effect after `bide daemon stop`." if setting.name.startswith("cluster.") else ""
    return {"key": setting.name, "value": setting.value(request.settings()), "note": note, "file": file.path}
