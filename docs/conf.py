"""The site: the README, the manual, and a reference built from the docstrings.

Its source folder is the repository's root, so that each page's links work in both places.
"""

import re
from importlib import import_module, metadata
from inspect import isclass, isfunction
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx
from sphinx.util.logging import getLogger

HERE = Path(__file__).parent

project = html_title = "v1circuits"
release = metadata.version(project)
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]

root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**", "figures/article/*.md"]
exclude_patterns = [".*", "build", "docs/_templates"]
templates_path = [str(HERE / "_templates")]
myst_enable_extensions = ["html_image"]
myst_heading_anchors = 3
smartquotes = False
highlight_language = "text"

default_role = "py:obj"
add_module_names = False
toc_object_entries_show_parents = "hide"
autodoc_typehints = "none"
autodoc_preserve_defaults = True
autosummary_ignore_module_all = False
numpydoc_show_class_members = False

html_theme = "furo"
html_additional_pages = {"index": "index.html"}
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_show_copyright = False
html_copy_source = False

# Autosummary looks for `__all__` in dir(), where a module that loads names on demand omits it.
for path in re.findall(r"(?m)^ +(v1circuits\S*)$", (HERE / "reference.rst").read_text("utf-8")):
    names = vars(import_module(path))
    if "__dir__" in names:
        names["__dir__"] = [*names["__all__"], "__all__"].copy


def add_navigation(app: Sphinx, name: str, source: list[str]) -> None:
    """List the pages in the order of the README's table, which stays plain Markdown."""
    if name == root_doc:
        listed = re.findall(r"\]\(([\w/-]+)\.md\)", source[0].partition("## Manual")[2])
        pages = "\n".join(dict.fromkeys([*listed, "CHANGELOG", "docs/*"]))
        source[0] += f"\n\n```{{toctree}}\n:hidden:\n:glob:\n\n{pages}\n```\n"
    elif name.startswith("figures/"):
        source[0] = f"---\norphan: true\n---\n{source[0]}"


def skip_foreign(app: Sphinx, kind: str, name: str, member: Any, *_: Any) -> bool | None:
    """Leave out what a class has from another library, a named tuple's fields included."""
    function = getattr(member, "fget", None) or getattr(member, "func", member)
    ours = str(getattr(function, "__module__", "")).startswith(project)
    return None if ours or kind == "module" else True


def check_complete(app: Sphinx, env: Any) -> None:
    """Sphinx leaves a page empty, with no warning, when it cannot list a module's names."""
    python = env.get_domain("py")
    for path in python.modules:
        module = import_module(path)
        for name in getattr(module, "__all__", ()):
            item = getattr(module, name)
            if (isclass(item) or isfunction(item)) and f"{path}.{name}" not in python.objects:
                getLogger(__name__).warning(f"the reference lacks {path}.{name}")


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_navigation)
    app.connect("autodoc-skip-member", skip_foreign)
    app.connect("env-check-consistency", check_complete)
