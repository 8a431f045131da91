"""Operations on the settings."""

from typing import TypedDict

from bide.protocol import UserOnly, op


class SettingView(TypedDict):
    key: str
    value: object  # as it is now in force
    note: str
    file: str


@op("config.change", masked=False, needs_user=[UserOnly("change the settings")], reach="everyone")
def change(*, key: str, words: list[str] | None) -> SettingView:
    """Set one key in config.toml to the value that a person typed. None removes it."""
