"""Geometries that stay at one position."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from v1circuits.core.layout import Layout
from v1circuits.geometry.base import Geometry, Synapses


@dataclass(frozen=True, eq=False)
class OneToOne(Geometry):
    """Each cell drives the cell at its own place, or all those that it broadcasts to."""

    def layout(self, source: Layout) -> Layout:
        return source

    def fan_in(self, source: Layout) -> np.ndarray:
        return np.ones((1, 1), int)

    def synapses(self, source: Layout, cells: np.ndarray) -> Synapses:
        return Synapses(np.arange(len(cells)), cells, np.ones(len(cells)))

    def apply(self, rates: np.ndarray, source: Layout, reduction: str) -> np.ndarray:
        return rates


@dataclass(frozen=True, eq=False)
class AcrossChannels(Geometry):
    """Pools the channels at each position. To weigh them, use a 1x1 `FilterBank`.

    Parameters
    ----------
    size : pool each run of this many channels into one. By default, all of them.
    """

    size: int | None = None

    def __post_init__(self) -> None:
        if self.size is not None:
            self._integer("size")

    def layout(self, source: Layout) -> Layout:
        size = self.size or source.channels
        self._require(source.channels % size == 0, "size", f"a divisor of {source.channels}")
        return source.with_sheets(source.sheets, source.channels // size)

    def fan_in(self, source: Layout) -> np.ndarray:
        return np.full((1, 1), self.size or source.channels)

    def synapses(self, source: Layout, cells: np.ndarray) -> Synapses:
        size = self.size or source.channels
        run, position = np.divmod(cells[:, None], source.positions)
        pre = (run * size + np.arange(size)) * source.positions + position
        return Synapses.from_rows(np.arange(len(cells)), pre, np.ones(1))

    def apply(self, rates: np.ndarray, source: Layout, reduction: str) -> np.ndarray:
        runs = rates.reshape(-1, self.size or source.channels, source.positions)
        return runs.max(axis=1) if reduction == "max" else runs.sum(axis=1)
