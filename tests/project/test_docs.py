"""The manual's code runs, and its links lead somewhere."""

import doctest
import importlib
import pkgutil
import re
import shlex
from importlib.util import find_spec
from pathlib import Path

import pytest
from click.testing import CliRunner

import v1circuits
from v1circuits.analysis.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "name",
    [
        "tutorial-simulate",
        "tutorial-tuning",
        "tutorial-verify",
        "wiring",
        "geometries",
        "labels",
        "backends",
        "simulation",
        "dynamics",
        "temporal",
        "trials",
        "recordings",
        "scoring",
        "fitting",
        "cortex",
        "tuning",
        "verification",
        "multipath",
        "tolerance",
        "api",
        "serre",
        "torch",
    ],
)
def test_a_page_runs_from_top_to_bottom(name, tmp_path, monkeypatch):
    if name == "torch":
        pytest.importorskip("torch")
    text = (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert blocks
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks), {"__name__": __name__})


@pytest.mark.parametrize(
    "name", ["tutorial-recognition", "tutorial-rsa", "tutorial-fit", "features", "locate"]
)
def test_a_page_runs_with_its_commands(name, make_classes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if name == "features":
        make_classes(tmp_path / "stimuli", ["a", "b"], count=1)
    text = (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")
    blocks, names = re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL), {}
    assert blocks
    for language, block in blocks:
        if language == "python":
            if "import rsatoolbox" in block:
                pytest.importorskip("rsatoolbox", reason="all ran but the step for rsatoolbox")
            exec(block, names)
            continue
        for line in block.splitlines():
            # Building every dictionary is slow. Their own tests build one.
            if line.startswith("v1circuits") and not line.startswith("v1circuits dictionary"):
                result = CliRunner().invoke(main, shlex.split(line, comments=True)[1:])
                assert result.exit_code == 0, result.output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_of_the_project(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_examples_in_docstrings_run():
    packages = [v1circuits, importlib.import_module("v1circuits.analysis")]
    names = {m.name for p in packages for m in pkgutil.walk_packages(p.__path__, f"{p.__name__}.")}
    if not find_spec("torch"):
        names = {name for name in names if not re.search(r"torch\.|gradients\.|device_", name)}
    results = [doctest.testmod(importlib.import_module(name)) for name in sorted(names)]
    assert sum(r.attempted for r in results) > 0 and not any(r.failed for r in results)
