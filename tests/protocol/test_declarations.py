"""The declarations, held against the daemon's handlers."""

import inspect
import subprocess
import sys
from importlib import import_module
from pkgutil import iter_modules

import pytest

from bide import Refusal, protocol
from bide.daemon import dispatch
from bide.protocol import GIVES_YES, Op

AREAS = [import_module(f"bide.protocol.{area.name}") for area in iter_modules(protocol.__path__)]
DECLARED = [value for area in AREAS for value in vars(area).values() if isinstance(value, Op)]


def parameters(function):
    return inspect.signature(function).parameters


def test_every_operation_is_declared_once_and_has_a_handler():
    assert sorted(op.name for op in DECLARED) == sorted(dispatch.OPERATIONS)


def test_a_handler_takes_exactly_the_declared_arguments():
    for op in DECLARED:
        _, *handled = parameters(dispatch.OPERATIONS[op.name].handler).values()
        declared = parameters(op.signature).values()
        assert {p.name: p.default is p.empty for p in handled} == {p.name: p.default is p.empty for p in declared}
        assert all(p.kind is p.KEYWORD_ONLY for p in declared), op.name


def test_only_the_user_can_give_yes_to_any_operation():
    taking_yes = [op for op in DECLARED if "yes" in parameters(op.signature)]
    assert taking_yes
    assert [op.name for op in taking_yes if GIVES_YES not in op.needs_user] == []


def test_every_operation_refuses_an_unknown_argument(home):
    for op in DECLARED:
        with pytest.raises(Refusal, match=f'{op.name} has no argument "walrus"'):
            home.client.request(op.name, walrus=1)


def test_a_misspelt_argument_leaves_the_route_alone(home):
    home.client.request("route.set", cmd="true")
    with pytest.raises(Refusal, match=r'route\.set has no argument "command"\. It takes cmd, url, headers'):
        home.client.request("route.set", command="false")
    assert home.client.request("route.show")["kind"] == "cmd"


@pytest.mark.parametrize(("module", "heavy"), [("bide.cli.tool", "typing"), ("bide.cli.exec", "msgspec")])
@pytest.mark.posix
def test_the_protocol_adds_nothing_heavy_to_a_quick_command(module, heavy):
    code = f"import sys, {module}; print('bide.protocol' in sys.modules, {heavy!r} in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["True", "False"]
