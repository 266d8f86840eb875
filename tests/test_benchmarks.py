"""The benchmarks are too slow for the test suite, so these tests only check that they match the current API."""

import ast
import importlib
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("path", sorted(REPOSITORY_ROOT.glob("benchmarks/*.py")), ids=lambda path: path.stem)
def test_module_and_its_function_level_imports_resolve(path, monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY_ROOT)
    importlib.import_module(f"benchmarks.{path.stem}")
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module_name = node.module if isinstance(node, ast.ImportFrom) else node.names[0].name
            if module_name.partition(".")[0] in ("lookaway", "support"):
                assert_import_resolves(node, module_name)


def assert_import_resolves(node, module_name):
    assert find_spec(module_name), f"line {node.lineno}: there is no module {module_name}"
    try:
        exec(ast.unparse(node), {})
    except ModuleNotFoundError as error:
        # An optional dependency, such as PyTorch, may be absent.
        assert error.name.partition(".")[0] not in ("lookaway", "support")


@pytest.mark.long
def test_tiny_compare_benchmark_prints_its_row():
    command = [sys.executable, "-m", "benchmarks", "compare", "--size", "tiny"]
    result = subprocess.run(command, cwd=REPOSITORY_ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "| `compare` | 2 models, 3 tasks |" in result.stdout
