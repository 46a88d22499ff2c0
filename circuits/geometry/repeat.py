"""A geometry by which one cell reaches a run of channels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from v1circuits.core.layout import Layout
from v1circuits.geometry.base import Geometry, Synapses


@dataclass(frozen=True, eq=False)
class Repeat(Geometry):
    """Each channel drives a run of `size` channels at its position: `AcrossChannels` reversed.

    A one-to-one projection broadcasts channels in turn, so a population that has both meets every
    pair of channels from its two sources.
    """

    size: int

    def __post_init__(self) -> None:
        self._integer("size")

    def layout(self, source: Layout) -> Layout:
        return source.with_sheets(source.sheets, source.channels * self.size)

    def fan_in(self, source: Layout) -> np.ndarray:
        return np.ones((1, 1), int)

    def synapses(self, source: Layout, cells: np.ndarray) -> Synapses:
        channel, position = np.divmod(cells, source.positions)
        pre = channel // self.size * source.positions + position
        return Synapses(np.arange(len(cells)), pre, np.ones(len(cells)))

    def apply(self, rates: np.ndarray, source: Layout, reduction: str) -> np.ndarray:
        return rates.repeat(self.size, axis=0)
