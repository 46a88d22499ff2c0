"""The cycles that import-linter cannot see: it compares siblings, and reads no stub."""

import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parents[2] / ".package"
CHECK = """
import graphlib, pathlib, grimp

graph = grimp.build_graph("v1circuits", cache_dir=None)
imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
for name in imports:
    if pathlib.Path(*name.split("."), "__init__.pyi").exists():  # It loads its modules on demand.
        imports[name] |= graph.find_descendants(name)
graphlib.TopologicalSorter(imports).prepare()
assert "v1circuits.analysis.cli" in imports
"""


def test_no_module_imports_a_package_that_imports_it():
    if not (PACKAGE / "v1circuits" / "analysis").is_dir():
        pytest.skip("needs a checkout with symbolic links")
    done = subprocess.run(
        [sys.executable, "-c", CHECK], cwd=PACKAGE, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
