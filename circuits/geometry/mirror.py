"""A geometry that joins each cell to the one that sees its mirror image."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from v1circuits.core.layout import Layout
from v1circuits.geometry.base import Geometry, Synapses, join_sheets


@dataclass(frozen=True, eq=False)
class Mirror(Geometry):
    """Each cell reads the cell at the opposite side of its sheet, left for right.

    Parameters
    ----------
    partners : for each channel, the channel that prefers the mirror image of its stimulus.
    signs : for each channel, 1, or -1 where mirroring negates the response.
    """

    partners: np.ndarray
    signs: np.ndarray

    reductions = ("sum",)

    def __post_init__(self) -> None:
        self._array("partners", 1, np.int32)
        self._array("signs", 1, np.int8)
        ok = np.array_equal(np.sort(self.partners), np.arange(len(self.partners)))
        self._require(ok, "partners", "each channel's number, once")
        ok = self.signs.shape == self.partners.shape and (np.abs(self.signs) == 1).all()
        self._require(ok, "signs", "1 or -1 for each channel")

    def layout(self, source: Layout) -> Layout:
        if len(self.partners) != source.channels:
            problem = f"has {len(self.partners)} entries for {source.channels} channels"
            self._refuse("partners", problem)
        return source

    def fan_in(self, source: Layout) -> np.ndarray:
        return np.ones((1, 1), int)

    def synapses(self, source: Layout, cells: np.ndarray) -> Synapses:
        channel, sheet, y, x = source.locate(cells)
        pre = source.index(self.partners[channel], sheet, y, source.shapes[sheet, 1] - 1 - x)
        return Synapses(np.arange(len(cells)), pre, self.signs[channel].astype(float))

    def apply(self, rates: np.ndarray, source: Layout, reduction: str) -> np.ndarray:
        sheets = source.split(np.arange(source.positions)[None])
        opposite = join_sheets([sheet[..., ::-1] for sheet in sheets])[0]
        return rates.take(self.partners, axis=0).take(opposite, axis=1) * self.signs[:, None]
