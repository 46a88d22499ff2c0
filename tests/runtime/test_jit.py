"""The cache of compiled kernels, in a copy of the package's lowest layer."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import v1circuits

KERNEL = """
from v1circuits.runtime.jit import compiler
from v1circuits.runtime.setting import VALUE

@compiler()
def value():
    return VALUE
"""
RUN = "from v1circuits.runtime.own import value; print(value(), len(value.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "v1circuits" / "runtime"
    folder.mkdir(parents=True)
    (folder.parent / "__init__.py").touch()
    for name in ("__init__.py", "jit.py", "simd.py"):
        shutil.copy(Path(v1circuits.__file__).parent / "runtime" / name, folder)
    (folder / "own.py").write_text(KERNEL)
    (folder / "setting.py").write_text("VALUE = 1")
    return folder


def run(package, code=RUN, **variables):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA")}
    command = [sys.executable, "-B", "-c", code]
    options = {"cwd": package.parents[1], "env": clean | variables, "text": True}
    return subprocess.check_output(command, **options).split()


def test_a_kernel_is_kept_until_a_file_that_it_is_built_on_changes(package):
    assert [run(package), run(package)] == [["1", "0"], ["1", "1"]]
    (package / "setting.py").write_text("VALUE = 2")
    assert run(package) == ["2", "0"]


def test_kernels_run_where_no_folder_can_be_written(package):
    # Even the superuser cannot make a folder inside a file.
    blocked = package / "__pycache__"
    blocked.touch()
    assert run(package, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == ["1", "0"]


def test_the_vectors_width_is_that_of_the_processor_that_the_cache_is_keyed_on(package):
    code = "from v1circuits.runtime.simd import LANES; print(LANES)"
    assert run(package, code, NUMBA_CPU_NAME="generic") == ["8"]
