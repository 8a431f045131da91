import ast
import subprocess
import sys
from pathlib import Path

import bide.holder
from bide.holder.node_boot import OLDEST

PACKAGE = Path(bide.holder.__file__).parent


def test_the_holder_loads_with_only_the_standard_library():
    code = "import sys; sys.path.append(sys.argv[1]); import holder.zygote; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-I", "-S", "-c", code, PACKAGE.parent], text=True).split()
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"__main__", "holder"}


def test_the_holder_imports_nothing_once_it_has_started():
    for path in PACKAGE.glob("*.py"):
        for function in ast.walk(ast.parse(path.read_text())):
            if isinstance(function, ast.FunctionDef):
                assert not any(isinstance(node, ast.Import | ast.ImportFrom) for node in ast.walk(function)), path


def test_the_holder_keeps_to_the_syntax_of_the_oldest_python_that_a_node_may_have():
    for path in PACKAGE.glob("*.py"):
        assert ast.parse(path.read_text(), feature_version=OLDEST)
