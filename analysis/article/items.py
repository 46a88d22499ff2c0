"""The article's items that need no data set, by name."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Options:
    """What a user may choose.

    Attributes
    ----------
    image : the photograph that a figure shows.
    target, null : the images that top-down cells learn from, each a folder, a file or a list.
    """

    image: Any = None
    target: Any = None
    null: Any = None
    seed: int = 0
    progress: bool = False

    @property
    def has_images(self) -> bool:
        return any(given is not None for given in (self.image, self.target, self.null))


def _make(function: str, name: str, options: Options) -> dict[str, Figure | str]:
    return {name: resolve_name(f"v1circuits.analysis.article.{function}")(options)}


#: Each gives its files by name: a figure, or Markdown.
ITEMS: dict[str, Callable[[Options], dict[str, Figure | str]]] = {
    "table1": partial(_make, "operations:table1", "table1.md"),
    "underlined": partial(_make, "underlined:report", "underlined.md"),
    **{
        f"figure{number}": partial(_make, f"{module}:figure{number}", f"figure{number}.png")
        for number, module in {
            **dict.fromkeys((1, 2, 3, 4, 5), "inference_figures"),
            **dict.fromkeys((9, 10), "underlined_figures"),
            12: "inference_figures",
        }.items()
    },
}
#: The items that read `Options.image`, `Options.target` and `Options.null`.
PHOTOGRAPHIC = ("figure1", "figure2", "figure4", "figure5", "figure12")
