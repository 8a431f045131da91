"""No marker tells musl, or an old glibc, from the Linux that pyghostty has wheels for. A build on one can."""

import sys

from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.tags import platform_tags


class EmulatorHook(MetadataHookInterface):
    def update(self, metadata):
        if sys.platform == "linux" and not any(tag.startswith("manylinux_2_27_") for tag in platform_tags()):
            others = [line for line in metadata["dependencies"] if not line.startswith(("pyghostty", "pyavt"))]
            metadata["dependencies"] = [*others, "pyavt==0.1.2"]
