"""Outside programs that tests need. Without one a test skips, and in CI a skip is a failure."""

import shutil

import pytest


def need(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")
