import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def test_the_wheel_lists_every_package():
    """One that is left out still imports from an editable install."""
    build = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]
    found = {
        ".".join([name, *module.parent.relative_to(ROOT / folder).parts])
        for name, folder in build["package-dir"].items()
        for module in (ROOT / folder).rglob("*.py")
    }
    assert found == set(build["packages"])


def test_the_linked_package_holds_all_of_the_source():
    """What it lacks, mypy and import-linter pass over in silence."""
    linked = {link.name: link for link in (ROOT / ".package" / "v1circuits").iterdir()}
    if not any(link.is_symlink() for link in linked.values()):
        pytest.skip("needs a checkout with symbolic links")
    circuits = ROOT / "circuits"
    tops = {circuits / module.relative_to(circuits).parts[0] for module in circuits.rglob("*.py")}
    sources = [ROOT / "analysis", *tops, *circuits.glob("*.pyi"), circuits / "py.typed"]
    found = {name: link.resolve() for name, link in linked.items() if link.is_symlink()}
    assert found == {source.name: source for source in sources}
