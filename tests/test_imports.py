"""Threads that load modules at the same moment do not deadlock.

Python locks a submodule before it loads that one's package. If the package loads the submodule too, a thread that has
begun with the package takes the same two locks in the other order.
"""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import agent_bridge

ROOT = Path(agent_bridge.__file__).parent


def package_of(path):
    return ".".join(path.parent.relative_to(ROOT.parent).parts)


def modules_named_in(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield resolve_name("." * node.level + (node.module or ""), package_of(path))
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


PACKAGES_WITH_CODE = [path.parent for path in sorted(ROOT.glob("*/**/__init__.py")) if any(modules_named_in(path))]


@pytest.fixture(scope="module")
def named():
    return {path: set(modules_named_in(path)) for path in ROOT.rglob("*.py")}


@pytest.mark.parametrize("folder", PACKAGES_WITH_CODE, ids=lambda folder: folder.relative_to(ROOT).as_posix())
def test_what_a_package_loads_is_imported_from_outside_only_through_the_package(folder, named):
    package = package_of(folder / "__init__.py")
    script = f"import sys, {package}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    parts = {module for module in loaded if module.startswith(f"{package}.")}
    outside = [path for path in named if not path.is_relative_to(folder)]
    assert [(path.name, module) for path in outside for module in named[path] & parts] == []
