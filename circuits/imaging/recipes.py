"""The two recipes for self-resemblance: the 2009 article's, and the authors' 2011 program's."""

from dataclasses import dataclass, replace

from v1circuits.errors import V1CircuitsError, unknown

GRID = (64, 64)  # Both recipes resize to this, whatever the aspect ratio.


@dataclass(frozen=True)
class Recipe:
    """The settings of self-resemblance. Windows are odd side lengths, on (y, x) or (t, y, x)."""

    alpha: float  # α, the power on the gradients' strength
    h: float  # the steering kernels' width
    elongation: int  # the power on each axis of the ellipse
    disc: bool  # gradients are weighted by a disc, not a square
    density: bool  # a kernel has the factor √det C, and sums to 1
    crossed: bool  # y and x change places in the kernel's quadratic form
    patch: int  # L
    surround: tuple[int, ...]  # N
    sigma: float  # σ


_PAPER = Recipe(
    alpha=0.008, h=1, elongation=2, disc=False, density=True, crossed=False,
    patch=3, surround=(7, 7), sigma=0.07,
)  # fmt: skip
_RELEASED = Recipe(
    alpha=0.42, h=0.2, elongation=1, disc=True, density=False, crossed=True,
    patch=9, surround=(7, 7), sigma=0.07,
)  # fmt: skip

STILL = {"released": _RELEASED, "paper": _PAPER}
VIDEO = {
    "released": replace(_RELEASED, h=1, crossed=False, patch=1, surround=(3, 3, 3), sigma=0.7),
    "paper": replace(_PAPER, patch=1, surround=(7, 3, 3)),
}


def find_recipe(name: str, recipes: dict[str, Recipe]) -> Recipe:
    """Look a recipe up by name."""
    if name not in recipes:
        raise V1CircuitsError(unknown("recipe", name, recipes))
    return recipes[name]
