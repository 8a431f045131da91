"""Loads this package on a node from the text that the daemon sent, so that nothing is installed there.

It is run on its own, by whatever Python the node has. The package keeps to the syntax of the oldest allowed.
"""

import __future__

import importlib
import importlib.machinery
import sys
import types
import typing

OLDEST = (3, 9)


class Sent:
    """Finds and loads the modules."""

    def __init__(self, sources: "dict[str, str]") -> None:
        self._sources = sources

    def find_spec(self, name: str, path: object, target: object = None) -> "importlib.machinery.ModuleSpec | None":
        if name not in self._sources:
            return None
        return importlib.machinery.ModuleSpec(name, typing.cast("typing.Any", self), is_package="." not in name)

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        # Annotations are left as text, since an older Python could not evaluate them.
        flags = __future__.annotations.compiler_flag
        exec(compile(self._sources[module.__name__], module.__name__, "exec", flags), vars(module))


def main(sources: "dict[str, str]", gateway: str) -> None:
    if sys.version_info < OLDEST:
        sys.exit("its Python is " + sys.version.split()[0] + ", and a node needs 3.9 or later")
    vars(typing).setdefault("NotRequired", None)
    sys.meta_path.insert(0, Sent(sources))
    importlib.import_module("holder.relay").main(gateway)
