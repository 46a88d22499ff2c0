"""A grid of pooling regions that overlap."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from v1circuits.core.layout import Axis, Layout, Sheet
from v1circuits.geometry.separable import Link, Profile, Separable


@dataclass(frozen=True, eq=False)
class SoftGrid(Separable):
    """`size` x `size` cells, centred on the image, that pool all scales.

    Each source is shared between the nearest cells by bilinear weights that sum to 1, so a feature
    that moves passes smoothly from one cell to the next. The outer cells take all beyond them.

    Parameters
    ----------
    span : the fraction of the image's height and width that the grid covers.
    """

    size: int = 3
    span: float = 1.0

    reductions = ("sum",)

    def __post_init__(self) -> None:
        self._integer("size", most=1000)
        self._number("span", above=1e-3, below=10)

    def layout(self, source: Layout) -> Layout:
        def axis(extent: int) -> Axis:
            step = self.span * extent / self.size
            return Axis(self.size, (extent - 1 - step * (self.size - 1)) / 2, step)

        return source.with_sheets([Sheet(*map(axis, source.field))])

    def _links(self, source: Layout) -> list[Link]:
        (grid,) = self.layout(source).sheets
        return [Link(0, s, *map(_shares, grid, sheet)) for s, sheet in enumerate(source.sheets)]


def _shares(grid: Axis, source: Axis) -> Profile:
    place = np.clip((source.centres - grid.origin) / grid.step, 0, grid.size - 1)
    shares = np.maximum(1 - np.abs(place - np.arange(grid.size)[:, None]), 0).round(12)
    start, lengths = (shares > 0).argmax(axis=1), np.maximum(np.count_nonzero(shares, axis=1), 1)
    taps = np.arange(lengths.max())
    weights = np.take_along_axis(shares, np.minimum(start[:, None] + taps, source.size - 1), axis=1)
    return Profile(start, start + lengths, weights * (taps < lengths[:, None]))
