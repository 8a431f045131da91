"""The settings under `cluster`."""

from bide.core.settings.table import Table


class ClusterSettings(Table, frozen=True):
    pass
