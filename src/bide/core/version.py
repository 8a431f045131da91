"""The versions of the program and of its wire protocol."""

import os

VERSION = "0.2.0"

# Raised only when an older peer could no longer understand a message. New fields and operations are free.
PROTOCOL = 1


def installation() -> str:
    """The folder that this copy of bide lives in."""
    return os.path.dirname(os.path.dirname(os.path.realpath(__file__)))


def build() -> list[int]:
    """Orders the builds of one installation: by version, then by when it was installed."""
    return [*map(int, VERSION.split(".")), int(os.stat(__file__).st_mtime)]
