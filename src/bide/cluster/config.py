"""The cluster's settings, checked, with the files that they name."""

import os
import re
import socket
from typing import TypeVar

from bide.cluster.postgres import Address
from bide.core.errors import Refusal, shown
from bide.core.settings.cluster import ClusterSettings
from bide.secrets.sealing import Sealer, SealError
from bide.system.paths import Paths

T = TypeVar("T")


class Config:
    def __init__(self, settings: ClusterSettings, paths: Paths) -> None:
        assert settings.database
        self.settings = settings
        self._folder = os.path.dirname(paths.config)
        self.address = Address(settings.database)
        self.machine = settings.machine or socket.gethostname()
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", self.machine):
            raise Refusal(
                f"the machine's name, {shown(self.machine)}, must be up to 100 letters, digits, dots, dashes and "
                "underscores. Set cluster.machine."
            )
        self.gone_after = float(settings.gone_after_sec)
        if not settings.key_file:
            raise Refusal("cluster.keyFile is not set. `bide cluster key FILE` makes a key, to copy to each machine.")
        self.read(settings.key_file, "cluster.keyFile")  # or a Sealer would make a key that no other machine has
        self.key_file = self.path(settings.key_file)
        self.sealer = _SharedSealer(self.key_file, paths.key)
        try:
            self.sealer.seal("")
        except SealError:
            raise Refusal(f"{self.key_file} does not hold a key. Copy the cluster's key there.") from None

    def path(self, name: str) -> str:
        return os.path.join(self._folder, os.path.expanduser(name))

    def read(self, name: str, setting: str) -> bytes:
        try:
            with open(self.path(name), "rb") as file:
                return file.read(1 << 20)
        except OSError as error:
            raise Refusal(f"{setting} names {self.path(name)}, which cannot be read: {error.strerror}.") from None


class _SharedSealer(Sealer):
    """It still opens what this machine sealed for itself before it joined."""

    def __init__(self, key_path: str, own_key_path: str) -> None:
        super().__init__(key_path)
        self._own = Sealer(own_key_path) if os.path.exists(own_key_path) else None

    def unseal(self, sealed: str, kind: type[T]) -> T:
        try:
            return super().unseal(sealed, kind)
        except SealError as error:
            if not self._own:
                raise
            try:
                return self._own.unseal(sealed, kind)
            except SealError:
                raise error from None
