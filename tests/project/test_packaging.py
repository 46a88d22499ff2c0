import tomllib
from pathlib import Path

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
