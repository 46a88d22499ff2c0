"""The demo's web page, with its figures inside it."""

from __future__ import annotations

from base64 import b64encode
from importlib.metadata import version
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined

from v1circuits.analysis.plots.style import render

Section = dict[str, Any]


def embedded(figure: Any, kind: str = "png") -> dict[str, Any]:
    """A figure as the source of an image, and its width in CSS pixels."""
    media = "svg+xml" if kind == "svg" else kind
    content = b64encode(render(figure, kind, dpi=190)).decode()
    return {"source": f"data:image/{media};base64,{content}", "inches": figure.get_figwidth()}


def report(sections: dict[str, Section]) -> str:
    """The page, from the result of each of the `STEPS`."""
    template = (files("v1circuits.analysis.demo") / "report.html").read_text(encoding="utf-8")
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    versions = {name: version(name) for name in ("v1circuits", "brian2", "numpy", "scipy")}
    return environment.from_string(template).render(versions=versions, **sections)
