"""A geometry that surrounds each sheet with silent cells."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from v1circuits.core.layout import Axis, Layout, Sheet
from v1circuits.geometry.base import Geometry, Synapses


@dataclass(frozen=True, eq=False)
class Border(Geometry):
    """One-to-one, onto sheets with `width` more cells on every side. Those get no synapse.

    Receptive fields that read the result may overhang the image, and can tell that they do.
    """

    width: int

    def __post_init__(self) -> None:
        self._integer("width", least=0, most=1000)

    def layout(self, source: Layout) -> Layout:
        def extend(axis: Axis) -> Axis:
            return Axis(axis.size + 2 * self.width, axis.origin - self.width * axis.step, axis.step)

        return source.with_sheets([Sheet(extend(y), extend(x)) for y, x in source.sheets])

    def fan_in(self, source: Layout) -> np.ndarray:
        return self.apply(np.ones((1, source.positions), int), source, "sum")

    def synapses(self, source: Layout, cells: np.ndarray) -> Synapses:
        channel, sheet, y, x = self.layout(source).locate(cells)
        y, x, (height, width) = y - self.width, x - self.width, source.shapes[sheet].T
        post = np.flatnonzero((y >= 0) & (y < height) & (x >= 0) & (x < width))
        return Synapses(post, source.index(channel, sheet, y, x)[post], np.ones(len(post)))

    def apply(self, rates: np.ndarray, source: Layout, reduction: str) -> np.ndarray:
        target, inner = self.layout(source), slice(self.width, -self.width or None)
        result = np.zeros((len(rates), target.positions), rates.dtype)
        for to, sheet in zip(target.split(result), source.split(rates), strict=True):
            to[:, inner, inner] = sheet
        return result
